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

  Batch batch;
  Reals<S> box, sigma, epsilon;  // tables have a copy for each system
  const int64_t* types;
  bool typed;
  int64_t type_count;
  T *d_box, *d_sigma, *d_epsilon;
  Tail unit;

  TailInputs(const Call& call, Results& results) {
    checked_by_system<T>(call, "box", {3, 3});
    box = results.reals<S>("box");
    types = checked_by_frame<int64_t>(call, "atom_types", {kAny});
    typed = call.has("atom_types");
    type_count = typed ? checked_table_size(call, "sigma", batch_size(call)) : 0;
    if (!typed) checked_by_frame<T>(call, "sigma", {kAny});
    batch = Batch::of(call, length_of(call, typed ? "atom_types" : "sigma", -1));
    const auto values = [&](const char* name) {
      if (typed) checked_by_system<T>(call, name, {type_count, type_count});
      if (!typed) checked_by_frame<T>(call, name, {batch.frame_atoms});
      return results.reals<S>(name);
    };
    sigma = values("sigma"), epsilon = values("epsilon");
    d_box = results.gradient<T>("box");
    d_sigma = results.gradient<T>("sigma"), d_epsilon = results.gradient<T>("epsilon");
    unit = make_tail(positive_number(call, "cutoff"), checked_switch<double>(call));
  }

  // The energies below are for a unit density. The gradients that they write are for the one given.
  TORCHFF_INLINE Wide add_atom(int64_t atom, Wide* moments) const {
    return unit.add_atom(Wide(sigma[atom]), Wide(epsilon[atom]), moments);
  }

  TORCHFF_INLINE void write_atom(const Wide& density, const Wide* d_moments, int64_t atom) const {
    Wide dp[2];
    unit.atom_gradient(Wide(sigma[atom]), Wide(epsilon[atom]), d_moments, dp);
    write(atom, dp, density);
  }

  // One entry of the tables, from its system's number of atoms of each type.
  TORCHFF_INLINE Wide write_entry(const Wide& density, const double* counts, int64_t entry) const {
    const int64_t a = entry / type_count % type_count, b = entry % type_count;
    const double pairs = counts[a] * (counts[b] + (a == b));
    Wide dp[2];
    const Wide energy = unit.pair(Wide(sigma[entry]), Wide(epsilon[entry]), dp);
    write(entry, dp, pairs * density);
    return pairs * energy;
  }

 private:
  TORCHFF_INLINE void write(int64_t index, const Wide* dp, const Wide& scale) const {
    if (d_sigma) d_sigma[index] = T(result_of(dp[0] * scale));
    if (d_epsilon) d_epsilon[index] = T(result_of(dp[1] * scale));
  }
};

// For an energy that goes as one over the volume.
template <class N>
TORCHFF_INLINE Mat3<double> tail_box_gradient(const Mat3<N>& box, const N& energy) {
  return result_of(transpose(inverse(box)) * -energy);
}

}  // namespace torchff::TORCHFF_ISA
