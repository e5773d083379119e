// One step of a free atom, a rigid water or a group, in float64 whatever the forces are in.
//
// Free atoms and waters are written for any number type: a `Lanes` holds one or several rows of a
// table. A group is shared by a `Team` of threads.
#pragma once

#include "md/advance_inputs.h"
#include "md/settle.h"

namespace torchff::TORCHFF_ISA {

// An atom that would move further than this in one step has blown up. In nm.
inline constexpr double kLongestMove = 0.5;
inline constexpr int kMostSweeps = 1000;

// One row, in plain doubles.
struct OneLane {
  using Number = double;
  static constexpr int kCount = 1;

  template <class Read>
  static TORCHFF_INLINE double collect(const Read& read) {
    return read(0);
  }
  static TORCHFF_INLINE double lane(double value, int) { return value; }
};

// `Report` takes one more than the number of an atom that has failed, and keeps the highest.
template <class T, class Report>
struct Advance {
  const AdvanceInputs<T>& in;
  const Replica<T> own;
  const Report& report;

  // Each takes the rows from `first` on. Lanes past the end repeat the last row.
  template <class Lanes>
  TORCHFF_INLINE void free_atoms(int64_t first) const {
    rigid_bodies<Lanes, 1>(in.free_atoms, first);
  }
  template <class Lanes>
  TORCHFF_INLINE void waters(int64_t first) const {
    rigid_bodies<Lanes, 3>(in.waters, first);
  }

  template <class Team>
  TORCHFF_INLINE void group(int64_t index, const Team& team) const {
    const auto each_atom = [&](const auto& body) TORCHFF_LAMBDA {
      bool good = true;
      for (int64_t i = in.atom_starts[index] + team.rank(); i < in.atom_starts[index + 1];
           i += Team::kSize) {
        const Atoms<OneLane> atom{{in.group_atoms[i]}};
        if (!body(atom)) good = false, fail(atom.index[0]);
      }
      return team.all(good);
    };
    const bool kicked = each_atom([&](const Atoms<OneLane>& atom) TORCHFF_LAMBDA {
      const Vec3<double> v = kick(atom, atom.value(in.inverse_masses));
      atom.store(v, own.velocities);
      return is_tame(squared_norm(v));
    });
    if (!kicked || !sweep<false>(index, team) || !in.drifts) return;

    // The scratch array holds the new positions until they have been constrained.
    each_atom([&](const Atoms<OneLane>& atom) TORCHFF_LAMBDA {
      Vec3<double> v = atom.load(own.velocities);
      const Vec3<double> x =
          drift(atom, atom.value(in.inverse_masses), atom.load(own.positions), v);
      atom.store(x, own.scratch), atom.store(v, own.velocities);
      return true;
    });
    if (!sweep<true>(index, team)) return;
    each_atom([&](const Atoms<OneLane>& atom) TORCHFF_LAMBDA {
      atom.store(atom.load(own.scratch), own.positions);
      atom.store(atom.load(own.scratch), own.coords);
      return true;
    });
  }

 private:
  // An atom for each lane.
  template <class Lanes>
  struct Atoms {
    using N = typename Lanes::Number;

    int64_t index[Lanes::kCount];

    TORCHFF_INLINE N value(const double* values) const {
      return Lanes::collect([&](int lane) TORCHFF_LAMBDA { return values[index[lane]]; });
    }
    template <class From>
    TORCHFF_INLINE Vec3<N> load(const From* values) const {
      const auto along = [&](int axis) TORCHFF_LAMBDA {
        return Lanes::collect([&](int lane)
                                  TORCHFF_LAMBDA { return values[3 * index[lane] + axis]; });
      };
      return {along(0), along(1), along(2)};
    }
    template <class To>
    TORCHFF_INLINE void store(const Vec3<N>& v, To* values) const {
      TORCHFF_UNROLL
      for (int lane = 0; lane < Lanes::kCount; ++lane) {
        TORCHFF_UNROLL
        for (int axis = 0; axis < 3; ++axis)
          values[3 * index[lane] + axis] = To(Lanes::lane(v[axis], lane));
      }
    }
  };

  TORCHFF_INLINE void fail(int64_t atom) const { report(own.first_atom + int32_t(atom) + 1); }

  // False for NaN too.
  TORCHFF_INLINE bool is_tame(double squared_speed) const {
    return squared_speed * square(in.timestep) <= kLongestMove * kLongestMove;
  }

  template <class Lanes, class N>
  TORCHFF_INLINE Vec3<N> kick(const Atoms<Lanes>& atoms, const N& w) const {
    return atoms.load(own.velocities) - atoms.load(own.gradient) * (w * N(in.kick));
  }

  // Half a step with the velocity from before the thermostat, and half with that from after.
  template <class Lanes, class N>
  TORCHFF_INLINE Vec3<N> drift(const Atoms<Lanes>& atoms, const N& w, const Vec3<N>& x,
                               Vec3<N>& v) const {
    const Vec3<N> before = v;
    if (own.noise) v = v * N(in.decay) + atoms.load(own.noise) * (sqrt(w) * N(own.noise_scale));
    return x + (before + v) * N(in.timestep / 2);
  }

