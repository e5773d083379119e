#include "common/cuda/clustered.h"
// The drivers come first.
#include "born/born_kernels.h"
