// The arguments of `_advance_atoms`, checked.
//
// Each atom that has a mass is free, or in a rigid water, or in a group: atoms that constraints
// join. A group's constraints come in rounds, within which no two share an atom.
#pragma once

#include "common/batch.h"
#include "common/vec3.h"

namespace torchff::TORCHFF_ISA {

// Indices are held below `limit`, so that a wrong table cannot reach other memory.
struct IndexTable {
  const int64_t* values;
  int64_t rows, limit;

  TORCHFF_INLINE int64_t operator[](int64_t index) const {
    return int64_t(std::min(uint64_t(values[index]), uint64_t(limit - 1)));
  }
};

// A replica's part of the arrays that have values for each atom.
template <class T>
struct Replica {
  T* coords;
  const T* gradient;
  double *positions, *velocities, *scratch;
  const float* noise;  // null without a thermostat
  double noise_scale;
  int32_t first_atom;
};

// `fault` holds one more than the last atom that failed, and then whether the run has stopped.
enum FaultEntry { kFailedAtom, kStopped };

template <class T>
struct AdvanceInputs {
  int64_t replicas, atoms, noise_stride = 0;
  Replica<T> first;
  const double *inverse_masses, *water_lengths, *lengths, *noise_scales = nullptr;
  IndexTable free_atoms, waters, group_atoms, pairs;
  // Where each group's atoms and rounds begin, and each round's pairs. The last rows give the ends.
  IndexTable atom_starts, round_starts, pair_starts;
  int64_t* step;
  int32_t* fault;
  double tolerance, timestep, kick, decay;
  bool drifts, counts;

  explicit AdvanceInputs(const Call& call)
      : tolerance(positive_finite_number(call, "tolerance")),
        timestep(positive_finite_number(call, "timestep")),
        kick(finite_number(call, "kick")),
        decay(finite_number(call, "decay")),
        drifts(call.number("drifts")),
        counts(call.number("counts")) {
    T* coords = checked_in_place<T>(call, "coords", {kAny, kAny, 3});
    replicas = length_of(call, "coords"), atoms = length_of(call, "coords", 1);
    if (atoms == 0 || replicas * atoms > kMostAtoms)
      refuse("coords must hold from 1 to ", kMostAtoms, " atoms, got ", replicas * atoms);
    const auto state = [&](const char* name) {
      return checked_in_place<double>(call, name, {replicas, atoms, 3});
    };
    first = {coords,
             checked<T>(call, "gradient", {replicas, atoms, 3}),
             state("positions"),
             state("velocities"),
             state("scratch"),
             checked_or_null<float>(call, "noise", {replicas, 4, (3 * atoms + 3) / 4}),
             0,
             0};
    if (first.noise) {
      noise_stride = 4 * length_of(call, "noise", 2);
      noise_scales = checked<double>(call, "noise_scales", {replicas});
    }
    step = checked_in_place<int64_t>(call, "step", {});
    fault = checked_in_place<int32_t>(call, "fault", {2});
    inverse_masses = checked<double>(call, "inverse_masses", {atoms});
    read_tables(call);
  }

  TORCHFF_INLINE int64_t groups() const { return atom_starts.rows - 1; }

  TORCHFF_INLINE Replica<T> replica(int64_t index) const {
    const int64_t start = 3 * atoms * index;
    return {first.coords + start,
            first.gradient + start,
            first.positions + start,
            first.velocities + start,
            first.scratch + start,
            first.noise ? first.noise + noise_stride * index : nullptr,
            first.noise ? noise_scales[index] : 0,
            int32_t(atoms * index)};
  }

  // Once all the atoms are done.
  TORCHFF_INLINE void conclude() const {
    fault[kStopped] = fault[kFailedAtom] != 0;
    *step += counts && !fault[kStopped];
  }

 private:
  void read_tables(const Call& call) {
    const auto table = [&](const char* name, std::initializer_list<int64_t> shape, int64_t limit) {
      const int64_t* values = checked<int64_t>(call, name, shape);
      return IndexTable{values, length_of(call, name, shape.size() == 2 && *shape.begin() == 2),
                        limit};
    };
    free_atoms = table("free_atoms", {kAny}, atoms);
    waters = table("waters", {kAny, 3}, atoms);
    group_atoms = table("group_atoms", {kAny}, atoms);
    pairs = table("pairs", {kAny, 2}, atoms);
    water_lengths = checked<double>(call, "water_lengths", {waters.rows, 2});
    lengths = checked<double>(call, "lengths", {pairs.rows});
    pair_starts = table("rounds", {kAny}, pairs.rows + 1);
    atom_starts = table("groups", {2, kAny}, group_atoms.rows + 1);
    round_starts = {atom_starts.values + atom_starts.rows, atom_starts.rows, pair_starts.rows};
    if (pair_starts.rows == 0 || atom_starts.rows == 0)
      refuse("groups and rounds must end with their totals, got an empty table");
  }
};

}  // namespace torchff::TORCHFF_ISA
