// Torsion terms.
#pragma once

#include "common/springs.h"

namespace torchff::TORCHFF_ISA {

// fc·(1 + cos(per·ψ − phase)). Parameters: fc, per, phase.
struct Periodic {
  static constexpr int kParameters = 3;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& psi, const N* p, N* dp) const {
    N sine, cosine;
    sin_cos(p[1] * psi - p[2], sine, cosine);
    dp[0] = N(1) + cosine;
    dp[2] = p[0] * sine;
    dp[1] = -dp[2] * psi;
    return {p[0] * dp[0], -dp[2] * p[1]};
  }
};

// ½·k·(ψ − psi0)², the short way round. Parameters: psi0, k.
struct HarmonicOnCircle {
  static constexpr int kParameters = 2;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& psi, const N* p, N* dp) const {
    const N turn(2 * kPi);
    return Harmonic()(psi - turn * rint((psi - p[0]) / turn), p, dp);
  }
};

using PeriodicTorsion = Bonded<Dihedral, Periodic>;
using HarmonicTorsion = Bonded<Dihedral, HarmonicOnCircle>;

}  // namespace torchff::TORCHFF_ISA
