#include "common/module.h"
#include "device/device_operators.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kCheckDevice);
  define(library, kMailbox);
}

TORCHFF_MODULE(device)
