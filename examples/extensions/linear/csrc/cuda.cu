// The CUDA kernels. Grids have one axis, since the others hold only 65,535 blocks.
#include <cuda_runtime.h>
#include <dlfcn.h>
#include <torch/csrc/stable/accelerator.h>

#include "operators.h"

namespace linear_layer {
namespace {

constexpr int kTile = 16, kThreads = kTile * kTile;

__host__ __device__ int64_t divide_up(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

__device__ int64_t thread_number() { return int64_t(blockIdx.x) * kThreads + threadIdx.x; }

// The corner of this block's tile of the result, and this thread's place in that tile.
struct TilePlace {
  int64_t top, left;
  int y, x;
};

__device__ TilePlace tile_place(int64_t columns) {
  const int64_t across = divide_up(columns, kTile);
  return {blockIdx.x / across * kTile, blockIdx.x % across * kTile, int(threadIdx.x / kTile),
          int(threadIdx.x % kTile)};
}

template <class T>
__device__ T value_or_zero(Matrix<T> a, int64_t i, int64_t j) {
  return i < a.rows && j < a.columns ? a(i, j) : T(0);
}

// Each thread reads a whole row and a whole column from global memory.
template <class T>
__global__ void naive_matmul_kernel(Matrix<T> a, Matrix<T> b, Matrix<T> out) {
  const int64_t i = thread_number() / out.columns, j = thread_number() % out.columns;
  if (i < out.rows) out(i, j) = row_times_column(a, b, i, j);
}

// A block shares what it reads, so each value comes from global memory once for kTile threads.
// Threads beyond the edge load zeros, because all must reach the barriers.
template <class T>
__global__ void tiled_matmul_kernel(Matrix<T> a, Matrix<T> b, Matrix<T> out) {
  __shared__ T a_tile[kTile][kTile], b_tile[kTile][kTile];
  const auto [top, left, y, x] = tile_place(out.columns);
  T sum = 0;
  for (int64_t start = 0; start < a.columns; start += kTile) {
    a_tile[y][x] = value_or_zero(a, top + y, start + x);
    b_tile[y][x] = value_or_zero(b, start + y, left + x);
    __syncthreads();
    for (int k = 0; k < kTile; ++k) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  if (top + y < out.rows && left + x < out.columns) out(top + y, left + x) = sum;
}

// The tile is turned in shared memory, so that both the reads and the writes run along rows.
template <class T>
__global__ void transpose_kernel(Matrix<T> a, Matrix<T> out) {
  __shared__ T tile[kTile][kTile + 1];  // the padding spreads a column over the banks
  const auto [top, left, y, x] = tile_place(out.columns);
  tile[y][x] = value_or_zero(a, left + y, top + x);
  __syncthreads();
  if (top + y < out.rows && left + x < out.columns) out(top + y, left + x) = tile[x][y];
}

template <class T>
__global__ void add_bias_kernel(Matrix<T> a, Matrix<T> bias, Matrix<T> out) {
  const int64_t i = thread_number() / out.columns, j = thread_number() % out.columns;
  if (i < out.rows) out(i, j) = a(i, j) + bias(0, j);
}

template <class T>
__global__ void sum_axis_kernel(Matrix<T> a, int64_t axis, Matrix<T> out) {
  const int64_t line = thread_number();
  if (line < out.columns) out(0, line) = sum_along(a, axis, line);
}

// Looked up at run time: a direct call would keep this library from loading beside CPU-only torch.
cudaStream_t current_stream(int32_t device) {
  static const auto kLookUp = [] {
    void* library = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
    void* function = library ? dlsym(library, "aoti_torch_get_current_cuda_stream") : nullptr;
    return reinterpret_cast<AOTITorchError (*)(int32_t, void**)>(function);
  }();
  void* stream = nullptr;
  STD_TORCH_CHECK(kLookUp && kLookUp(device, &stream) == 0, "cannot get torch's CUDA stream");
  return static_cast<cudaStream_t>(stream);
}

class CudaKernels {
 public:
  explicit CudaKernels(const Tensor& like)
      : guard_(like.get_device_index()), stream_(current_stream(like.get_device_index())) {}

  template <class T>
  void naive_matmul(Matrix<T> a, Matrix<T> b, Matrix<T> out) const {
    launch(naive_matmul_kernel<T>, blocks_for_values(out), a, b, out);
  }

  template <class T>
  void tiled_matmul(Matrix<T> a, Matrix<T> b, Matrix<T> out) const {
    launch(tiled_matmul_kernel<T>, blocks_for_tiles(out), a, b, out);
  }

  template <class T>
  void transpose(Matrix<T> a, Matrix<T> out) const {
    launch(transpose_kernel<T>, blocks_for_tiles(out), a, out);
  }

  template <class T>
  void add_bias(Matrix<T> a, Matrix<T> bias, Matrix<T> out) const {
    launch(add_bias_kernel<T>, blocks_for_values(out), a, bias, out);
  }

  template <class T>
  void sum_axis(Matrix<T> a, int64_t axis, Matrix<T> out) const {
    launch(sum_axis_kernel<T>, blocks_for_values(out), a, axis, out);
  }

 private:
  const torch::stable::accelerator::DeviceGuard guard_;
  const cudaStream_t stream_;

  template <class T>
  static int64_t blocks_for_values(Matrix<T> out) {
    return divide_up(out.rows * out.columns, kThreads);
  }

  template <class T>
  static int64_t blocks_for_tiles(Matrix<T> out) {
    return divide_up(out.rows, kTile) * divide_up(out.columns, kTile);
  }

  // Like kernel<<<blocks, kThreads, 0, stream>>>(arguments...), but it returns its error.
  template <class... Arguments>
  void launch(void (*kernel)(Arguments...), int64_t blocks, Arguments... arguments) const {
    STD_TORCH_CHECK(blocks <= INT32_MAX, "the result is too large for one launch");
    cudaLaunchConfig_t configuration{};
    configuration.gridDim = dim3(unsigned(blocks));
    configuration.blockDim = dim3(kThreads);
    configuration.stream = stream_;
    const cudaError_t error = cudaLaunchKernelEx(&configuration, kernel, arguments...);
    STD_TORCH_CHECK(error == cudaSuccess, "CUDA error: ", cudaGetErrorString(error));
  }
};

}  // namespace

STABLE_TORCH_LIBRARY_IMPL(linear_layer, CUDA, library) { implement<CudaKernels>(library); }

}  // namespace linear_layer
