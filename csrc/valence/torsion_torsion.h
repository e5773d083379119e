// Torsion-torsion: bicubic patches over two adjacent dihedrals, from a grid of energies and slopes.
#pragma once

#include "torsion/cmap.h"

namespace torchff::TORCHFF_ISA {

// A knot holds E, ∂E/∂φ, ∂E/∂ψ and ∂²E/∂φ∂ψ.
inline constexpr int kKnotValues = 4;

// The cubic through the values and slopes of the two knots around an angle. Steps 0 and 1 are the
// values, and steps 2 and 3 the slopes.
template <class S>
class HermiteAxis {
  using T = Real<S>;

 public:
  static constexpr int count = 4;

  // The knots run from −limit to limit, and the end cells go on beyond. If `wraps`, the last knot
  // is the first again. They are `stride` entries apart, and a slope is `to_slope` after its value.
  TORCHFF_INLINE HermiteAxis(int knots, T limit, bool wraps, int64_t stride, int to_slope,
                             const S& angle) {
    const int cells = wraps ? knots : knots - 1;
    const T width = 2 * limit / T(cells);
    const S scaled = (angle + limit) * (1 / width);
    // NaN fails the first test, and so stays out of the index.
    const T at = value_of(scaled);
    const int cell = !(at > 0) ? 0 : at < T(cells) ? int(at) : cells - 1;
    places_[0] = cell * stride, places_[1] = (cell + 1 < knots ? cell + 1 : 0) * stride;
    places_[2] = places_[0] + to_slope, places_[3] = places_[1] + to_slope;
    const S t = scaled - T(cell), u = T(1) - t, steepness = t * u * (6 / width);
    weights_[0] = {u * u * (T(1) + t + t), -steepness};
    weights_[1] = {t * t * (T(1) + u + u), steepness};
    weights_[2] = {t * u * u * width, u * (u - t - t)};
    weights_[3] = {t * t * u * -width, t * (t - u - u)};
  }

  TORCHFF_INLINE int64_t knot(int step) const { return places_[step]; }
  TORCHFF_INLINE Response<S> weight(int step) const { return weights_[step]; }

  TORCHFF_INLINE Response<S> through(const Reals<S>& values) const {
    Response<S> total{T(0), T(0)};
    TORCHFF_UNROLL
    for (int step = 0; step < count; ++step) {
      total.energy += weights_[step].energy * values[places_[step]];
      total.derivative += weights_[step].derivative * values[places_[step]];
    }
    return total;
  }

 private:
  int64_t places_[count];
  Response<S> weights_[count];
};

// Five atoms in a chain, then one whose side of the middle three tells whether both dihedrals
// change sign. Its one parameter holds the grids, which the driver takes for maps of twice the
// side.
template <class T>
struct TorsionTorsion {
  static constexpr int kAtoms = 6, kParameters = 1, kMapAxes = 2;
  static constexpr bool kAllowsPadding = false;

  T limit;
  bool wraps;

  template <class N, class OnMap>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, Vec3<N>* d_links, const OnMap& on_map) const {
    // Exactly zero where the sixth atom is the fourth again.
    const N volume = dot(links[3] + links[4], cross(links[2], links[1]));
    const N hand = select(volume < N(0), N(-1), N(1));
    Vec3<N> d_second[3];
    const N angles[] = {hand * Dihedral::measure(links, d_links),
                        hand * Dihedral::measure(links + 1, d_second)};
    N slopes[kMapAxes];
    const N energy = on_map(angles, slopes);
    d_links[3] = d_links[4] = {N(0), N(0), N(0)};
    chain_links<4>(Response<N>{energy, hand * slopes[0]}, d_links);
    TORCHFF_UNROLL
    for (int link = 0; link < 3; ++link) d_links[link + 1] += d_second[link] * (hand * slopes[1]);
    return energy;
  }

  template <class S, class Add>
  TORCHFF_INLINE S read(const Reals<S>& map, int size, const S* angles, S* slopes, bool weighs,
                        const Add& add) const {
    const int knots = size / 2;
    const HermiteAxis<S> first(knots, limit, wraps, int64_t(knots) * kKnotValues, 1, angles[0]);
    const HermiteAxis<S> second(knots, limit, wraps, kKnotValues, 2, angles[1]);
    return read_surface(map, first, 1, second, slopes, weighs, add);
  }
};

}  // namespace torchff::TORCHFF_ISA
