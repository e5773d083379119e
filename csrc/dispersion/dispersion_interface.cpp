#include "common/module.h"
#include "dispersion/dispersion_operators.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kTangToennies);
  define(library, kTangToenniesClusters);
}

TORCHFF_MODULE(dispersion)
