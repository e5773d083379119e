#include "common/module.h"
#include "slater/slater_operators.h"

TORCHFF_MODULE(slater) {
  define(library, kSlater);
  define(library, kSlaterClusters);
}
