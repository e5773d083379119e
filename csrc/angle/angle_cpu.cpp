#include "common/cpu/listed.h"
// The drivers come first.
#include "angle/angle_kernels.h"
