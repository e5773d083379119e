#include "common/cuda/mesh.h"
// The drivers come first.
#include "pme/pme_kernels.h"
