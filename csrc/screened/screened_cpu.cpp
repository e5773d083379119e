#include "common/cpu/clustered.h"
#include "common/cpu/paired.h"
// The drivers come first.
#include "screened/screened_kernels.h"
