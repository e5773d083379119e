#include "ewald/waves_cpu.h"
// The drivers come first.
#include "ewald/ewald_kernels.h"
