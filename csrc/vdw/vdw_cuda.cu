#include "common/cuda/clustered.h"
#include "common/cuda/listed.h"
#include "vdw/tail_cuda.h"
// The drivers come first.
#include "vdw/vdw_kernels.h"
