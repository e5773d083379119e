#include "common/module.h"
#include "torsion/torsion_operators.h"

TORCHFF_MODULE(torsion) {
  define(library, kTorsionSum);
  define(library, kPeriodicTorsion);
  define(library, kHarmonicTorsion);
  define(library, kRBTorsion);
  define(library, kCmap);
}
