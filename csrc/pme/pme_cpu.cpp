#include "common/cpu/mesh.h"
// The drivers come first.
#include "pme/pme_kernels.h"
