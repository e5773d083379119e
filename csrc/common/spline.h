// Cardinal B-splines, as one polynomial for each of the mesh points that an atom touches.
#pragma once

#include "common/number.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int kLeastOrder = 4, kMostOrder = 8;

// The weight of point j, for an atom a fraction f into its cell, is Σ fⁿ·coefficients[n][j].
template <class T>
struct alignas(32) Spline {
  T coefficients[kMostOrder][kMostOrder]{};

  TORCHFF_SHARED constexpr explicit Spline(int order) {
    double weights[kMostOrder][kMostOrder + 1]{};  // by power, then by point plus one
    weights[0][1] = 1;
    for (int k = 2; k <= order; ++k) {
      // w[j] becomes ((f + k − 1 − j)·w[j − 1] + (j + 1 − f)·w[j]) / (k − 1).
      for (int j = k - 1; j >= 0; --j) {
        for (int n = k - 1; n >= 0; --n) {
          const double by_f = n ? weights[n - 1][j] - weights[n - 1][j + 1] : 0;
          weights[n][j + 1] =
              (by_f + (k - 1 - j) * weights[n][j] + (j + 1) * weights[n][j + 1]) / (k - 1);
        }
      }
    }
    for (int n = 0; n < order; ++n) {
      for (int j = 0; j < order; ++j) coefficients[n][j] = T(weights[n][j + 1]);
    }
  }
};

// By order, from the least. For the host only.
template <class T>
inline constexpr Spline<T> kSplines[] = {Spline<T>(4), Spline<T>(5), Spline<T>(6), Spline<T>(7),
                                         Spline<T>(8)};

// For code that serves every order, in place of the one order that it would be compiled for.
inline constexpr int kAnyOrder = 0;

template <int kOrder>
inline constexpr int kMostPoints = kOrder == kAnyOrder ? kMostOrder : kOrder;

template <int kOrder>
TORCHFF_INLINE int point_count(int order) {
  return kOrder == kAnyOrder ? order : kOrder;
}

// Calls `body(point)` for each. A GPU always unrolls, to keep the arrays that it indexes in
// registers.
template <int kOrder, class Body>
TORCHFF_INLINE void each_point(int order, const Body& body) {
#ifndef __CUDACC__
  if constexpr (kOrder == kAnyOrder) {
    for (int point = 0; point < order; ++point) body(point);
    return;
  }
#endif
  TORCHFF_UNROLL
  for (int point = 0; point < kMostPoints<kOrder>; ++point) {
    if (point < point_count<kOrder>(order)) body(point);
  }
}

// A weight and its derivatives.
template <class N, int kDepth>
struct SplineWeight {
  N derivatives[kDepth + 1];

  // At `f`. `coefficient(n)` gives that of fⁿ, for one point or for several.
  template <int kOrder, class Coefficient>
  static TORCHFF_INLINE SplineWeight at(const N& f, int order, const Coefficient& coefficient) {
    static_assert(kDepth < kLeastOrder);
    const int degree = point_count<kOrder>(order) - 1;
    SplineWeight weight;
    N* const taylor = weight.derivatives;
    TORCHFF_UNROLL
    for (int k = 0; k <= kDepth; ++k) taylor[k] = coefficient(degree);
    each_point<kOrder>(order, [&](int step) TORCHFF_LAMBDA {
      TORCHFF_UNROLL
      for (int k = kDepth; k > 0; --k) {
        if (k < step) taylor[k] = taylor[k] * f + taylor[k - 1];
      }
      if (step > 0) taylor[0] = taylor[0] * f + coefficient(degree - step);
    });
    TORCHFF_UNROLL
    for (int k = 2, factorial = 2; k <= kDepth; factorial *= ++k)
      taylor[k] = taylor[k] * N(Real<N>(factorial));
    return weight;
  }
};

// One over the spline's squared Fourier transform, for a wave along an axis of `size` points.
TORCHFF_INLINE double inverse_squared_modulus(const Spline<double>& spline, int order, int64_t wave,
                                              int64_t size) {
  const auto modulus = [&](int64_t at) {
    // At f = 0 the weights are symmetric about point order/2 − 1, and the last is zero.
    double transform = 0;
    for (int j = 0; j + 1 < order; ++j) {
      transform += spline.coefficients[0][j] * cos(2 * kPi * at * (j + 1 - order / 2.0) / size);
    }
    return square(transform);
  };
  const double own = modulus(wave);
  // Odd orders vanish at the Nyquist frequency. As in OpenMM, the neighbors' mean stands in.
  return own < 1e-7 ? 2 / (modulus(wave - 1) + modulus(wave + 1)) : 1 / own;
}

// AMOEBA's programs multiply that by this, which makes the splines a least-squares fit to the wave.
// They count 50 aliases each way. On an odd mesh, they take the highest wave for its first alias.
TORCHFF_INLINE double least_squares_factor(int order, int64_t wave, int64_t size) {
  constexpr int kAliases = 50;
  if (wave == 0) return 1;
  const double own = double(wave < size / 2 ? wave : wave - size) / size;
  double sum = 0, squares = 0;
  for (int alias = -kAliases; alias <= kAliases; ++alias) {
    const double ratio = own / (own + alias);
    double amplitude = ratio;
    for (int n = 1; n < order; ++n) amplitude *= ratio;
    sum += amplitude, squares += square(amplitude);
  }
  return square(sum / squares);
}

}  // namespace torchff::TORCHFF_ISA
