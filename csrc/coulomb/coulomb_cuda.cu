#include "common/cuda/listed.h"
// The drivers come first.
#include "coulomb/coulomb_kernels.h"
