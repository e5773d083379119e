#include "angle/angle_operators.h"
#include "common/module.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kAngleSum);
  define(library, kHarmonicAngle);
  define(library, kAmoebaAngle);
  define(library, kCosineAngle);
}

TORCHFF_MODULE(angle)
