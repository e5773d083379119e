#include "common/module.h"
#include "multipoles/multipoles_operators.h"

TORCHFF_MODULE(multipoles) { define(library, kMultipolePairs); }
