// Terms that couple the bonds or angles along a row to the coordinate of the whole row.
#pragma once

#include "torsion/torsions.h"

namespace torchff::TORCHFF_ISA {

// A term whose first parameter is Σ kᵢ·(xᵢ − x0ᵢ), over each `Part` of its row.
// Parameters: each k, each x0, then the term's others.
template <class Part, class Term>
struct Coupled {
  static constexpr int kAtoms = Term::kAtoms, kCoupled = kAtoms - Part::kAtoms + 1;
  static constexpr int kParameters = 2 * kCoupled + Term::kParameters - 1;
  static constexpr bool kAllowsPadding = false;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp) const {
    constexpr int kLinks = Part::kAtoms - 1, kOthers = 2 * kCoupled - 1;
    Vec3<N> d_parts[kCoupled][kLinks];
    N deviations[kCoupled], own[Term::kParameters] = {N(0)}, d_own[Term::kParameters];
    TORCHFF_UNROLL
    for (int i = 0; i < kCoupled; ++i) {
      deviations[i] = Part::measure(links + i, d_parts[i]) - p[kCoupled + i];
      own[0] += p[i] * deviations[i];
    }
    TORCHFF_UNROLL
    for (int k = 1; k < Term::kParameters; ++k) own[k] = p[kOthers + k];
    const N energy = Term()(links, own, d_links, d_own);
    TORCHFF_UNROLL
    for (int k = 1; k < Term::kParameters; ++k) dp[kOthers + k] = d_own[k];
    TORCHFF_UNROLL
    for (int i = 0; i < kCoupled; ++i) {
      const N slope = d_own[0] * p[i];
      dp[i] = d_own[0] * deviations[i], dp[kCoupled + i] = -slope;
      TORCHFF_UNROLL
      for (int link = 0; link < kLinks; ++link) d_links[i + link] += d_parts[i][link] * slope;
    }
    return energy;
  }
};

// k·(x − x0). Parameters: k, x0.
struct Linear {
  static constexpr int kParameters = 2;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& x, const N* p, N* dp) const {
    dp[0] = x - p[1], dp[1] = -p[0];
    return {p[0] * dp[0], p[0]};
  }
};

using StretchBend = Coupled<Length, Bonded<Angle, Linear>>;
using StretchTorsion = Coupled<Length, PeriodicTorsion>;
using AngleTorsion = Coupled<Angle, PeriodicTorsion>;

}  // namespace torchff::TORCHFF_ISA