  template <class Lanes, int kAtoms>
  TORCHFF_INLINE void rigid_bodies(const IndexTable& table, int64_t first) const {
    using N = typename Lanes::Number;
    const auto row = [&](int lane)
                         TORCHFF_LAMBDA { return std::min(first + lane, table.rows - 1); };
    Atoms<Lanes> atoms[kAtoms];
    Vec3<N> old[kAtoms], x[kAtoms], v[kAtoms];
    N w[kAtoms];
    TORCHFF_UNROLL
    for (int k = 0; k < kAtoms; ++k) {
      TORCHFF_UNROLL
      for (int lane = 0; lane < Lanes::kCount; ++lane)
        atoms[k].index[lane] = table[kAtoms * row(lane) + k];
      w[k] = atoms[k].value(in.inverse_masses);
      old[k] = atoms[k].load(own.positions), v[k] = kick(atoms[k], w[k]);
    }
    if constexpr (kAtoms == 3) settle_velocities(old, w, v);

    if (in.drifts) {
      Vec3<N> unconstrained[kAtoms];
      TORCHFF_UNROLL
      for (int k = 0; k < kAtoms; ++k)
        x[k] = unconstrained[k] = drift(atoms[k], w[k], old[k], v[k]);
      if constexpr (kAtoms == 3) {
        const auto length = [&](int which) TORCHFF_LAMBDA {
          return Lanes::collect(
              [&](int lane) TORCHFF_LAMBDA { return in.water_lengths[2 * row(lane) + which]; });
        };
        settle_positions(old, w, length(0), length(1), x);
        TORCHFF_UNROLL
        for (int k = 0; k < kAtoms; ++k) v[k] += (x[k] - unconstrained[k]) * N(1 / in.timestep);
      }
    }

    N speeds(0);
    TORCHFF_UNROLL
    for (int k = 0; k < kAtoms; ++k) speeds += squared_norm(v[k]);
    bool good = true;
    for (int lane = 0; lane < Lanes::kCount; ++lane) {
      if (is_tame(Lanes::lane(speeds, lane))) continue;
      good = false, fail(fastest(table, kAtoms * row(lane), kAtoms));
    }
    TORCHFF_UNROLL
    for (int k = 0; good && k < kAtoms; ++k) {
      atoms[k].store(v[k], own.velocities);
      if (in.drifts) atoms[k].store(x[k], own.positions), atoms[k].store(x[k], own.coords);
    }
  }

  // Before constraints spread its speed to the others.
  TORCHFF_SHARED int64_t fastest(const IndexTable& table, int64_t first, int count) const {
    int64_t found = table[first];
    double highest = 0;
    for (int k = 0; k < count && highest == highest; ++k) {
      const Atoms<OneLane> atom{{table[first + k]}};
      const double speed = squared_norm(kick(atom, atom.value(in.inverse_masses)));
      if (!(speed <= highest)) found = atom.index[0], highest = speed;
    }
    return found;
  }

  // Corrects each constraint in turn, until none needs it.
  template <bool kPositions, class Team>
  TORCHFF_INLINE bool sweep(int64_t group, const Team& team) const {
    for (int count = 1;; ++count) {
      bool all = true;
      for (int64_t round = in.round_starts[group]; round < in.round_starts[group + 1]; ++round) {
        for (int64_t pair = in.pair_starts[round] + team.rank(); pair < in.pair_starts[round + 1];
             pair += Team::kSize) {
          const int64_t i = in.pairs[2 * pair], j = in.pairs[2 * pair + 1];
          if (kPositions ? shake(i, j, in.lengths[pair]) : rattle(i, j, in.lengths[pair])) continue;
          all = false;
          if (count == kMostSweeps) fail(i);
        }
        team.wait();
      }
      if (team.all(all)) return true;
      if (count == kMostSweeps) return false;
    }
  }

  static TORCHFF_INLINE Vec3<double> link(const double* values, int64_t i, int64_t j) {
    return Vec3<double>::load(values + 3 * j) - Vec3<double>::load(values + 3 * i);
  }

  // Shortens the link from i to j in `values` by `change`, and keeps the centre of mass.
  TORCHFF_INLINE void pull(double* values, int64_t i, int64_t j, const Vec3<double>& change) const {
    const double share = in.inverse_masses[i] / (in.inverse_masses[i] + in.inverse_masses[j]);
    (Vec3<double>::load(values + 3 * i) + change * share).store(values + 3 * i);
    (Vec3<double>::load(values + 3 * j) - change * (1 - share)).store(values + 3 * j);
  }

  // RATTLE (Andersen, 1983). True, as for SHAKE, if there was nothing to correct.
  TORCHFF_INLINE bool rattle(int64_t i, int64_t j, double length) const {
    const Vec3<double> bond = link(own.positions, i, j);
    const double rate = dot(bond, link(own.velocities, i, j));
    if (abs(rate) * in.timestep <= in.tolerance * square(length)) return true;
    pull(own.velocities, i, j, bond * (rate / squared_norm(bond)));
    return false;
  }

  // SHAKE (Ryckaert, Ciccotti and Berendsen, 1977).
  TORCHFF_INLINE bool shake(int64_t i, int64_t j, double length) const {
    const Vec3<double> old = link(own.positions, i, j), now = link(own.scratch, i, j);
    const double excess = squared_norm(now) - square(length);
    if (abs(excess) <= 2 * in.tolerance * square(length)) return true;
    const Vec3<double> change = old * (excess / (2 * dot(old, now)));
    pull(own.scratch, i, j, change);
    pull(own.velocities, i, j, change * (1 / in.timestep));
    return false;
  }
};

}  // namespace torchff::TORCHFF_ISA
