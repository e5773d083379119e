#include "common/module.h"
#include "ewald/ewald_operators.h"

TORCHFF_MODULE(ewald) {
  define(library, kEwald);
  define(library, kMultipoleEwald);
}
