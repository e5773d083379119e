// The arguments of the dispersion tail, checked.
#pragma once

#include "common/results.h"
#include "vdw/checked_switch.h"
#include "vdw/tail.h"

namespace torchff::TORCHFF_ISA {

template <class S>
struct TailInputs {
  using T = Real<S>;
  using Wide = Like<S, double>;

  static constexpr int kArrays = 3;

  Batch batch;
  // The values are σ and ε, or c12, c6 and c4. Tables have a copy for each system.
  Reals<S> box, values[kArrays];
  const int64_t* types;
  bool typed, of_powers;
  int64_t type_count;
  T *d_box, *d_values[kArrays];
  Tail unit;

  TailInputs(const Call& call, Results& results) {
    checked_by_system<T>(call, "box", {3, 3});
    box = results.reals<S>("box");
    types = checked_by_frame<int64_t>(call, "atom_types", {kAny});
    typed = call.has("atom_types");
    of_powers = call.has("c4");
    const char* names[kArrays] = {of_powers ? "c12" : "sigma", of_powers ? "c6" : "epsilon", "c4"};
    type_count = typed ? checked_table_size(call, names[0], batch_size(call)) : 0;
    if (!typed) checked_by_frame<T>(call, "sigma", {kAny});
    batch = Batch::of(call, length_of(call, typed ? "atom_types" : "sigma", -1));
    for (int k = 0; k < kArrays; ++k) {
      values[k] = {}, d_values[k] = nullptr;
      if (!call.has(names[k])) continue;
      if (typed) checked_by_system<T>(call, names[k], {type_count, type_count});
      if (!typed) checked_by_frame<T>(call, names[k], {batch.frame_atoms});
      values[k] = results.reals<S>(names[k]), d_values[k] = results.gradient<T>(names[k]);
    }
    d_box = results.gradient<T>("box");
    unit = make_tail(positive_number(call, "cutoff"), checked_switch<double>(call),
                     call.number_or("geometric", 0) != 0);
  }

  bool wants_atoms() const { return !typed && (d_values[0] || d_values[1]); }

  // The energies below are for a unit density. The gradients that they write are for the one given.
  TORCHFF_INLINE Wide add_atom(int64_t atom, Wide* moments) const {
    return unit.add_atom(Wide(values[0][atom]), Wide(values[1][atom]), moments);
  }

  TORCHFF_INLINE void write_atom(const Wide& density, const Wide* d_moments, int64_t atom) const {
    Wide dp[kArrays]{};
    unit.atom_gradient(Wide(values[0][atom]), Wide(values[1][atom]), d_moments, dp);
    write(atom, dp, density);
  }

  // One entry of the tables, from its system's number of atoms of each type.
  TORCHFF_INLINE Wide write_entry(const Wide& density, const double* counts, int64_t entry) const {
    const int64_t a = entry / type_count % type_count, b = entry % type_count;
    const double pairs = counts[a] * (counts[b] + (a == b));
    const Wide p[kArrays] = {Wide(values[0][entry]), Wide(values[1][entry]),
                             of_powers ? Wide(values[2][entry]) : Wide(0)};
    Wide dp[kArrays]{};
    const Wide energy = of_powers ? unit.pair_of_powers(p, dp) : unit.pair(p[0], p[1], dp);
    write(entry, dp, pairs * density);
    return pairs * energy;
  }

 private:
  TORCHFF_INLINE void write(int64_t index, const Wide* dp, const Wide& scale) const {
    TORCHFF_UNROLL
    for (int k = 0; k < kArrays; ++k) {
      if (d_values[k]) d_values[k][index] = T(result_of(dp[k] * scale));
    }
  }
};

// For an energy that goes as one over the volume.
template <class N>
TORCHFF_INLINE Mat3<double> tail_box_gradient(const Mat3<N>& box, const N& energy) {
  return result_of(transpose(inverse(box)) * -energy);
}

}  // namespace torchff::TORCHFF_ISA
