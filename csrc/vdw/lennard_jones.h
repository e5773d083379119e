// Lennard-Jones, and the switch that takes it smoothly to zero.
#pragma once

#include "common/pair.h"

namespace torchff::TORCHFF_ISA {

// 4ε·((σ/r)¹² − (σ/r)⁶). Parameters: sigma, epsilon.
struct LennardJones {
  static constexpr int kParameters = 2;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const N ratio = p[0] * s.inverse_r, second = ratio * ratio, fourth = second * second;
    const N sixth = fourth * second, strength = N(4) * p[1];
    const N shape = sixth * sixth - sixth;
    dp[0] = strength * fourth * ratio * s.inverse_r * (N(12) * sixth - N(6));
    dp[1] = N(4) * shape;
    return {strength * shape, p[1] * s.inverse_r2 * sixth * (N(24) - N(48) * sixth)};
  }
};

// 1 − 10z³ + 15z⁴ − 6z⁵, as z goes from 0 at `start` to 1 at the cutoff.
template <class T>
struct Switch {
  T start = 0, inverse_width = 0;  // a width of infinity is no switch

  template <class N>
  TORCHFF_INLINE N operator()(const N& r, N& derivative) const {
    const N z = keep(r > N(start), (r - N(start)) * N(inverse_width));
    derivative = square(z - z * z) * N(-30 * inverse_width);
    return N(1) - z * z * z * (N(10) + z * (N(6) * z - N(15)));
  }
};

template <class T, class Formula>
struct Switched {
  static constexpr int kParameters = Formula::kParameters;

  Formula formula;
  Switch<T> fade;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const Radial<N> plain = formula(s, p, dp);
    if (fade.inverse_width == 0) return plain;
    N derivative;
    const N factor = fade(s.r, derivative);
    TORCHFF_UNROLL
    for (int k = 0; k < kParameters; ++k) dp[k] = dp[k] * factor;
    return {plain.energy * factor, plain.slope * factor + plain.energy * derivative * s.inverse_r};
  }
};

}  // namespace torchff::TORCHFF_ISA
