// malloc maps a large block anew each time, and faults on small pages can cost more than a search.
#pragma once

#include <sys/mman.h>

#include "common/call.h"

namespace torchff::TORCHFF_ISA {

inline constexpr uintptr_t kHugePage = 1 << 21;

// For those of at least `least_bytes`. This is only advice.
inline void prefer_huge_pages([[maybe_unused]] const std::vector<Tensor>& tensors,
                              [[maybe_unused]] uintptr_t least_bytes = 0) {
#if defined(MADV_HUGEPAGE)
  for (const Tensor& tensor : tensors) {
    const uintptr_t start = uintptr_t(memory_of(tensor));
    const uintptr_t bytes = tensor.numel() * tensor.element_size();
    const uintptr_t first = (start + kHugePage - 1) & -kHugePage;
    const uintptr_t last = (start + bytes) & -kHugePage;
    if (bytes >= least_bytes && first < last)
      madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
  }
#endif
}

}  // namespace torchff::TORCHFF_ISA
