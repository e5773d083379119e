#include "common/module.h"
#include "slater/slater_operators.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kSlater);
  define(library, kSlaterClusters);
}

TORCHFF_MODULE(slater)
