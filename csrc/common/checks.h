// Checks on dtypes, shapes and scalars. None reads a tensor's values, so they suit every device.
#pragma once

#include <initializer_list>

#include "common/call.h"

namespace torchff::TORCHFF_ISA {

// In an expected shape, any size.
inline constexpr int64_t kAny = -1;

// The length of the first axis that an argument may have in a batch.
using Copies = std::optional<int64_t>;

inline std::string dtype_name(ScalarType type) {
  switch (type) {
    case ScalarType::Half:
      return "float16";
    case ScalarType::BFloat16:
      return "bfloat16";
    case ScalarType::Float:
      return "float32";
    case ScalarType::Double:
      return "float64";
    case ScalarType::Byte:
      return "uint8";
    case ScalarType::Int:
      return "int32";
    case ScalarType::Long:
      return "int64";
    case ScalarType::Bool:
      return "bool";
    default:
      return torch::headeronly::toString(type);
  }
}

inline std::string device_name(const Tensor& tensor) {
  const int index = tensor.get_device_index();
  return index < 0 ? "cpu" : "cuda:" + std::to_string(index);
}

template <class Sizes>
std::string shape_text(const Sizes& sizes) {
  std::string text;
  for (const int64_t size : sizes) {
    text += (text.empty() ? "" : ", ") + (size == kAny ? "N" : std::to_string(size));
  }
  return "(" + text + (sizes.size() == 1 ? ",)" : ")");
}

inline bool has_shape(const Tensor& tensor, std::initializer_list<int64_t> shape, Copies copies) {
  const auto sizes = tensor.sizes();
  const size_t extra = copies && sizes.size() == shape.size() + 1 && sizes[0] == *copies;
  bool fits = sizes.size() == shape.size() + extra;
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    fits = shape.begin()[i] == kAny || shape.begin()[i] == sizes[i + extra];
  }
  return fits;
}

[[noreturn]] inline void refuse_shape(const Call& call, std::string_view name,
                                      std::vector<int64_t> shape, Copies copies) {
  std::string expected = shape_text(shape);
  shape.insert(shape.begin(), copies.value_or(0));
  if (copies) expected += " or " + shape_text(shape);
  refuse(name, " must have shape ", expected, ", got ", shape_text(call.tensor(name).sizes()));
}

[[noreturn]] inline void refuse_dtype(const Call& call, std::string_view name, ScalarType type) {
  const bool real = type == ScalarType::Float || type == ScalarType::Double;
  refuse(name, " must be ", dtype_name(type), real ? ", like " + std::string(call.name(0)) : "",
         ", got ", dtype_name(call.tensor(name).scalar_type()));
}

template <class T>
void check_shape(const Call& call, std::string_view name, std::initializer_list<int64_t> shape,
                 Copies copies) {
  if (!call.has(name)) refuse(name, " must have shape ", shape_text(shape), ", got None");
  const Tensor& tensor = call.tensor(name);
  if (tensor.scalar_type() != kScalarType<T>) refuse_dtype(call, name, kScalarType<T>);
  if (!has_shape(tensor, shape, copies)) refuse_shape(call, name, shape, copies);
}

// With `copies`, the result has that many arrays of the shape, even if the argument is only one.
template <class T>
const T* checked_copies(const Call& call, std::string_view name,
                        std::initializer_list<int64_t> shape, Copies copies) {
  check_shape<T>(call, name, shape, copies);
  if (copies && size_t(call.tensor(name).dim()) == shape.size()) call.repeat(name, *copies);
  return data_of<const T>(call.working(name));
}

template <class T>
const T* checked(const Call& call, std::string_view name, std::initializer_list<int64_t> shape) {
  return checked_copies<T>(call, name, shape, {});
}

template <class T>
const T* checked_or_null(const Call& call, std::string_view name,
                         std::initializer_list<int64_t> shape) {
  return call.has(name) ? checked<T>(call, name, shape) : nullptr;
}

// For a tensor that the operator changes in place.
inline void check_writable(const Call& call, std::string_view name) {
  const Tensor& tensor = call.tensor(name);
  for (int axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.numel() == 0 || tensor.size(axis) == 1 || tensor.stride(axis)) continue;
    refuse(name, " must have memory for each element, got an expanded tensor");
  }
}

// For one that kernels write to directly.
template <class T>
T* checked_in_place(const Call& call, std::string_view name, std::initializer_list<int64_t> shape) {
  check_shape<T>(call, name, shape, {});
  if (!call.tensor(name).is_contiguous()) refuse(name, " must be contiguous, got a strided tensor");
  return data_of<T>(call.tensor(name));
}

// A negative axis counts from the last.
inline int64_t length_of(const Call& call, std::string_view name, int axis = 0) {
  const Tensor& tensor = call.tensor(name);
  return tensor.size(axis < 0 ? axis + tensor.dim() : axis);
}

// The number of types, from a (T, T) table.
inline int64_t checked_table_size(const Call& call, std::string_view name, Copies copies) {
  const auto sizes = call.tensor(name).sizes();
  const size_t extra = copies && sizes.size() == 3;
  if (sizes.size() != 2 + extra || sizes[extra] != sizes[extra + 1]) {
    refuse(name, " must have shape (T, T) when atom_types is given, got ", shape_text(sizes));
  }
  return sizes[extra];
}

inline double finite_number(const Call& call, std::string_view name) {
  const double value = call.number(name);
  if (!std::isfinite(value)) refuse(name, " must be finite, got ", value);
  return value;
}

// Infinity passes.
inline double positive_number(const Call& call, std::string_view name) {
  const double value = call.number(name);
  if (!(value > 0)) refuse(name, " must be positive, got ", value);
  return value;
}

inline double positive_finite_number(const Call& call, std::string_view name) {
  finite_number(call, name);
  return positive_number(call, name);
}

}  // namespace torchff::TORCHFF_ISA
