#include "common/module.h"
#include "coulomb/coulomb_operators.h"

TORCHFF_MODULE(coulomb) {
  define(library, kCoulomb);
  define(library, kEwaldExclusion);
}
