// The polarization of the solvent by a pair of charges, in the form of Still and others.
#pragma once

#include "common/pair.h"

namespace torchff::TORCHFF_ISA {

// −qq·(solute − solvent·exp(−κf))·(1/f − shift), with f² = r² + BB·exp(−r²/4BB). Parameters: the
// product of the charges, and that of the Born radii.
template <class T>
struct Still {
  static constexpr int kParameters = 2;

  T solute, solvent;  // the Coulomb constant over each dielectric
  T kappa, shift;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    // Where it no longer counts, the exponential would lead to subnormal numbers, which are slow.
    const N z = N(0.25) * s.r2 / p[1], fade = keep(z < N(kIsSingle<T> ? 25 : 50), exp(-z));
    const N f2 = s.r2 + p[1] * fade, inverse_f = inverse_sqrt(f2), reach = inverse_f - N(shift);
    N screened(solvent);
    if (kappa != 0) screened = screened * exp(N(-kappa) * f2 * inverse_f);
    const N strength = screened - N(solute);
    dp[0] = strength * reach;
    // (dE/df) / f
    const N slope =
        -p[0] * inverse_f * (N(kappa) * screened * reach + strength * inverse_f * inverse_f);
    dp[1] = slope * N(0.5) * fade * (N(1) + z);
    return {p[0] * dp[0], slope * (N(1) - N(0.25) * fade)};
  }
};

}  // namespace torchff::TORCHFF_ISA
