#include "common/cuda/listed.h"
// The drivers come first.
#include "angle/angle_kernels.h"
