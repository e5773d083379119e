#include "angle/angle_operators.h"
#include "common/module.h"

TORCHFF_MODULE(angle) {
  define(library, kAngleSum);
  define(library, kHarmonicAngle);
  define(library, kAmoebaAngle);
  define(library, kCosineAngle);
}
