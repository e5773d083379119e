#include "frames/driver_cuda.h"
// The driver comes first.
#include "frames/frames_kernels.h"
