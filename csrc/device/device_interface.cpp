#include "common/module.h"
#include "device/device_operators.h"

TORCHFF_MODULE(device) {
  define(library, kCheckDevice);
  define(library, kMailbox);
}
