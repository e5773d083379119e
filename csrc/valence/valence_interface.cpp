#include "common/module.h"
#include "valence/valence_operators.h"

TORCHFF_MODULE(valence) {
  define(library, kInPlaneAngle);
  define(library, kOutOfPlaneBend);
  define(library, kStretchBend);
  define(library, kStretchTorsion);
  define(library, kAngleTorsion);
  define(library, kPiTorsion);
  define(library, kTorsionTorsion);
}
