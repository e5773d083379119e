#include "common/cpu/clustered.h"
#include "common/cpu/listed.h"
// The drivers come first.
#include "slater/slater_kernels.h"
