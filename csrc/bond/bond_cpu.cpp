#include "common/cpu/listed.h"
// The drivers come first.
#include "bond/bond_kernels.h"
