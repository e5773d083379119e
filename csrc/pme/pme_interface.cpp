#include "common/module.h"
#include "pme/pme_operators.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kPme);
}

TORCHFF_MODULE(pme)
