#include "common/cpu/clustered.h"
#include "common/cpu/listed.h"
// The drivers come first.
#include "dispersion/dispersion_kernels.h"
