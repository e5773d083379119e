#include "common/module.h"
#include "dispersion/dispersion_operators.h"

TORCHFF_MODULE(dispersion) {
  define(library, kTangToennies);
  define(library, kTangToenniesClusters);
  define(library, kDispersionExclusion);
}
