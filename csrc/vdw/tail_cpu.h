// The dispersion tail's kernel on the CPU.
#pragma once

#include "common/cpu/value_checks.h"
#include "vdw/tail_inputs.h"

namespace torchff::TORCHFF_ISA {

template <class T>
double tail_of_atoms(const Tail& tail, const TailInputs<T>& inputs) {
  struct Sums {
    double moments[Tail::kMoments]{}, own_pairs = 0;
  };
  const auto parts = map_ranges(inputs.atoms, kAtomsPerTask, [&](Range range) {
    Sums sums;
    for (int64_t atom = range.begin; atom < range.end; ++atom) {
      sums.own_pairs += tail.add_atom(inputs.sigma[atom], inputs.epsilon[atom], sums.moments);
    }
    return sums;
  });
  Sums total;
  for (const Sums& part : parts) {
    total.own_pairs += part.own_pairs;
    for (int k = 0; k < Tail::kMoments; ++k) total.moments[k] += part.moments[k];
  }
  double d_moments[Tail::kMoments];
  const double energy = tail.of_moments(total.moments, d_moments) + total.own_pairs;
  if (!inputs.d_sigma && !inputs.d_epsilon) return energy;
  for_ranges(inputs.atoms, kAtomsPerTask, [&](Range range) {
    for (int64_t atom = range.begin; atom < range.end; ++atom)
      inputs.write_atom(tail, d_moments, atom);
  });
  return energy;
}

template <class T>
double tail_of_types(const Tail& tail, const TailInputs<T>& inputs) {
  check_indices("atom_types", inputs.types, inputs.atoms, 1, inputs.type_count);
  std::vector<double> counts(inputs.type_count);
  for (int64_t atom = 0; atom < inputs.atoms; ++atom) ++counts[inputs.types[atom]];
  double energy = 0;
  for (int64_t entry = 0; entry < square(inputs.type_count); ++entry) {
    energy += inputs.write_entry(tail, counts.data(), entry);
  }
  return energy;
}

template <class T>
void lennard_jones_tail(const Call& call, Results& results) {
  const TailInputs<T> inputs(call, results);
  const Mat3<double> box = checked_box(inputs.box);
  const Tail tail = inputs.unit.in_volume(abs(determinant(box)));
  const double energy = inputs.typed ? tail_of_types(tail, inputs) : tail_of_atoms(tail, inputs);
  *results.energy() = energy;
  if (inputs.d_box) (transpose(inverse(box)) * -energy).store(inputs.d_box);
}

}  // namespace torchff::TORCHFF_ISA
