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

// Weights and their slopes at `f`. `coefficient(n)` gives that of fⁿ, for one point or for several.
template <int kOrder, class N, class Coefficient>
TORCHFF_INLINE N spline_weight(const N& f, const Coefficient& coefficient, N& slope) {
  slope = coefficient(kOrder - 1);
  N weight = slope * f + coefficient(kOrder - 2);
  TORCHFF_UNROLL
  for (int n = kOrder - 3; n >= 0; --n) {
    slope = slope * f + weight;
    weight = weight * f + coefficient(n);
  }
  return weight;
}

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

}  // namespace torchff::TORCHFF_ISA
