// −c6·f₆(b·r)/r⁶, with f₆(u) = 1 − exp(−u)·Σ uᵏ/k! over k = 0…6. Parameters: c6, b.
#pragma once

#include "common/pair.h"

namespace torchff::TORCHFF_ISA {

struct TangToennies {
  static constexpr int kParameters = 2;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const N u = p[1] * s.r, decay = exp(-u);
    const N growth = square(p[1] * p[1] * p[1]) * decay * N(1.0 / 720);  // f₆′(u) / r⁶
    // Far out, the series overflows where the exponential is already zero.
    N damped = (N(1) - select(decay <= N(0), N(0), decay * series(u, 0, 6))) * s.inverse_r2 *
               square(s.inverse_r2);
    // Near zero that difference cancels, so there the rest of the exponential's series is summed.
    const auto small = u * u < N(16);
    if (any(small)) {
      damped =
          select(small, growth * u * N(1.0 / 7) * series(u, 7, kIsSingle<N> ? 22 : 32), damped);
    }
    dp[0] = -damped;
    dp[1] = -p[0] * growth * s.r;
    const N inverse_r = keep(s.r2 > N(0), s.inverse_r);
    return {p[0] * dp[0], p[0] * (N(6) * damped * inverse_r - growth * p[1]) * inverse_r};
  }

 private:
  // Terms `first` to `last` of exp(u), over term `first`.
  template <class N>
  static TORCHFF_INLINE N series(const N& u, int first, int last) {
    N total(1);
    for (int k = last; k > first; --k) total = N(1) + total * u * N(Real<N>(1) / k);
    return total;
  }
};

}  // namespace torchff::TORCHFF_ISA
