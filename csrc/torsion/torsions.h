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

// Σ cₙ·cosⁿ(ψ − π). Parameters: c0 to c5.
struct RyckaertBellemans {
  static constexpr int kParameters = 6;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& psi, const N* p, N* dp) const {
    N sine, cosine, energy = p[0], slope(0);
    sin_cos(psi, sine, cosine);
    dp[0] = N(1);
    TORCHFF_UNROLL
    for (int n = 1; n < kParameters; ++n) {
      dp[n] = dp[n - 1] * -cosine;
      energy += p[n] * dp[n];
      slope += N(Real<N>(n)) * p[n] * dp[n - 1];
    }
    return {energy, slope * sine};
  }
};

// ½·k·(ψ − psi0)²: the short way round if `wrap`, and else with ψ in (−π, π]. Parameters: psi0, k.
struct HarmonicOnCircle {
  static constexpr int kParameters = 2;

  bool wrap;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& psi, const N* p, N* dp) const {
    const N turn(2 * kPi);
    const N turns = wrap ? rint((psi - p[0]) / turn) : keep(psi <= N(-kPi), N(-1));
    return Harmonic()(psi - turn * turns, p, dp);
  }
};

using PeriodicTorsion = Bonded<Dihedral, Periodic>;
using RBTorsion = Bonded<Dihedral, RyckaertBellemans>;
using HarmonicTorsion = Bonded<Dihedral, HarmonicOnCircle>;

}  // namespace torchff::TORCHFF_ISA
