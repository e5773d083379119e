// Point charges: bare, shifted, or in a reaction field. Parameter: the product of the charges.
#pragma once

#include "common/pair.h"

namespace torchff::TORCHFF_ISA {

// qq·(constant/r + curvature·r² − offset).
template <class T>
struct Coulomb {
  static constexpr int kParameters = 1;

  T constant, curvature = 0, offset = 0;

  // Zero at the cutoff. A dielectric of 1 gives the plain shift.
  static Coulomb reaction_field(double constant, double cutoff, double dielectric) {
    const double share = (1 - 1 / dielectric) / (2 + 1 / dielectric);
    return {T(constant), T(constant * share / (cutoff * cutoff * cutoff)),
            T(constant * (1 + share) / cutoff)};
  }
  static Coulomb plain(double constant, double cutoff, bool shifted) {
    return shifted ? reaction_field(constant, cutoff, 1) : Coulomb{T(constant)};
  }

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const N bare = N(constant) * s.inverse_r;
    dp[0] = bare + (N(curvature) * s.r2 - N(offset));
    return {p[0] * dp[0], p[0] * (N(2 * curvature) - bare * s.inverse_r2)};
  }
};

}  // namespace torchff::TORCHFF_ISA
