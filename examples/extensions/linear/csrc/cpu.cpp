// The schemas, and the CPU's kernels. Each thread of torch's pool writes its own part of a result.
#include <algorithm>

#include "operators.h"

namespace linear_layer {
namespace {

constexpr int64_t kTile = 64;            // a tile of doubles is 32 kB, which fits the nearest cache
constexpr int64_t kLeastWork = 1 << 15;  // less is not worth a thread

// Calls `body(begin, end)` on parts of `count` items, each of which takes about `work` operations.
template <class Body>
void in_parallel(int64_t count, int64_t work, const Body& body) {
  torch::stable::parallel_for(0, count, 1 + kLeastWork / (1 + work), body);
}

struct CpuKernels {
  explicit CpuKernels(const Tensor&) {}

  // The inner loop runs down a column of b, so each step touches another cache line.
  template <class T>
  void naive_matmul(Matrix<T> a, Matrix<T> b, Matrix<T> out) const {
    in_parallel(out.rows, b.rows * b.columns, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        for (int64_t j = 0; j < out.columns; ++j) out(i, j) = row_times_column(a, b, i, j);
      }
    });
  }

  // A tile of b stays in the cache for all rows. The inner loop runs along it, and so vectorises.
  template <class T>
  void tiled_matmul(Matrix<T> a, Matrix<T> b, Matrix<T> out) const {
    in_parallel(out.rows, b.rows * b.columns, [=](int64_t begin, int64_t end) {
      std::fill_n(&out(begin, 0), (end - begin) * out.columns, T(0));
      for (int64_t top = 0; top < b.rows; top += kTile) {
        for (int64_t left = 0; left < b.columns; left += kTile) {
          const int64_t bottom = std::min(top + kTile, b.rows);
          const int64_t right = std::min(left + kTile, b.columns);
          for (int64_t i = begin; i < end; ++i) {
            for (int64_t k = top; k < bottom; ++k) {
              const T factor = a(i, k);
              for (int64_t j = left; j < right; ++j) out(i, j) += factor * b(k, j);
            }
          }
        }
      }
    });
  }

  // In strips, so that a cache line of a serves several rows of the result.
  template <class T>
  void transpose(Matrix<T> a, Matrix<T> out) const {
    in_parallel(out.rows, out.columns, [=](int64_t begin, int64_t end) {
      for (int64_t left = 0; left < out.columns; left += kTile) {
        const int64_t right = std::min(left + kTile, out.columns);
        for (int64_t i = begin; i < end; ++i) {
          for (int64_t j = left; j < right; ++j) out(i, j) = a(j, i);
        }
      }
    });
  }

  template <class T>
  void add_bias(Matrix<T> a, Matrix<T> bias, Matrix<T> out) const {
    in_parallel(out.rows, out.columns, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        for (int64_t j = 0; j < out.columns; ++j) out(i, j) = a(i, j) + bias(0, j);
      }
    });
  }

  template <class T>
  void sum_axis(Matrix<T> a, int64_t axis, Matrix<T> out) const {
    in_parallel(out.columns, axis == 0 ? a.rows : a.columns, [=](int64_t begin, int64_t end) {
      for (int64_t line = begin; line < end; ++line) out(0, line) = sum_along(a, axis, line);
    });
  }
};

}  // namespace

STABLE_TORCH_LIBRARY(linear_layer, library) { define(library); }
STABLE_TORCH_LIBRARY_IMPL(linear_layer, CPU, library) { implement<CpuKernels>(library); }

}  // namespace linear_layer
