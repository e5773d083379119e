// The arguments of the dispersion tail, checked.
#pragma once

#include "vdw/checked_switch.h"
#include "vdw/tail.h"

namespace torchff::TORCHFF_ISA {

template <class T>
struct TailInputs {
  const T *box, *sigma, *epsilon;
  const int64_t* types;
  bool typed;
  int64_t atoms, type_count;
  T *d_box, *d_sigma, *d_epsilon;
  Tail unit;  // for a unit volume

  TailInputs(const Call& call, Results& results) {
    box = checked<T>(call, "box", {3, 3});
    types = checked_or_null<int64_t>(call, "atom_types", {kAny});
    typed = call.has("atom_types");
    type_count = typed ? checked_table_size(call, "sigma") : 0;
    if (!typed) checked<T>(call, "sigma", {kAny});
    atoms = length_of(call, typed ? "atom_types" : "sigma");
    const auto values = [&](const char* name) {
      return typed ? checked<T>(call, name, {type_count, type_count})
                   : checked<T>(call, name, {atoms});
    };
    sigma = values("sigma"), epsilon = values("epsilon");
    d_box = results.gradient<T>("box");
    d_sigma = results.gradient<T>("sigma"), d_epsilon = results.gradient<T>("epsilon");
    unit = make_tail(atoms, positive_number(call, "cutoff"), checked_switch<double>(call));
  }

  TORCHFF_INLINE void write_atom(const Tail& tail, const double* d_moments, int64_t atom) const {
    double dp[2];
    tail.atom_gradient(sigma[atom], epsilon[atom], d_moments, dp);
    write(atom, dp[0], dp[1]);
  }

  // The energy of one entry of the tables, from the number of atoms of each type.
  TORCHFF_INLINE double write_entry(const Tail& tail, const double* counts, int64_t entry) const {
    const int64_t a = entry / type_count, b = entry % type_count;
    const double pairs = counts[a] * (counts[b] + (a == b));
    double dp[2];
    const double energy = tail.pair(sigma[entry], epsilon[entry], dp);
    write(entry, pairs * dp[0], pairs * dp[1]);
    return pairs * energy;
  }

 private:
  TORCHFF_INLINE void write(int64_t index, double by_sigma, double by_epsilon) const {
    if (d_sigma) d_sigma[index] = T(by_sigma);
    if (d_epsilon) d_epsilon[index] = T(by_epsilon);
  }
};

}  // namespace torchff::TORCHFF_ISA
