#include "common/cuda/listed.h"
// The drivers come first.
#include "bond/bond_kernels.h"
