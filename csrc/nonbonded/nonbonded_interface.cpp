#include "common/module.h"
#include "nonbonded/nonbonded_operators.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kNonbondedPairs);
  define(library, kNonbondedExceptions);
  define(library, kNonbondedClusters);
}

TORCHFF_MODULE(nonbonded)
