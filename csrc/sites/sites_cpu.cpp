#include "sites/drivers_cpu.h"
// The drivers come first.
#include "sites/sites_kernels.h"
