#include "bond/bond_operators.h"
#include "common/module.h"

TORCHFF_MODULE(bond) {
  define(library, kHarmonicBond);
  define(library, kAmoebaBond);
  define(library, kMorseBond);
}
