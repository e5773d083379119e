#include "common/module.h"
#include "device/device_operators.h"
#include "device/programs.h"

TORCHFF_MODULE(device) {
  define(library, kCheckDevice);
  define(library, kMailbox);
  register_programs();
}
