// The plain Ewald sum, as both devices compute it.
//
// The waves (±x, ±y, ±z) form a group. Their structure factors all follow from eight real sums, of
// a source times the cosine or sine along each axis, so an atom costs one product for each wave.
// A multipole takes the derivatives of those products, for the angle 2π·turns along each axis.
// Like a mesh's spectrum, the sums are then weighed, and become the potential's coefficients.
#pragma once

#include "common/source.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int kHighestWave = 1000;

// A group's sums are indexed by three bits, x first, each set for a sine.
inline constexpr int kGroupSums = 8;

// Groups are numbered with z varying fastest. Those of one x and y make a column.
struct WaveGroups {
  Vec3<int> counts;

  TORCHFF_INLINE int columns() const { return counts.x * counts.y; }
  TORCHFF_INLINE int size() const { return columns() * counts.z; }
  TORCHFF_INLINE Vec3<int> wave(int group) const {
    return {group / counts.z / counts.y, group / counts.z % counts.y, group % counts.z};
  }
};

template <class N>
struct Phase {
  N cosine, sine;

  // The sum of their products with two coefficients.
  TORCHFF_INLINE N dot(const N* pair) const { return pair[0] * cosine + pair[1] * sine; }
};

// A wave's phase, and its derivatives for the angle.
template <class N, int kDepth>
struct Phases {
  Phase<N> derivatives[kDepth + 1];

  TORCHFF_INLINE Phases(const Phase<N>& phase, int wave) {
    const N number = N(Real<N>(wave));
    derivatives[0] = phase;
    TORCHFF_UNROLL
    for (int n = 0; n < kDepth; ++n)
      derivatives[n + 1] = {-number * derivatives[n].sine, number * derivatives[n].cosine};
  }
  TORCHFF_INLINE const Phase<N>& operator[](int times) const { return derivatives[times]; }
};

// A position in units of the lattice vectors. `coarse` has so few bits that its multiples are
// exact, so a high wave's phase is as precise in float32 as a low one's.
template <class N>
struct Place {
  Vec3<N> coarse, fine;

  template <class Wide>
  static TORCHFF_INLINE Place at(const Vec3<Wide>& turns) {
    constexpr double kSteps = 4096;
    static_assert(kSteps * kHighestWave < 1 << 24);
    Place place;
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const Wide within = turns[axis] - rint(turns[axis]), coarse = rint(within * kSteps) / kSteps;
      place.coarse[axis] = N(coarse), place.fine[axis] = N(within - coarse);
    }
    return place;
  }

  TORCHFF_INLINE Phase<N> phase(int axis, int wave) const {
    const N number = N(Real<N>(wave)), turns = number * coarse[axis];
    Phase<N> result;
    sin_cos((turns - rint(turns) + number * fine[axis]) * N(Real<N>(2 * kPi)), result.sine,
            result.cosine);
    return result;
  }
};

// A source's share of a column, for each derivative along z and each choice of cosine or sine along
// x and y.
template <class N, int kRank>
struct ColumnShare {
  N products[kRank + 1][4];

  static TORCHFF_INLINE ColumnShare of(const Jet<N, kRank>& moments, const Phases<N, kRank>& x,
                                       const Phases<N, kRank>& y) {
    Jet<N, kRank> even, odd;  // by the derivatives along y and z
    each_term<kRank>([&](int a, int b, int c) TORCHFF_LAMBDA {
      start_or_add(a == 0, even(0, b, c), moments(a, b, c) * x[a].cosine);
      start_or_add(a == 0, odd(0, b, c), moments(a, b, c) * x[a].sine);
    });
    ColumnShare share;
    each_term<kRank>([&](int a, int b, int c) TORCHFF_LAMBDA {
      if (a > 0) return;
      TORCHFF_UNROLL
      for (int k = 0; k < 4; ++k) {
        start_or_add(b == 0, share.products[c][k],
                     (k & 2 ? odd : even)(0, b, c) * (k & 1 ? y[b].sine : y[b].cosine));
      }
    });
    return share;
  }

