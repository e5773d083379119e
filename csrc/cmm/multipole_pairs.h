// CMM's interactions of moments, for the paired driver. U is the energy of the interaction tensor,
// and S the switch.
#pragma once

#include "cmm/families.h"
#include "common/paired_inputs.h"

namespace torchff::TORCHFF_ISA {

// S·U of two-centre damping, with the row's b. An atom has one set of moments, or two. Then each
// set meets the other atom's other set.
template <class T>
struct Overlap {
  static constexpr int kAtomValues = 2 * kPackedMoments, kRowValues = 1;

  Switch<T> fade;
  int sets;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>& r, const N* first, const N* second, const N* row,
                              Vec3<N>& d_r, N* d_first, N* d_second, N* d_row) const {
    const auto s = Separation<N>::from_squared(squared_norm(r));
    const Decaying<N> damped = decaying_at<TwoCentre>(bare_radials(s, N(1)), row[0] * s.r);
    N slope;
    const N factor = fade(s.r, slope);
    const Radials<N> f = damped.values * factor;

    N energy(0), d_u(0);
    d_r = {N(0), N(0), N(0)};
    for (int k = kPackedMoments; k < kAtomValues; ++k) d_first[k] = d_second[k] = N(0);
    TORCHFF_UNROLL_ON_GPU
    for (int set = 0; set < sets; ++set) {
      const int own = set * kPackedMoments, other = (sets - 1 - set) * kPackedMoments;
      const auto pair =
          interaction_of(r, load_multipole(first + own), load_multipole(second + other));
      energy += pair.energy(damped.values), d_u += pair.energy(damped.slopes);
      d_r += pair.for_vector(f);
      store_gradient(pair.for_first(f), d_first + own);
      store_gradient(pair.for_second(f), d_second + other);
    }
    d_r += r * (energy * slope * s.inverse_r);
    d_row[0] = d_u * factor * s.r;
    return energy * factor;
  }
};

// U of one-centre damping, between each atom's shell, with that atom's b, and a point on the other
// atom. The point is the core charge times S, plus a probe that is not switched.
template <class T>
struct Penetration {
  static constexpr int kShell = 0, kProbe = 10, kCore = 14, kExponent = 15;
  static constexpr int kAtomValues = 16, kRowValues = 0;

  Switch<T> fade;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>& r, const N* first, const N* second, const N*,
                              Vec3<N>& d_r, N* d_first, N* d_second, N*) const {
    const auto s = Separation<N>::from_squared(squared_norm(r));
    const Radials<N> bare = bare_radials(s, N(1));
    N slope;
    const N factor = fade(s.r, slope);

    N energy(0);
    d_r = {N(0), N(0), N(0)};
    TORCHFF_UNROLL_ON_GPU
    for (int end = 0; end < 2; ++end) {
      const N *own = end ? second : first, *other = end ? first : second;
      N *d_own = end ? d_second : d_first, *d_other = end ? d_first : d_second;
      const N sign(T(1 - 2 * end));
      const auto [f, slopes] = decaying_at<OneCentre>(bare, own[kExponent] * s.r);
      const auto point =
          load_charge_and_dipole(other[kProbe] + factor * other[kCore], other + kProbe + 1);
      const auto pair = interaction_of(r * sign, load_multipole(own + kShell), point);
      const auto felt = pair.for_second(f);
      energy += pair.energy(f);
      d_r += pair.for_vector(f) * sign + r * (felt.charge * other[kCore] * slope * s.inverse_r);
      store_gradient(pair.for_first(f), d_own + kShell);
      store_charge_and_dipole(felt, d_other + kProbe);
      d_own[kExponent] = pair.energy(slopes) * s.r, d_other[kCore] = felt.charge * factor;
    }
    return energy;
  }
};

// U of induced charges and dipoles: Ewald's real space, less the damping, with the row's b.
template <class T>
struct InducedMoments {
  static constexpr int kAtomValues = 4, kRowValues = 1;

  SmoothRadials<T> smooth;
  T damping_cutoff2;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>& r, const N* first, const N* second, const N* row,
                              Vec3<N>& d_r, N* d_first, N* d_second, N* d_row) const {
    const auto s = Separation<N>::from_squared(squared_norm(r));
    const Radials<N> bare = bare_radials(s, N(1));
    const N damps = keep(s.r2 <= N(damping_cutoff2), N(1));
    const Decaying<N> damped = decaying_at<InducedPair>(bare * damps, row[0] * s.r);
    const Radials<N> f = bare - smooth(s) - damped.values;
    const auto pair = interaction_of(r, load_charge_and_dipole(first[0], first + 1),
                                     load_charge_and_dipole(second[0], second + 1));
    d_r = pair.for_vector(f);
    store_charge_and_dipole(pair.for_first(f), d_first);
    store_charge_and_dipole(pair.for_second(f), d_second);
    d_row[0] = -pair.energy(damped.slopes) * s.r;
    return pair.energy(f);
  }
};

}  // namespace torchff::TORCHFF_ISA
