#include "common/cpu/listed.h"
#include "common/cpu/paired.h"
// The drivers come first.
#include "cmm/cmm_kernels.h"
