// c12/r¹² − c6/r⁶ − c4/r⁴. Parameters: c12, c6, c4.
#pragma once

#include "common/pair.h"

namespace torchff::TORCHFF_ISA {

struct LennardJones1264 {
  static constexpr int kParameters = 3;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const N fourth = square(s.inverse_r2), sixth = fourth * s.inverse_r2;
    dp[0] = square(sixth), dp[1] = -sixth, dp[2] = -fourth;
    // In this order, a c12 of zero gives zero where r⁻¹² would overflow.
    const N repulsion = p[0] * sixth * sixth, dispersion = p[1] * sixth, induction = p[2] * fourth;
    return {repulsion - dispersion - induction,
            (N(6) * dispersion + N(4) * induction - N(12) * repulsion) * s.inverse_r2};
  }
};

}  // namespace torchff::TORCHFF_ISA
