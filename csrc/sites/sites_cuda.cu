#include "sites/drivers_cuda.h"
// The drivers come first.
#include "sites/sites_kernels.h"
