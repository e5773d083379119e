// What the parts of libcuda_emulator share.
#pragma once

#define EMULATOR_LIBRARY
#include <cuda_runtime.h>

#include <string>

#define EXPORT extern "C" __attribute__((visibility("default")))
#define CALLER __builtin_return_address(0)

namespace emulator {

inline constexpr unsigned kLanes = 32, kMostThreads = 1024;
inline constexpr size_t kStackSize = 256 << 10;

struct Thread {
  unsigned index;
  uintptr_t stack;
  int awaited;
  const void* site;
  void *start[5], *resume[5];  // for __builtin_setjmp
};
inline thread_local Thread* current = nullptr;  // null in host code

// Counts barriers, and records when the block began and when it and each warp last passed one.
inline struct Times {
  uint64_t now, start, block, warp[kMostThreads / kLanes];
} times;

// Abandons the launch, which then fails with this message.
[[noreturn]] void fault(const std::string& message, const void* site);

// The first message stands until a CUDA call has returned it. `site` is a return address, or null.
void report(const std::string& message, const void* site = nullptr);
cudaError_t status();
inline cudaError_t fail(const std::string& message) { return report(message), status(); }
std::string kernel_name(const void* kernel);

// Sets what the threads of a launch may touch.
void open_memory(const Launch& launch);
void add_tensor(const void* handle, const void* data, size_t size);
void remove_tensor(const void* handle);
void add_pinned(const void* data, size_t size);
bool is_device(const void* data, size_t size);
bool is_pinned(const void* data, size_t size);

}  // namespace emulator
