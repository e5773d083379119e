#include "born/born_operators.h"
#include "common/module.h"

TORCHFF_MODULE(born) {
  define(library, kBornIntegralSum);
  define(library, kBornPairs);
}
