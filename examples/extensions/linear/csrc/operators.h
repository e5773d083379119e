// The four operators, for any device. They check their arguments, make them contiguous and allocate
// the result. A class of `Kernels` does the arithmetic, and is never called for an empty result.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include "matrix.h"

namespace linear_layer {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Library = torch::stable::detail::StableLibrary;

template <class T>
Matrix<T> matrix(const Tensor& tensor) {
  const int64_t rows = tensor.dim() == 2 ? tensor.size(0) : 1;
  return {static_cast<T*>(tensor.data_ptr()), rows, tensor.size(tensor.dim() - 1)};
}

inline Tensor checked(const char* name, const Tensor& tensor, int64_t axes, const Tensor& like) {
  const ScalarType type = tensor.scalar_type();
  STD_TORCH_CHECK(tensor.dim() == axes, name, " must be ", axes, "-dimensional, got ", tensor.dim(),
                  " axes");
  STD_TORCH_CHECK(type == ScalarType::Float || type == ScalarType::Double, name,
                  " must be float32 or float64, got ", torch::headeronly::toString(type));
  STD_TORCH_CHECK(type == like.scalar_type(), name, " must have the first argument's dtype");
  STD_TORCH_CHECK(tensor.device() == like.device(), name,
                  " must be on the first argument's device");
  return torch::stable::contiguous(tensor);
}

// A new tensor, which `fill(kernels, result, T())` writes. T is the scalar type of `like`.
template <class Kernels, class Fill>
Tensor computed(const Tensor& like, std::initializer_list<int64_t> shape, const Fill& fill) {
  const Tensor result = torch::stable::new_empty(like, shape);
  if (result.numel() == 0) return result;
  const Kernels kernels(like);
  if (like.scalar_type() == ScalarType::Float) {
    fill(kernels, matrix<float>(result), float());
  } else {
    fill(kernels, matrix<double>(result), double());
  }
  return result;
}

template <class Kernels>
Tensor matmul(Tensor a, Tensor b, bool tiled) {
  a = checked("a", a, 2, a);
  b = checked("b", b, 2, a);
  STD_TORCH_CHECK(a.size(1) == b.size(0), "b must have ", a.size(1), " rows, got ", b.size(0));
  return computed<Kernels>(a, {a.size(0), b.size(1)}, [&](auto& kernels, auto out, auto real) {
    using T = decltype(real);
    if (tiled) return kernels.tiled_matmul(matrix<T>(a), matrix<T>(b), out);
    kernels.naive_matmul(matrix<T>(a), matrix<T>(b), out);
  });
}

template <class Kernels>
Tensor transpose(Tensor a) {
  a = checked("a", a, 2, a);
  return computed<Kernels>(a, {a.size(1), a.size(0)}, [&](auto& kernels, auto out, auto real) {
    kernels.transpose(matrix<decltype(real)>(a), out);
  });
}

template <class Kernels>
Tensor add_bias(Tensor a, Tensor bias) {
  a = checked("a", a, 2, a);
  bias = checked("bias", bias, 1, a);
  STD_TORCH_CHECK(bias.size(0) == a.size(1), "bias must have ", a.size(1), " values, got ",
                  bias.size(0));
  return computed<Kernels>(a, {a.size(0), a.size(1)}, [&](auto& kernels, auto out, auto real) {
    using T = decltype(real);
    kernels.add_bias(matrix<T>(a), matrix<T>(bias), out);
  });
}

template <class Kernels>
Tensor sum_axis(Tensor a, int64_t axis) {
  a = checked("a", a, 2, a);
  STD_TORCH_CHECK(axis == 0 || axis == 1, "axis must be 0 or 1, got ", axis);
  return computed<Kernels>(a, {a.size(1 - axis)}, [&](auto& kernels, auto out, auto real) {
    kernels.sum_axis(matrix<decltype(real)>(a), axis, out);
  });
}

inline void define(Library& library) {
  library.def("matmul(Tensor a, Tensor b, bool tiled) -> Tensor");
  library.def("transpose(Tensor a) -> Tensor");
  library.def("add_bias(Tensor a, Tensor bias) -> Tensor");
  library.def("sum_axis(Tensor a, int axis) -> Tensor");
}

template <class Kernels>
void implement(Library& library) {
  library.impl("matmul", TORCH_BOX(&matmul<Kernels>));
  library.impl("transpose", TORCH_BOX(&transpose<Kernels>));
  library.impl("add_bias", TORCH_BOX(&add_bias<Kernels>));
  library.impl("sum_axis", TORCH_BOX(&sum_axis<Kernels>));
}

}  // namespace linear_layer
