// Checks on dtypes, shapes and scalars. None reads a tensor's values, so they suit every device.
#pragma once

#include <initializer_list>

#include "common/call.h"

namespace torchff {

// In an expected shape, any size.
inline constexpr int64_t kAny = -1;

// The length of the first axis that an argument may have in a batch.
using Copies = std::optional<int64_t>;

using Shape = std::initializer_list<int64_t>;

std::string dtype_name(ScalarType type);
std::string device_name(const Tensor& tensor);
std::string shape_text(const int64_t* sizes, size_t axes);

template <class Sizes>
std::string shape_text(const Sizes& sizes) {
  return shape_text(std::data(sizes), sizes.size());
}

bool has_shape(const Tensor& tensor, Shape shape, Copies copies);

[[noreturn]] void refuse_shape(const Call& call, std::string_view name, std::vector<int64_t> shape,
                               Copies copies);
[[noreturn]] void refuse_dtype(const Call& call, std::string_view name, ScalarType type);

// The templates below give these the type of their elements.
void check_shape(const Call& call, std::string_view name, ScalarType type, Shape shape,
                 Copies copies);
const void* checked_copies(const Call& call, std::string_view name, ScalarType type, Shape shape,
                           Copies copies);
void* checked_in_place(const Call& call, std::string_view name, ScalarType type, Shape shape);

template <class T>
void check_shape(const Call& call, std::string_view name, Shape shape, Copies copies) {
  check_shape(call, name, kScalarType<T>, shape, copies);
}

// With `copies`, the result has that many arrays of the shape, even if the argument is only one.
template <class T>
const T* checked_copies(const Call& call, std::string_view name, Shape shape, Copies copies) {
  return static_cast<const T*>(checked_copies(call, name, kScalarType<T>, shape, copies));
}

template <class T>
const T* checked(const Call& call, std::string_view name, Shape shape) {
  return checked_copies<T>(call, name, shape, {});
}

template <class T>
const T* checked_or_null(const Call& call, std::string_view name, Shape shape) {
  return call.has(name) ? checked<T>(call, name, shape) : nullptr;
}

// For a tensor that the operator changes in place.
void check_writable(const Call& call, std::string_view name);

// For one that kernels write to directly.
template <class T>
T* checked_in_place(const Call& call, std::string_view name, Shape shape) {
  return static_cast<T*>(checked_in_place(call, name, kScalarType<T>, shape));
}

// A negative axis counts from the last.
int64_t length_of(const Call& call, std::string_view name, int axis = 0);

// The number of types, from a (T, T) table.
int64_t checked_table_size(const Call& call, std::string_view name, Copies copies);

// B for coordinates (B, N, 3), or for a box (B, 3, 3) in a call that has no coordinates.
Copies frame_count(const Call& call);

// Nothing if the call is for one system.
Copies batch_size(const Call& call);

double finite_number(const Call& call, std::string_view name);
double positive_number(const Call& call, std::string_view name);  // infinity passes
double positive_finite_number(const Call& call, std::string_view name);

}  // namespace torchff
