#include "common/cuda/clustered.h"
#include "common/cuda/paired.h"
// The drivers come first.
#include "screened/screened_kernels.h"
