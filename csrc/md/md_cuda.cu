#include "md/drivers_cuda.h"
// The drivers come first.
#include "md/md_kernels.h"
