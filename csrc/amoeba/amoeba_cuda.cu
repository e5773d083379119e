#include "common/cuda/paired.h"
// The drivers come first.
#include "amoeba/amoeba_kernels.h"
