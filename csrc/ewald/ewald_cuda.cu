#include "ewald/waves_cuda.h"
// The drivers come first.
#include "ewald/ewald_kernels.h"
