// Permanent multipoles in real space. Atom values: the packed moments. Row value: a scale.
#pragma once

#include "multipoles/damping.h"

namespace torchff::TORCHFF_ISA {

template <class T>
struct PermanentMultipoles {
  static constexpr int kAtomValues = kPackedMoments, kRowValues = 1;

  SmoothRadials<T> smooth;
  bool scaled;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>& r, const N* first, const N* second, const N* row,
                              Vec3<N>& d_r, N* d_first, N* d_second, N* d_row) const {
    const auto s = Separation<N>::from_squared(squared_norm(r));
    const N scale = scaled ? row[0] : N(1);
    const Radials<N> bare =
        bare_radials(scaled ? away_from_zero(s, scale) : s, N(smooth.potential.constant));
    const Radials<N> f = bare * scale - smooth(s);
    const auto pair = interaction_of(r, load_multipole(first), load_multipole(second));
    d_r = pair.for_vector(f), d_row[0] = pair.energy(bare);
    store_gradient(pair.for_first(f), d_first), store_gradient(pair.for_second(f), d_second);
    return pair.energy(f);
  }
};

}  // namespace torchff::TORCHFF_ISA
