#include "common/cuda/paired.h"
// The drivers come first.
#include "cmm/cmm_kernels.h"
