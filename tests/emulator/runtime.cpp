// The host's side of CUDA, and the calls into torch that the linker's --wrap diverts here.
#include <dlfcn.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <cstdio>
#include <utility>

#include "emulator.h"

namespace emulator {
namespace {

std::atomic<long> synchronisations;
std::atomic<bool> capturing;
thread_local cudaStreamCaptureMode capture_mode;
thread_local std::string pending, reported;

// What addr2line says of an address, if it is installed.
std::string look_up(const void* address, const std::string& options) {
  Dl_info module;
  if (!dladdr(address, &module) || strchr(module.dli_fname, '\'')) return "";
  char text[2000];
  snprintf(text, sizeof(text), "addr2line %s -e '%s' %zx 2>/dev/null", options.c_str(),
           module.dli_fname, uintptr_t(address) - uintptr_t(module.dli_fbase));
  FILE* pipe = popen(text, "r");
  if (!pipe) return "";
  const std::string answer(text, fread(text, 1, sizeof(text), pipe));
  pclose(pipe);
  return answer;
}

size_t extent(AtenTensorHandle tensor) {
  int64_t dimensions, *sizes, *strides, last = 0;
  int32_t dtype;
  aoti_torch_get_dim(tensor, &dimensions);
  aoti_torch_get_sizes(tensor, &sizes);
  aoti_torch_get_strides(tensor, &strides);
  aoti_torch_get_dtype(tensor, &dtype);
  for (int64_t i = 0; i < dimensions; ++i) {
    if (sizes[i] == 0) return 0;
    last += (sizes[i] - 1) * strides[i];
  }
  return (last + 1) * aoti_torch_dtype_element_size(dtype);
}

// NaN as a float or a double, and far out of range as an index.
void fill_with_garbage(void* data, size_t size) {
  std::fill_n(static_cast<uint32_t*>(data), size / 4, 0x7FF7A5A5);
}

AOTITorchError current_stream(int32_t, void** stream) {
  *stream = nullptr;
  return AOTI_TORCH_SUCCESS;
}

}  // namespace

std::string kernel_name(const void* kernel) {
  const std::string text = look_up(kernel, "-Cf");
  return text.empty() ? "a kernel" : text.substr(0, std::min<size_t>(text.find('\n'), 300));
}

void report(const std::string& message, const void* site) {
  if (!pending.empty()) return;
  pending = site ? message + "\n" + look_up(static_cast<const char*>(site) - 1, "-is") : message;
}

cudaError_t status() {
  if (pending.empty()) return cudaSuccess;
  reported = std::exchange(pending, "");
  return cudaErrorUnknown;
}

}  // namespace emulator

using namespace emulator;

cudaError_t cudaGetLastError() { return status(); }
const char* cudaGetErrorString(cudaError_t error) { return error ? reported.c_str() : "no error"; }

cudaError_t cudaMemsetAsync(void* target, int value, size_t size, cudaStream_t) {
  if (size && !is_device(target, size)) return fail("cudaMemsetAsync outside device memory");
  memset(target, value, size);
  return status();
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t size, cudaMemcpyKind kind,
                            cudaStream_t) {
  const bool up = kind == cudaMemcpyHostToDevice, down = kind == cudaMemcpyDeviceToHost;
  if (size && (is_device(source, size) == up || is_device(target, size) == down)) {
    return fail("cudaMemcpyAsync outside device memory, or in the wrong direction");
  }
  if (capturing && (up || down) && !is_pinned(up ? source : target, size)) {
    return fail("copy of pageable memory while the stream is capturing");
  }
  memcpy(target, source, size);
  return status();
}

cudaError_t cudaStreamSynchronize(cudaStream_t) {
  ++synchronisations;
  return capturing ? fail("synchronisation while the stream is capturing") : status();
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* state) {
  *state = capturing ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return status();
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  std::swap(*mode, capture_mode);
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t size, unsigned) {
  if (capturing && capture_mode != cudaStreamCaptureModeRelaxed) {
    return fail("cudaHostAlloc while the stream is capturing");
  }
  if (posix_memalign(memory, 256, size)) return fail("out of memory");
  fill_with_garbage(*memory, size);
  add_pinned(*memory, size);
  return cudaSuccess;
}

EXPORT long emulator_synchronisations() { return synchronisations; }
EXPORT void emulator_set_capturing(int value) { capturing = value; }
EXPORT const char* emulator_take_error() { return status() ? reported.c_str() : nullptr; }

// A tensor is device memory from when its address is asked for until its handle is deleted.
EXPORT AOTITorchError __wrap_aoti_torch_get_data_ptr(AtenTensorHandle tensor, void** data) {
  const AOTITorchError error = aoti_torch_get_data_ptr(tensor, data);
  if (!error) add_tensor(tensor, *data, extent(tensor));
  return error;
}

EXPORT AOTITorchError __wrap_aoti_torch_delete_tensor_object(AtenTensorHandle tensor) {
  remove_tensor(tensor);
  return aoti_torch_delete_tensor_object(tensor);
}

EXPORT AOTITorchError __wrap_torch_call_dispatcher(const char* name, const char* overload,
                                                   StableIValue* stack, uint64_t version) {
  const AOTITorchError error = torch_call_dispatcher(name, overload, stack, version);
  const auto result = reinterpret_cast<AtenTensorHandle>(stack[0]);
  void* data;
  if (!error && !strcmp(name, "aten::new_empty") && !aoti_torch_get_data_ptr(result, &data)) {
    fill_with_garbage(data, extent(result));
  }
  return error;
}

EXPORT AOTITorchError __wrap_aoti_torch_empty_strided(int64_t dimensions, const int64_t* sizes,
                                                      const int64_t* strides, int32_t dtype,
                                                      int32_t device, int32_t index,
                                                      AtenTensorHandle* result) {
  const AOTITorchError error =
      aoti_torch_empty_strided(dimensions, sizes, strides, dtype, device, index, result);
  void* data;
  if (!error && !aoti_torch_get_data_ptr(*result, &data)) fill_with_garbage(data, extent(*result));
  return error;
}

// The real guard refuses the device index of a CPU tensor.
EXPORT AOTITorchError __wrap_aoti_torch_create_device_guard(int32_t, DeviceGuardHandle* guard) {
  *guard = nullptr;
  return AOTI_TORCH_SUCCESS;
}

EXPORT void* __wrap_dlopen(const char* name, int flags) {
  return dlopen(strcmp(name, "libtorch_cuda.so") ? name : "libtorch_cpu.so", flags);
}

EXPORT void* __wrap_dlsym(void* library, const char* name) {
  return strcmp(name, "aoti_torch_get_current_cuda_stream") ? dlsym(library, name)
                                                            : (void*)current_stream;
}
