// The real-space parts of the Ewald sum. Parameter: the product of the charges.
#pragma once

#include "common/pair.h"

namespace torchff::TORCHFF_ISA {

// constant·erf(αr)/r, which is smooth in r², as a polynomial: no exponential and no division. The
// slope is the exact derivative of the value, and is summed apart so that it can be had alone.
template <class T>
struct SmoothPotential {
  static constexpr int kMostTerms = kIsSingle<T> ? 24 : 48;
  // What the usual splitting needs in float32. That many terms run without a loop.
  static constexpr int kLeastDegree = 10;

  T constant;
  T scale;  // the variable is r²·scale − 1, from −1 to 1
  // Beyond the fitted range erf is 1 to rounding. Only if the cutoff lies there is that tested.
  bool saturates;
  int degree;
  T coefficients[kMostTerms], slopes[kMostTerms];

  bool is_usual() const { return degree == kLeastDegree && !saturates; }

  // With kUsual, for a fit that `is_usual`, it has no branches.
  template <bool kUsual, class N>
  TORCHFF_INLINE Radial<N> at(const Separation<N>& s) const {
    const N t = s.r2 * N(scale) - N(1);
    const int top = kUsual ? kLeastDegree : degree;
    N slope(slopes[top - 1]), value = N(coefficients[top]) * t + N(coefficients[top - 1]);
    const auto add_term = [&](int n) TORCHFF_LAMBDA {
      slope = slope * t + N(slopes[n]);
      value = value * t + N(coefficients[n]);
    };
    TORCHFF_KEEP_LOOP
    for (int n = top - 2; n > kLeastDegree - 2; --n) add_term(n);
    TORCHFF_UNROLL
    for (int n = kLeastDegree - 2; n >= 0; --n) add_term(n);
    if (kUsual || !saturates) return {value, slope};
    const auto beyond = t > N(1);
    const N bare = N(constant) * s.inverse_r;
    return {select(beyond, bare, value), select(beyond, -bare * s.inverse_r2, slope)};
  }
};

// qq·constant·erfc(αr)/r.
template <class T, bool kUsual = false>
struct EwaldDirect {
  static constexpr int kParameters = 1;

  SmoothPotential<T> smooth;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const Radial<N> mesh = smooth.template at<kUsual>(s);
    const N bare = N(smooth.constant) * s.inverse_r;
    dp[0] = bare - mesh.energy;
    return {p[0] * dp[0], p[0] * (-bare * s.inverse_r2 - mesh.slope)};
  }
};

// −qq·constant·erf(αr)/r: what the mesh counts for a pair that should not interact.
template <class T>
struct EwaldExclusion {
  static constexpr int kParameters = 1;

  SmoothPotential<T> smooth;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const Radial<N> mesh = smooth.template at<false>(s);
    dp[0] = -mesh.energy;
    return {p[0] * dp[0], -p[0] * mesh.slope};
  }
};

}  // namespace torchff::TORCHFF_ISA
