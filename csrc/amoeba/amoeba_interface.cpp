#include "amoeba/amoeba_operators.h"
#include "common/module.h"

TORCHFF_MODULE(amoeba) {
  define(library, kInducedPairs);
  define(library, kDipoleTensors);
  define(library, kDipoleFields);
}
