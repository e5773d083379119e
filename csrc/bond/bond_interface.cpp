#include "bond/bond_operators.h"
#include "common/module.h"

STABLE_TORCH_LIBRARY_FRAGMENT(torchff, library) {
  using namespace torchff::baseline;
  define(library, kHarmonicBond);
  define(library, kAmoebaBond);
  define(library, kMorseBond);
}

TORCHFF_MODULE(bond)
