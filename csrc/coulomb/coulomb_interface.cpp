#include "common/module.h"
#include "coulomb/coulomb_operators.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kCoulomb);
  define(library, kEwaldExclusion);
}

TORCHFF_MODULE(coulomb)
