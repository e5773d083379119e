#include "common/module.h"
#include "vdw/vdw_operators.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kLennardJones);
  define(library, kBuffered147);
  define(library, kBuffered147Clusters);
  define(library, kLennardJonesTail);
}

TORCHFF_MODULE(vdw)
