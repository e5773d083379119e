// A·(1 + u + u²/3)·exp(−u), with u = B·r. Parameters: A, B.
#pragma once

#include "common/pair.h"

namespace torchff::TORCHFF_ISA {

struct Slater {
  static constexpr int kParameters = 2;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const N u = p[1] * s.r, decay = exp(-u), third(1.0 / 3);
    const N falloff = -third * p[0] * p[1] * (N(1) + u) * decay;
    dp[0] = (N(1) + u + third * u * u) * decay;
    dp[1] = falloff * s.r2;
    return {p[0] * dp[0], falloff * p[1]};
  }
};

}  // namespace torchff::TORCHFF_ISA
