#include "common/cpu/listed.h"
// The drivers come first.
#include "torsion/torsion_kernels.h"
