#include "common/cuda/clustered.h"
#include "common/cuda/listed.h"
// The drivers come first.
#include "slater/slater_kernels.h"
