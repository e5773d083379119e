// CMAP: a periodic bicubic spline of two dihedrals, through a square map of energies.
//
// The spline is linear in the energies, and each one's weight has a closed form. So a row sums its
// map directly, and no spline is solved for or kept.
#pragma once

#include <algorithm>

#include "common/bonded.h"

namespace torchff::TORCHFF_ISA {

// A knot's weight in a cubic spline falls by this factor, √3 − 2, for each knot in between.
inline constexpr double kSplineDecay = -0.26794919243112270647;

template <class T>
struct SplineDecay {
  // Knots this far off weigh less than rounding, so a large map costs no more than a small one.
  static constexpr int kReach = kIsSingle<T> ? 14 : 30;

  T powers[2 * kReach];

  SplineDecay() {
    double power = 1;
    for (T& each : powers) each = T(power), power *= kSplineDecay;
  }
};

// The periodic spline through `size` knots from 0 to 2π, at one angle. Steps 0 to `count` − 1 visit
// the knots, from the one just above the angle round to the one just below.
template <class S>
class SplineAxis {
  using T = Real<S>;
  static constexpr int kReach = SplineDecay<T>::kReach;

 public:
  const int count;

  TORCHFF_INLINE SplineAxis(const SplineDecay<T>& decay, int size, const S& angle)
      : count(std::min(size, 2 * kReach)), size_(size), powers_(decay.powers) {
    const T density = T(size / (2 * kPi)), r = T(kSplineDecay);
    const T below = std::floor(value_of(angle) * density);
    // NaN fails this test, and so stays out of the index.
    first_ = abs(below) <= T(size) ? (int(below) + 1 + size) % size : 0;
    const S t = angle * density - below, u = T(1) - t;
    const T scale = (r + 2) / (1 - powers_[count - 1] * r);
    const auto factors = [&](const S& above, const S& under, const S& above_cube,
                             const S& under_cube) TORCHFF_LAMBDA {
      const S a = (above - above_cube) * scale, b = (under - under_cube) * scale;
      return Factors{a + b * r, b + a * r, above_cube, under_cube};
    };
    value_ = factors(t, u, t * t * t, u * u * u);
    slope_ = factors(density, -density, t * t * (3 * density), u * u * (-3 * density));
  }

  TORCHFF_INLINE int knot(int step) const {
    const int index = first_ + step + (step < kReach ? 0 : size_ - count);
    return index < size_ ? index : index - size_;
  }

  // A knot's weight, and the weight's slope.
  TORCHFF_INLINE Response<S> weight(int step) const {
    return combined(powers_[step], powers_[count - 1 - step], T(step == 0), T(step == count - 1));
  }

  // The sum of the values times their weights.
  TORCHFF_INLINE Response<S> through(const Reals<S>& values) const {
    S up = 0, down = 0;
    for (int step = 0; step < count; ++step) {
      const S value = values[knot(step)];
      up += value * powers_[step], down += value * powers_[count - 1 - step];
    }
    return combined(up, down, values[first_], values[knot(count - 1)]);
  }

 private:
  // For the sums that decay upwards and downwards, and for the knots above and below.
  struct Factors {
    S up, down, above, below;
  };

  const int size_;
  const T* const powers_;
  int first_;
  Factors value_, slope_;

  TORCHFF_INLINE Response<S> combined(const S& up, const S& down, const S& above,
                                      const S& below) const {
    const auto with = [&](const Factors& f) TORCHFF_LAMBDA {
      return f.up * up + f.down * down + f.above * above + f.below * below;
    };
    return {with(value_), with(slope_)};
  }
};

// The sum of a map's entries, each times its weights along both axes. It writes the two slopes.
template <class S, class Axis, class Add>
TORCHFF_INLINE S read_surface(const Reals<S>& map, const Axis& first, int64_t stride,
                              const Axis& second, S* slopes, bool weighs, const Add& add) {
  S energy = 0, along_first = 0, along_second = 0;
  for (int i = 0; i < first.count; ++i) {
    const int64_t line = first.knot(i) * stride;
    const Response<S> weight = first.weight(i), along = second.through(map.from(line));
    energy += weight.energy * along.energy;
    along_first += weight.derivative * along.energy;
    along_second += weight.energy * along.derivative;
    for (int j = 0; weighs && j < second.count; ++j)
      add(line + second.knot(j), weight.energy * second.weight(j).energy);
  }
  slopes[0] = along_first, slopes[1] = along_second;
  return energy;
}

// Its one parameter holds the maps. The link between the two dihedrals plays no part.
template <class T>
struct Cmap {
  static constexpr int kAtoms = 8, kParameters = 1, kMapAxes = 2;
  static constexpr bool kAllowsPadding = false;

  SplineDecay<T> decay;

  // `on_map(angles, slopes)` gives what `read` does, for the row's own map.
  template <class N, class OnMap>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, Vec3<N>* d_links, const OnMap& on_map) const {
    const N angles[] = {Dihedral::measure(links, d_links),
                        Dihedral::measure(links + 4, d_links + 4)};
    N slopes[kMapAxes];
    const N energy = on_map(angles, slopes);
    d_links[3] = {N(0), N(0), N(0)};
    chain_links<4>(Response<N>{energy, slopes[0]}, d_links);
    return chain_links<4>(Response<N>{energy, slopes[1]}, d_links + 4);
  }

  // If `weighs`, it calls `add(index, weight)` for the entries of the map.
  template <class S, class Add>
  TORCHFF_INLINE S read(const Reals<S>& map, int size, const S* angles, S* slopes, bool weighs,
                        const Add& add) const {
    const SplineAxis<S> first(decay, size, angles[0]), second(decay, size, angles[1]);
    return read_surface(map, first, size, second, slopes, weighs, add);
  }
};

}  // namespace torchff::TORCHFF_ISA
