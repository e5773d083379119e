// Halgren's ε·(1.07/(ρ + 0.07))⁷·(1.12/(ρ⁷ + 0.12) − 2), ρ = r/radius. Parameters: radius, epsilon.
#pragma once

#include "common/pair.h"

namespace torchff::TORCHFF_ISA {

struct Buffered147 {
  static constexpr int kParameters = 2;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    // A radius of zero gives zero. So does a huge ρ, whose seventh power must not overflow.
    const auto vanishes = abs(p[0]) * N(1e4) <= s.r;
    const N inverse_radius = select(vanishes, N(0), N(1) / p[0]), rho = s.r * inverse_radius;
    const N rho6 = square(rho * rho * rho);
    const N outer = N(1) / (rho + N(0.07)), inner = N(1) / (rho6 * rho + N(0.12));
    const N base = N(1.07) * outer,
            repulsion = select(vanishes, N(0), square(base * base * base) * base);
    const N attraction = N(1.12) * inner - N(2);
    const N by_rho =
        N(-7) * p[1] * repulsion * (attraction * outer + N(1.12) * inner * inner * rho6);
    dp[0] = -by_rho * rho * inverse_radius;
    dp[1] = repulsion * attraction;
    return {p[1] * dp[1], by_rho * inverse_radius * keep(s.r2 > N(0), s.inverse_r)};
  }
};

}  // namespace torchff::TORCHFF_ISA
