// Induced dipoles in real space, with permanent moments and with each other, under Thole's damping.
//
// Of AMOEBA's two sets, each meets the other, and the permanent moments under the other's scale.
// The energy is the mean over the sets. Row values: a scale for each.
#pragma once

#include "common/paired_inputs.h"
#include "multipoles/damping.h"

namespace torchff::TORCHFF_ISA {

// In y = thole·r³/√(volume·volume).
struct Thole {
  static constexpr DampingPolynomials kPolynomials{
      {}, {1}, {1, 1}, {1, 1, 3.0 / 5}, {1, 1, 18.0 / 35, 9.0 / 35}};
};

// The atom values. Those that the solver's iterations need come first, and fill few quads.
enum InducedValues { kVolume, kThole, kInduced, kPermanent = kInduced + 6 };

template <class N>
struct TholeDamping {
  N volumes, share, reach, y;  // `share` is the first atom's, of the factor
  Decaying<N> lost;
  decltype(N() < N()) undamped;

  TORCHFF_INLINE TholeDamping(const Separation<N>& s, const Radials<N>& bare, const N* first,
                              const N* second) {
    volumes = first[kVolume] * second[kVolume];
    // The lesser factor counts. Equal ones share the derivative, as in torch.minimum.
    share =
        select(first[kThole] < second[kThole], N(1), keep(first[kThole] <= second[kThole], N(0.5)));
    reach = s.r2 * s.r * inverse_sqrt(volumes);
    y = reach * (share * first[kThole] + (N(1) - share) * second[kThole]);
    // With tiny volumes, a polynomial would overflow where the exponential is zero.
    undamped = N(80) < select(abs(volumes) <= N(Real<N>(2e-38)), N(100), y);
    reach = if_damped(reach), y = if_damped(y);
    lost = decaying<Thole>(bare, y, if_damped(exp(-y)));
  }

  TORCHFF_INLINE N if_damped(const N& x) const { return select(undamped, N(0), x); }
};

// With kFieldsOnly, the derivatives are zero but for the induced dipoles.
template <class T, bool kFieldsOnly>
struct InducedDipoles {
  static constexpr int kAtomValues = kPermanent + kPackedMoments, kRowValues = 2;
  static constexpr int kWrittenValues = kFieldsOnly ? kPermanent : kAtomValues;

  SmoothRadials<T> smooth;  // its constant is divided among the sets
  int sets;
  bool scaled, with_permanent, mutual;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>& r, const N* first, const N* second, const N* row,
                              Vec3<N>& d_r, N* d_first, N* d_second, N* d_row) const {
    auto s = Separation<N>::from_squared(squared_norm(r));
    const Radials<N> in_reciprocal = smooth(s);
    if (scaled) s = away_from_zero(s, abs(row[0]) + abs(row[1]));
    const Radials<N> bare = bare_radials(s, N(smooth.potential.constant));
    const TholeDamping<N> damping(s, bare, first, second);
    const Decaying<N>& lost = damping.lost;
    const Radials<N> whole = bare - lost.values;

    N energy(0), d_y(0);
    Vec3<N> gradient{};
    Multipole<N> d_permanent[2]{};
    TORCHFF_UNROLL
    for (int k = 0; k < 3; ++k) d_first[kInduced + 3 + k] = d_second[kInduced + 3 + k] = N(0);
    d_row[0] = d_row[1] = N(0);
    TORCHFF_UNROLL_ON_GPU
    for (int set = 0; set < 2; ++set) {
      if (set == sets) break;
      const int other = set == 0 && sets == 2;
      const auto dipole = [&](const N* values, bool later) TORCHFF_LAMBDA {
        return later ? load_dipole(values + kInduced + 3) : load_dipole(values + kInduced);
      };
      const auto a = dipole(first, set), b = dipole(second, set);
      Vec3<N> d_a{}, d_b{};
      if (mutual) {
        const Radials<N> f = whole - in_reciprocal;
        const auto pair = interaction_of(r, a, dipole(second, other));
        energy += pair.energy(f), gradient += pair.for_vector(f);
        d_y = d_y - pair.energy(lost.slopes);
        d_a = pair.for_first(f).dipole;
        d_b = interaction_of(r, dipole(first, other), b).for_second(f).dipole;
      }
      if (with_permanent) {
        const N scale = !scaled ? N(1) : other ? row[1] : row[0];
        const Radials<N> f = whole * scale - in_reciprocal;
        const auto one = interaction_of(r, a, load_multipole(second + kPermanent));
        const auto two = interaction_of(r, load_multipole(first + kPermanent), b);
        energy += one.energy(f) + two.energy(f), gradient += one.for_vector(f) + two.for_vector(f);
        d_y = d_y - scale * (one.energy(lost.slopes) + two.energy(lost.slopes));
        d_a += one.for_first(f).dipole, d_b += two.for_second(f).dipole;
        d_permanent[0] += two.for_first(f), d_permanent[1] += one.for_second(f);
        if constexpr (!kFieldsOnly) {
          const N d_scale = one.energy(whole) + two.energy(whole);
          if (other) d_row[1] = d_scale;
          if (!other) d_row[0] = d_scale;
        }
      }
      d_a.store(d_first + kInduced + 3 * set), d_b.store(d_second + kInduced + 3 * set);
    }

    if constexpr (kFieldsOnly) {
      d_r = {};
      d_first[kVolume] = d_second[kVolume] = d_first[kThole] = d_second[kThole] = N(0);
    } else {
      d_r = gradient;
      store_gradient(d_permanent[0], d_first + kPermanent);
      store_gradient(d_permanent[1], d_second + kPermanent);
      const N d_volumes = damping.if_damped(d_y * damping.y * N(-0.5) / damping.volumes);
      const N d_thole = d_y * damping.reach;
      d_first[kVolume] = d_volumes * second[kVolume];
      d_second[kVolume] = d_volumes * first[kVolume];
      d_first[kThole] = d_thole * damping.share;
      d_second[kThole] = d_thole * (N(1) - damping.share);
    }
    return energy;
  }
};

}  // namespace torchff::TORCHFF_ISA
