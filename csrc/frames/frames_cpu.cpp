#include "frames/driver_cpu.h"
// The driver comes first.
#include "frames/frames_kernels.h"
