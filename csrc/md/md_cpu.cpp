#include "md/drivers_cpu.h"
// The drivers come first.
#include "md/md_kernels.h"
