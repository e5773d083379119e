// Memory for the large arrays of one call.
#pragma once

#include "common/cpu/threads.h"

namespace torchff::TORCHFF_ISA {

// The calling thread keeps the memory for its next call, since the allocator would return it to the
// system, and fresh pages can cost a quarter of a mesh's time. A thread may have one at a time.
class Scratch {
 public:
  Scratch() : kept_(kept()) {
    if (kept_.wanted <= kept_.size) return;
    const int64_t size = kept_.wanted + kept_.wanted / 8;
    kept_ = {Buffer<char>(size), size, 0};
  }

  // Uninitialised, on a cache line. It lasts as long as this object.
  template <class T>
  T* take(int64_t count) {
    const int64_t start = used_, bytes = (count * int64_t(sizeof(T)) / kLine + 1) * kLine;
    used_ += bytes;
    const bool fits = used_ <= kept_.size;
    if (!fits && used_ <= kMostKept) kept_.wanted = used_;
    char* memory = fits ? &kept_.memory[start] : others_.emplace_back(bytes).data();
    fence(memory, bytes, {0, count * int64_t(sizeof(T))});
    return reinterpret_cast<T*>(memory);
  }

 private:
  static constexpr int64_t kLine = 64, kMostKept = 1 << 26;

  struct Kept {
    Buffer<char> memory;
    int64_t size = 0, wanted = 0;
  };

  static Kept& kept() {
    thread_local Kept own;
    return own;
  }

  Kept& kept_;
  int64_t used_ = 0;
  std::vector<Buffer<char>> others_;
};

}  // namespace torchff::TORCHFF_ISA
