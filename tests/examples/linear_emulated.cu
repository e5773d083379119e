// In place of the linear example's cpu.cpp: its CUDA kernels serve CPU tensors, on the emulator.
#include "cuda.cu"

namespace linear_layer {

STABLE_TORCH_LIBRARY(linear_layer, library) { define(library); }
STABLE_TORCH_LIBRARY_IMPL(linear_layer, CPU, library) { implement<CudaKernels>(library); }

}  // namespace linear_layer
