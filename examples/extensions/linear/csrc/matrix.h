// A view of a matrix, and the sums that the CPU and the GPU do alike.
#pragma once

#include <cstdint>

#if defined(__CUDACC__)
#define ANY_DEVICE __host__ __device__
#else
#define ANY_DEVICE
#endif

namespace linear_layer {

// Row-major, with no gaps. A vector is one row.
template <class T>
struct Matrix {
  T* values;
  int64_t rows, columns;

  ANY_DEVICE T& operator()(int64_t i, int64_t j) const { return values[i * columns + j]; }
};

template <class T>
ANY_DEVICE T row_times_column(Matrix<T> a, Matrix<T> b, int64_t i, int64_t j) {
  T sum = 0;
  for (int64_t k = 0; k < a.columns; ++k) sum += a(i, k) * b(k, j);
  return sum;
}

// Of one column for axis 0, and one row for axis 1. In double, or a long batch would lose digits.
template <class T>
ANY_DEVICE T sum_along(Matrix<T> a, int64_t axis, int64_t line) {
  const int64_t length = axis == 0 ? a.rows : a.columns;
  double sum = 0;
  for (int64_t n = 0; n < length; ++n) sum += axis == 0 ? a(n, line) : a(line, n);
  return T(sum);
}

}  // namespace linear_layer
