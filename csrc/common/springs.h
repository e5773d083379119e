// Formulas that bonds, angles and torsions share.
#pragma once

#include "common/bonded.h"

namespace torchff::TORCHFF_ISA {

// ½·k·(x − x0)². Parameters: x0, k.
struct Harmonic {
  static constexpr int kParameters = 2;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& x, const N* p, N* dp) const {
    const N delta = x - p[0], derivative = p[1] * delta;
    dp[0] = -derivative;
    dp[1] = N(0.5) * delta * delta;
    return {p[1] * dp[1], derivative};
  }
};

// k·Δ²·(1 + c₀·Δ + c₁·Δ² + …), with Δ = x − x0. Parameters: x0, k.
template <class T, int kCoefficients>
struct Anharmonic {
  static constexpr int kParameters = 2;

  T coefficients[kCoefficients];

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& x, const N* p, N* dp) const {
    const N delta = x - p[0];
    N series(0), slope(0);
    TORCHFF_UNROLL
    for (int n = kCoefficients - 1; n >= 0; --n) {
      series = (series + N(coefficients[n])) * delta;
      slope = (slope + N(T(n + 3) * coefficients[n])) * delta;
    }
    const N derivative = p[1] * delta * (N(2) + slope);
    dp[0] = -derivative;
    dp[1] = delta * delta * (N(1) + series);
    return {p[1] * dp[1], derivative};
  }
};

// w·x. Its gradient for w measures the coordinate; its other gradients are that measure's backward.
struct Weighted {
  static constexpr int kParameters = 1;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& x, const N* p, N* dp) const {
    dp[0] = x;
    return {p[0] * x, p[0]};
  }
};

}  // namespace torchff::TORCHFF_ISA
