#include "common/cpu/clustered.h"
#include "common/cpu/listed.h"
// The drivers come first.
#include "nonbonded/nonbonded_kernels.h"
