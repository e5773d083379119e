// Checks on dtypes, shapes and scalars. None reads a tensor's values, so they suit every device.
#pragma once

#include <initializer_list>

#include "common/call.h"

namespace torchff::TORCHFF_ISA {

// In an expected shape, any size.
inline constexpr int64_t kAny = -1;

// Slots and list offsets are 32-bit, and padding can quadruple the atoms.
inline constexpr int64_t kMostAtoms = int64_t(1) << 28;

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

template <class T>
const T* checked(const Call& call, std::string_view name, std::initializer_list<int64_t> shape) {
  if (!call.has(name)) refuse(name, " must have shape ", shape_text(shape), ", got None");
  const Tensor& tensor = call.tensor(name);
  if (tensor.scalar_type() != kScalarType<T>) {
    const std::string like =
        std::is_floating_point_v<T> ? ", like " + std::string(call.name(0)) : "";
    refuse(name, " must be ", dtype_name(kScalarType<T>), like, ", got ",
           dtype_name(tensor.scalar_type()));
  }
  const auto sizes = tensor.sizes();
  bool fits = sizes.size() == shape.size();
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    fits = shape.begin()[i] == kAny || shape.begin()[i] == sizes[i];
  }
  if (!fits) refuse(name, " must have shape ", shape_text(shape), ", got ", shape_text(sizes));
  return data_of<const T>(tensor);
}

template <class T>
const T* checked_or_null(const Call& call, std::string_view name,
                         std::initializer_list<int64_t> shape) {
  return call.has(name) ? checked<T>(call, name, shape) : nullptr;
}

// For a matrix that the operator changes in place.
inline void check_writable(const Call& call, std::string_view name) {
  const Tensor& tensor = call.tensor(name);
  if (tensor.size(0) > 0 && (!tensor.stride(1) || (tensor.size(0) > 1 && !tensor.stride(0)))) {
    refuse(name, " must have memory for each element, got an expanded tensor");
  }
}

inline int64_t length_of(const Call& call, std::string_view name) {
  return call.tensor(name).size(0);
}

// The number of types, from a (T, T) table.
inline int64_t checked_table_size(const Call& call, std::string_view name) {
  const auto sizes = call.tensor(name).sizes();
  if (sizes.size() != 2 || sizes[0] != sizes[1]) {
    refuse(name, " must have shape (T, T) when atom_types is given, got ", shape_text(sizes));
  }
  return sizes[0];
}

template <class T>
struct System {
  const T* coords;
  int64_t atoms;
  const T* box;  // null without periodicity
};

template <class T>
System<T> checked_system(const Call& call) {
  const T* coords = checked<T>(call, "coords", {kAny, 3});
  const int64_t atoms = length_of(call, "coords");
  if (atoms > kMostAtoms) refuse("coords must hold at most ", kMostAtoms, " atoms, got ", atoms);
  return {coords, atoms, checked_or_null<T>(call, "box", {3, 3})};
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
