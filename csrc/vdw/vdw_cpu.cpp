#include "common/cpu/clustered.h"
#include "common/cpu/listed.h"
#include "vdw/tail_cpu.h"
// The drivers come first.
#include "vdw/vdw_kernels.h"
