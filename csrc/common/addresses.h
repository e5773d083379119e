// What kernels assume of a tensor's memory, beyond its shape and type.
#pragma once

#include "common/call.h"

namespace torchff {

// The dispatcher lets None pass for a tensor that is not optional.
void check_defined(std::string_view name, const Tensor& tensor);

// A view of a file or a buffer may start at any byte.
bool is_aligned(const Tensor& tensor);
void check_aligned(std::string_view name, const Tensor& tensor);

// For a contiguous tensor that a kernel writes while it reads the call's other arguments.
// Otherwise it could change an index that has been checked.
void check_apart(const Call& call, std::string_view name, const Tensor& written);

}  // namespace torchff
