// Launches and memory on torch's current stream.
//
// Nothing here names a symbol of libtorch_cuda, so a CUDA build also loads beside CPU-only torch.
#pragma once

#include <cuda_runtime.h>
#include <dlfcn.h>

#include <algorithm>

#include "common/call.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int kWarpSize = 32, kWarpsPerBlock = 4, kBlockSize = kWarpSize * kWarpsPerBlock;

TORCHFF_INLINE constexpr int64_t divide_up(int64_t count, int64_t size) {
  return (count + size - 1) / size;
}

inline void check_cuda(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();
  throw std::runtime_error(std::string("CUDA error in torchff: ") + cudaGetErrorString(error));
}

// Null if the library is not loaded, or lacks it.
template <class Function>
Function* find_function(const char* library, const char* name) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  return handle ? reinterpret_cast<Function*>(dlsym(handle, name)) : nullptr;
}

// torch.are_deterministic_algorithms_enabled(), which the stable ABI lacks. Should a later torch
// rename it, the safe answer is yes.
inline bool wants_determinism() {
  static const auto kContext = find_function<void*()>("libtorch_cpu.so", "_ZN2at13globalContextEv");
  static const auto kEnabled = find_function<bool(const void*)>(
      "libtorch_cpu.so", "_ZNK2at7Context23deterministicAlgorithmsEv");
  return !kContext || !kEnabled || kEnabled(kContext());
}

class Stream {
 public:
  explicit Stream(const Tensor& like)
      : like_(like), guard_(like.get_device_index()), handle_(current(like.get_device_index())) {}

  // Uninitialised, from torch's allocator. It lasts for all that is launched through this object.
  template <class T>
  T* allocate(int64_t count) {
    held_.push_back(empty_beside<uint8_t>(like_, {count * int64_t(sizeof(T))}));
    return data_of<T>(held_.back());
  }

  template <class T>
  T* zeros(int64_t count) {
    T* values = allocate<T>(count);
    if (count > 0) check_cuda(cudaMemsetAsync(values, 0, count * sizeof(T), handle_));
    return values;
  }

  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), int64_t blocks, int threads,
              const Arguments&... arguments) const {
    if (blocks == 0) return;
    cudaLaunchConfig_t configuration{};
    configuration.gridDim = dim3(unsigned(blocks));
    configuration.blockDim = dim3(threads);
    configuration.stream = handle_;
    check_cuda(cudaLaunchKernelEx(&configuration, kernel, arguments...));
  }

  // For a kernel that strides over `items`. It runs even if there are none.
  template <class Kernel, class... Arguments>
  void over_items(Kernel kernel, int64_t items, const Arguments&... arguments) const {
    constexpr int64_t kMostBlocks = 4096;
    const int64_t blocks = std::clamp<int64_t>(divide_up(items, kBlockSize), 1, kMostBlocks);
    launch(kernel, blocks, kBlockSize, arguments...);
  }

  // For a kernel that gives each item a warp.
  template <class Kernel, class... Arguments>
  void over_warps(Kernel kernel, int64_t items, const Arguments&... arguments) const {
    launch(kernel, divide_up(items, kWarpsPerBlock), kBlockSize, arguments...);
  }

  bool capturing() const {
    cudaStreamCaptureStatus status;
    check_cuda(cudaStreamIsCapturing(handle_, &status));
    return status != cudaStreamCaptureStatusNone;
  }

  void wait() const { check_cuda(cudaStreamSynchronize(handle_)); }

  // Waits for the device.
  template <class T>
  T read(const T* source) const {
    T value;
    check_cuda(cudaMemcpyAsync(&value, source, sizeof(T), cudaMemcpyDeviceToHost, handle_));
    wait();
    return value;
  }

 private:
  const Tensor like_;
  const torch::stable::accelerator::DeviceGuard guard_;
  const cudaStream_t handle_;
  std::vector<Tensor> held_;

  static cudaStream_t current(int32_t device) {
    static const auto kLookUp = find_function<AOTITorchError(int32_t, void**)>(
        "libtorch_cuda.so", "aoti_torch_get_current_cuda_stream");
    void* stream = nullptr;
    if (!kLookUp || kLookUp(device, &stream) != 0) {
      throw std::runtime_error("torchff cannot get the current stream from libtorch_cuda.so");
    }
    return static_cast<cudaStream_t>(stream);
  }
};

}  // namespace torchff::TORCHFF_ISA
