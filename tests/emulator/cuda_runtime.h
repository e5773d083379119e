// Stands in for CUDA's header, so that g++ compiles .cu files unchanged. Only what torchff uses.
#pragma once

#include <math.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __noinline__  // empty, because libstdc++ uses the name inside attributes
#define __launch_bounds__(...)
#define __grid_constant__
#define __shared__ static  // blocks run one at a time

struct uint3 {
  unsigned x;
};
struct dim3 {
  unsigned x;
  constexpr dim3(unsigned x = 1) : x(x) {}
};
enum cudaError_t { cudaSuccess, cudaErrorUnknown };
enum cudaMemcpyKind {
  cudaMemcpyHostToDevice = 1,
  cudaMemcpyDeviceToHost,
  cudaMemcpyDeviceToDevice
};
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum cudaStreamCaptureMode { cudaStreamCaptureModeGlobal, cudaStreamCaptureModeRelaxed };
inline constexpr unsigned cudaHostAllocPortable = 1, cudaHostAllocMapped = 2;
using cudaStream_t = struct CUstream_st*;
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
};

#pragma GCC visibility push(default)
#ifndef EMULATOR_LIBRARY
extern const uint3 threadIdx, blockIdx, blockDim, gridDim;  // constant for any one fiber
#endif

cudaError_t cudaMemsetAsync(void* target, int value, size_t size, cudaStream_t);
cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t, cudaMemcpyKind, cudaStream_t);
cudaError_t cudaStreamSynchronize(cudaStream_t);
cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status);
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode);
cudaError_t cudaHostAlloc(void** memory, size_t size, unsigned flags);
cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t);

void __syncthreads() noexcept;
void __syncwarp(unsigned mask = ~0u) noexcept;
unsigned __ballot_sync(unsigned mask, int vote) noexcept;
float atomicAdd(float* target, float value) noexcept;
double atomicAdd(double* target, double value) noexcept;
int atomicAdd(int* target, int value) noexcept;
unsigned long long atomicAdd(unsigned long long* target, unsigned long long value) noexcept;
int atomicMax(int* target, int value) noexcept;
int atomicExch(int* target, int value) noexcept;

namespace emulator {
struct Launch {
  const void* kernel;
  void (*run)(const void* closure);
  const void* closure;
  size_t closure_size;
  unsigned blocks, threads;
};
cudaError_t launch(const Launch& launch);

enum Shuffle { kIndexed, kXor, kUp };
uint64_t shuffle(Shuffle, unsigned mask, uint64_t bits, int size, int operand, int width) noexcept;
}  // namespace emulator
#pragma GCC visibility pop

template <class T>
__forceinline__ T shuffled(emulator::Shuffle kind, unsigned mask, T value, int operand, int width) {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const Bits bits = __builtin_bit_cast(Bits, value);
  return __builtin_bit_cast(T,
                            Bits(emulator::shuffle(kind, mask, bits, sizeof(T), operand, width)));
}
template <class T>
__forceinline__ T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  return shuffled(emulator::kIndexed, mask, value, lane, width);
}
template <class T>
__forceinline__ T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
  return shuffled(emulator::kXor, mask, value, bits, width);
}
template <class T>
__forceinline__ T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  return shuffled(emulator::kUp, mask, value, int(distance), width);
}

inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline void __threadfence_system() {}
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }

template <class T>
cudaError_t cudaHostAlloc(T** memory, size_t size, unsigned flags) {
  return cudaHostAlloc((void**)memory, size, flags);
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* grid, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  static_assert((std::is_trivially_copy_constructible_v<Parameters> && ...));
  const auto bind = [=](Parameters... copies) { return [=] { kernel(copies...); }; };
  const auto closure = bind(arguments...);
  const auto run = [](const void* bound) { (*static_cast<decltype(&closure)>(bound))(); };
  return emulator::launch(
      {(const void*)kernel, run, &closure, sizeof(closure), grid->gridDim.x, grid->blockDim.x});
}
