#include "common/module.h"
#include "screened/screened_operators.h"

TORCHFF_MODULE(screened) {
  define(library, kScreenedCharges);
  define(library, kGaussianMultipoles);
}
