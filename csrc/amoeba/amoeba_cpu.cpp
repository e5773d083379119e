#include "common/cpu/paired.h"
// The drivers come first.
#include "amoeba/amoeba_kernels.h"