  TORCHFF_INLINE void add_to_group(const Phases<N, kRank>& z, N* sums) const {
    TORCHFF_UNROLL
    for (int c = 0; c <= kRank; ++c) {
      TORCHFF_UNROLL
      for (int k = 0; k < 4; ++k)
        sums[2 * k] += products[c][k] * z[c].cosine, sums[2 * k + 1] += products[c][k] * z[c].sine;
    }
  }
};

// E = ½·Σ G(m²)·|S(m)|² / V over a group's waves m, and `sums` become dE/d(sums). `strain`, unless
// it is null, gains the derivative through the wave vectors.
template <class Wide, class LatticeSum>
TORCHFF_INLINE Wide weigh_group(const LatticeSum& lattice_sum, const Mat3<Wide>& inverse_box,
                                const Wide& volume, const Vec3<int>& wave, Wide* sums,
                                Mat3<Wide>* strain) {
  // Each wave stands for its opposite too, and a zero index meets itself under both signs.
  const Wide weight = 2.0 / (1 << (!wave.x + !wave.y + !wave.z)) / volume;
  Wide energy = 0, slopes[kGroupSums]{};
  TORCHFF_UNROLL
  for (int signs = 0; signs < 4; ++signs) {
    const double y = signs & 2 ? -1 : 1, z = signs & 1 ? -1 : 1;
    const Wide real = sums[0] - y * sums[6] - z * sums[5] - y * z * sums[3];
    const Wide imaginary = sums[4] + y * sums[2] + z * sums[1] - y * z * sums[7];
    const Vec3<Wide> m =
        Vec3<Wide>{double(wave.x), y * wave.y, z * wave.z} * transpose(inverse_box);
    Wide slope;
    const Wide factor = weight * lattice_sum(squared_norm(m), slope);
    const Wide power = square(real) + square(imaginary), a = factor * real, b = factor * imaginary;
    energy += 0.5 * factor * power;
    if (strain) *strain += outer(m, m * (-weight * slope * power));
    slopes[0] += a, slopes[6] += -y * a, slopes[5] += -z * a, slopes[3] += -y * z * a;
    slopes[4] += b, slopes[2] += y * b, slopes[1] += z * b, slopes[7] += -y * z * b;
  }
  TORCHFF_UNROLL
  for (int k = 0; k < kGroupSums; ++k) sums[k] = slopes[k];
  return energy;
}

// The potential at a place, from the column (x, y) of `coefficients`. `along_z(wave)` gives the
// third phase.
template <int kDepth, class N, class S, class AlongZ>
TORCHFF_INLINE Jet<N, kDepth> column_potential(const WaveGroups& groups, const S* coefficients,
                                               int x, int y, const Phase<N>& phase_x,
                                               const Phase<N>& phase_y, const AlongZ& along_z) {
  const S* group = coefficients + int64_t(x * groups.counts.y + y) * groups.counts.z * kGroupSums;
  N levels[kDepth + 1][4]{};
  for (int z = 0; z < groups.counts.z; ++z, group += kGroupSums) {
    const Phases<N, kDepth> phases(along_z(z), z);
    TORCHFF_UNROLL
    for (int k = 0; k < 4; ++k) {
      const N even(group[2 * k]), odd(group[2 * k + 1]);
      TORCHFF_UNROLL
      for (int c = 0; c <= kDepth; ++c)
        levels[c][k] = levels[c][k] + even * phases[c].cosine + odd * phases[c].sine;
    }
  }
  const Phases<N, kDepth> along_x(phase_x, x), along_y(phase_y, y);
  Jet<N, kDepth> potential;
  each_term<kDepth>([&](int a, int b, int c) TORCHFF_LAMBDA {
    const N level[] = {along_y[b].dot(levels[c]), along_y[b].dot(levels[c] + 2)};
    potential(a, b, c) = along_x[a].dot(level);
  });
  return potential;
}

// Turns a potential's slope into a Cartesian one.
template <class S, class Wide>
TORCHFF_INLINE Mat3<S> waves_to_cartesian(const Mat3<Wide>& inverse_box) {
  return (transpose(inverse_box) * Wide(2 * kPi)).template as<S>();
}

}  // namespace torchff::TORCHFF_ISA
