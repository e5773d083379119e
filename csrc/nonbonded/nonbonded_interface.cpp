#include "common/module.h"
#include "nonbonded/nonbonded_operators.h"

TORCHFF_MODULE(nonbonded) {
  define(library, kNonbondedPairs);
  define(library, kNonbondedExceptions);
  define(library, kNonbondedClusters);
}
