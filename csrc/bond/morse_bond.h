// d·(1 − exp(−β·(r − b0)))², with β = √(k / 2d). Parameters: b0, k, d.
#pragma once

#include "common/bonded.h"

namespace torchff::TORCHFF_ISA {

struct Morse {
  static constexpr int kParameters = 3;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& r, const N* p, N* dp) const {
    const N delta = r - p[0], depth = p[2];
    const N beta = sqrt(p[1] / (N(2) * depth)), u = beta * delta;
    const N decay = exp(-u);
    // (1 − e^(−u)) / u, by its series where the difference would cancel.
    const N series = N(1) - u / N(2) * (N(1) - u / N(3) * (N(1) - u / N(4) * (N(1) - u / N(5))));
    const N ratio = select(abs(u) < N(kIsSingle<N> ? 0.1 : 0.002), series, (N(1) - decay) / u);
    const N rise = ratio * u;
    const N derivative = N(2) * depth * beta * rise * decay;
    dp[0] = -derivative;
    dp[1] = N(0.5) * delta * delta * decay * ratio;
    dp[2] = rise * (rise - u * decay);
    return {depth * rise * rise, derivative};
  }
};

using MorseBond = Bonded<Length, Morse>;

}  // namespace torchff::TORCHFF_ISA
