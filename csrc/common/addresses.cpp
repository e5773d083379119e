#include "common/addresses.h"

#include <algorithm>

namespace torchff {

static uintptr_t start_of(const Tensor& tensor) {
  return reinterpret_cast<uintptr_t>(memory_of(tensor));
}

static uintptr_t bytes_of(const Tensor& tensor) { return tensor.numel() * tensor.element_size(); }

void check_defined(std::string_view name, const Tensor& tensor) {
  if (!tensor.defined()) refuse(name, " must be a tensor, got None");
}

bool is_aligned(const Tensor& tensor) {
  const uintptr_t start = start_of(tensor);
  return start % sizeof(double) == 0 || start % tensor.element_size() == 0;
}

void check_aligned(std::string_view name, const Tensor& tensor) {
  if (!is_aligned(tensor))
    refuse(name, " must start at a multiple of its elements' size, got a misaligned view");
}

void check_apart(const Call& call, std::string_view name, const Tensor& written) {
  check_aligned(name, written);
  const uintptr_t begin = start_of(written), end = begin + bytes_of(written);
  for (int i = 0; i < call.size(); ++i) {
    const std::optional<Tensor>& other = call.optional_tensor(i);
    if (!other || &*other == &written) continue;
    const uintptr_t start = start_of(*other);
    if (start < end && std::max(begin, start) < std::min(end, start + bytes_of(*other)))
      refuse(name, " must have memory of its own, got some of that of ", call.name(i));
  }
}

}  // namespace torchff
