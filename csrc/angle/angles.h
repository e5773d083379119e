// Angle terms. The vertex is the middle atom. Parameters: theta0, k.
#pragma once

#include "common/springs.h"

namespace torchff::TORCHFF_ISA {

using HarmonicAngle = Bonded<Angle, Harmonic>;

template <class T>
using AmoebaAngle = Bonded<Angle, Anharmonic<T, 4>>;

// ½·k·(cos θ − cos theta0)².
struct HarmonicInCosine {
  static constexpr int kParameters = 2;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& cosine, const N* p, N* dp) const {
    N sine, spring[2] = {p[0], p[1]};
    sin_cos(p[0], sine, spring[0]);
    const Response<N> response = Harmonic()(cosine, spring, dp);
    dp[0] = -dp[0] * sine;
    return response;
  }
};

using CosineAngle = Bonded<AngleCosine, HarmonicInCosine>;

}  // namespace torchff::TORCHFF_ISA
