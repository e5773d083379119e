// Angle terms. The vertex is the middle atom. Parameters: theta0, k.
#pragma once

#include "common/springs.h"

namespace torchff::TORCHFF_ISA {

// A formula of θ − theta0. The Hessian of a nearly straight angle rests on a difference that θ
// itself would round away, so both are measured from the straight line.
template <class Formula>
struct Bending {
  static constexpr int kAtoms = 3, kParameters = 2;
  static constexpr bool kAllowsPadding = false;

  Formula formula;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp) const {
    N origin;
    const N bend = Angle::bend(links, d_links, origin), spring[] = {p[0] - origin, p[1]};
    return chain_links<kAtoms>(formula(bend, spring, dp), d_links);
  }
};

using HarmonicAngle = Bending<Harmonic>;

template <class T>
using AmoebaAngle = Bending<Anharmonic<T, 4>>;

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
