// Small kernels that are right when `flawed` is false, and have one planted fault when it is true.
#include <cuda_runtime.h>
#include <torch/csrc/inductor/aoti_torch/c/shim.h>

namespace {

constexpr unsigned kAll = 0xFFFFFFFF;
constexpr int kThreads = 128;

struct Sample {
  const float* in;
  float* out;
  int count;
  bool flawed;
};

__device__ int place() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void reverse_block(Sample s) {
  __shared__ float values[kThreads];
  values[threadIdx.x] = s.in[place()];
  s.flawed ? __syncwarp() : __syncthreads();
  s.out[place()] = values[kThreads - 1 - threadIdx.x];
}

// A shuffle makes lanes meet, but does not order their accesses to memory.
__global__ void reverse_warps(Sample s) {
  __shared__ float values[kThreads];
  values[threadIdx.x] = s.in[place()];
  s.flawed ? void(__shfl_sync(kAll, 0, 0)) : __syncwarp();
  s.out[place()] = values[threadIdx.x ^ 31];
}

// The flaw is a write that only its own warp's reads are ordered before.
__global__ void reuse_scalar(Sample s) {
  __shared__ float value;
  s.out[place()] = 0;
  for (int round = 0; round < 2; ++round) {
    if (threadIdx.x == 0) value = s.in[place() + round];
    __syncthreads();
    s.out[place()] += value;
    s.flawed ? __syncwarp() : __syncthreads();
  }
}

__global__ void sum_block(Sample s) {
  __shared__ float total;
  if (threadIdx.x == 0 && !(s.flawed && blockIdx.x == 1)) total = 0;
  __syncthreads();
  atomicAdd(&total, s.in[place()]);
  __syncthreads();
  s.out[place()] = total;
}

__global__ void rotate_eights(Sample s) {
  s.out[place()] = float(__shfl_sync(kAll, double(s.in[place()]), threadIdx.x + 1 + s.flawed, 8));
}

__global__ void scan_warps(Sample s) {
  const int lane = threadIdx.x % 32;
  float total = s.in[place()];
  for (int distance = 1; distance < 32; distance *= 2) {
    if (s.flawed && lane < distance) continue;
    const float earlier = __shfl_up_sync(kAll, total, distance);
    if (lane >= distance) total += earlier;
  }
  s.out[place()] = total;
}

__global__ void count_odd(Sample s) {
  const bool odd = int(s.in[place()]) % 2;
  if (s.flawed && odd) __shfl_xor_sync(kAll, 0, 1);
  s.out[place()] = __popc(__ballot_sync(kAll, odd));
}

__global__ void shift(Sample s) {
  s.out[place()] = place() + 1 < s.count + s.flawed ? s.in[place() + 1] : 0;
}

__global__ void copy(Sample s) { s.out[place()] = s.in[place()]; }

__global__ void sum_grid(Sample s) { atomicAdd(s.out, s.in[place()]); }

struct Oversized {
  char bytes[4097];
};
__global__ void take_too_much(Oversized) {}

cudaError_t launch(const char* name, Sample s) {
  const cudaLaunchConfig_t grid{dim3(s.count / kThreads), dim3(kThreads)};
  const auto is = [=](const char* other) { return strcmp(name, other) == 0; };
  float host[2 * kThreads] = {};
#define KERNEL(kernel) \
  if (is(#kernel)) return cudaLaunchKernelEx(&grid, kernel, s);
  KERNEL(reverse_block)
  KERNEL(reverse_warps)
  KERNEL(reuse_scalar)
  KERNEL(sum_block)
  KERNEL(rotate_eights)
  KERNEL(scan_warps)
  KERNEL(count_odd)
  KERNEL(shift)
  KERNEL(sum_grid)
  if (is("wait")) return cudaStreamSynchronize(nullptr);
  if (is("take_too_much")) return cudaLaunchKernelEx(&grid, take_too_much, Oversized{});
  if (is("host_pointer") && s.flawed) s.in = host;
  if (is("host_access") && s.flawed) s.out[0] = 0;
  if (is("short_output") && s.flawed) s.out += 1;
  return cudaLaunchKernelEx(&grid, copy, s);
}

}  // namespace

// Returns the error's text, or null.
extern "C" __attribute__((visibility("default"))) const char* run(const char* name, bool flawed,
                                                                  float* in, float* out,
                                                                  int64_t count) {
  AtenTensorHandle tensors[2];
  void* data[] = {in, out};
  const int64_t stride = 1;
  for (int i = 0; i < 2; ++i) {
    aoti_torch_create_tensor_from_blob(data[i], 1, &count, &stride, 0, aoti_torch_dtype_float32(),
                                       aoti_torch_device_type_cpu(), -1, &tensors[i]);
    aoti_torch_get_data_ptr(tensors[i], &data[i]);
  }
  const cudaError_t error = launch(name, {in, out, int(count), flawed});
  for (const AtenTensorHandle tensor : tensors) aoti_torch_delete_tensor_object(tensor);
  return error ? cudaGetErrorString(error) : nullptr;
}
