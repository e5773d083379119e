// CMM's families of short-range damping, each the part that decays, and what their users share.
#pragma once

#include "multipoles/damping.h"
#include "vdw/lennard_jones.h"

namespace torchff::TORCHFF_ISA {

// A Slater density and a point.
struct OneCentre {
  static constexpr DampingPolynomials kPolynomials{
      {1, 1. / 2},
      {1, 1, 1. / 2},
      {1, 1, 1. / 2, 1. / 6},
      {1, 1, 1. / 2, 1. / 6, 1. / 30},
      {1, 1, 1. / 2, 1. / 6, 4. / 105, 1. / 210},
      {1, 1, 1. / 2, 1. / 6, 5. / 126, 2. / 315, 1. / 1890}};
};

// Two Slater densities.
struct TwoCentre {
  static constexpr DampingPolynomials kPolynomials{
      {1, 11. / 16, 3. / 16, 1. / 48},
      {1, 1, 1. / 2, 7. / 48, 1. / 48},
      {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 144},
      {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720},
      {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040},
      {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040, 1. / 45360}};
};

// Two induced sites, which have no quadrupoles.
struct InducedPair {
  static constexpr DampingPolynomials kPolynomials{
      {1, 1. / 9, 1. / 11, 1. / 13, 1. / 15},
      {1, 1, 2. / 99, -9. / 143, -8. / 65, 1. / 15},
      {1, 1, 101. / 297, 2. / 297, 43. / 2145, -10. / 117, 1. / 45},
      {1, 1, 40. / 99, 7. / 99, 517. / 96525, 43. / 10725, -7. / 325, 1. / 225}};
};

// A family's functions at u = b·r. Far out, the polynomials would overflow beside a zero.
template <class Family, class N>
TORCHFF_INLINE Decaying<N> decaying_at(const Radials<N>& bare, const N& u) {
  const N bounded = select(u > N(1000), N(1000), u);
  return decaying<Family>(bare, bounded, exp(-bounded));
}

template <class N>
TORCHFF_INLINE auto load_charge_and_dipole(const N& charge, const N* dipole) {
  return moments_of(charge, Vec3<N>::load(dipole), Nothing());
}

template <class Gradient, class N>
TORCHFF_INLINE void store_charge_and_dipole(const Gradient& gradient, N* d) {
  d[0] = gradient.charge, gradient.dipole.store(d + 1);
}

}  // namespace torchff::TORCHFF_ISA
