#include "common/cuda/clustered.h"
#include "common/cuda/listed.h"
// The drivers come first.
#include "dispersion/dispersion_kernels.h"
