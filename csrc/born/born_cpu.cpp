#include "common/cpu/clustered.h"
// The drivers come first.
#include "born/born_kernels.h"
