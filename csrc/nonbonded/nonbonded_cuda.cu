#include "common/cuda/clustered.h"
#include "common/cuda/listed.h"
// The drivers come first.
#include "nonbonded/nonbonded_kernels.h"
