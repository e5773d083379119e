#include "common/cpu/paired.h"
// The drivers come first.
#include "multipoles/multipoles_kernels.h"
