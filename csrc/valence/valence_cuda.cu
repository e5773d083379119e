#include "common/cuda/listed.h"
// The drivers come first.
#include "valence/valence_kernels.h"
