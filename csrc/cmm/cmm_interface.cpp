#include "cmm/cmm_operators.h"
#include "common/module.h"

TORCHFF_MODULE(cmm) {
  define(library, kLengthSum);
  define(library, kFieldMorseBond);
  define(library, kCoupledAngle);
  define(library, kOverlap);
  define(library, kPenetration);
  define(library, kInducedMoments);
  define(library, kTransferSum);
  define(library, kSwitchedDispersion);
}
