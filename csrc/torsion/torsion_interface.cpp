#include "common/module.h"
#include "torsion/torsion_operators.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kTorsionSum);
  define(library, kPeriodicTorsion);
  define(library, kHarmonicTorsion);
}

TORCHFF_MODULE(torsion)
