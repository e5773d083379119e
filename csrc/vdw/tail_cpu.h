// The dispersion tail's kernel on the CPU.
#pragma once

#include "common/cpu/value_checks.h"
#include "vdw/tail_inputs.h"

namespace torchff::TORCHFF_ISA {

template <class S, class Wide>
Wide tail_of_atoms(const TailInputs<S>& inputs, const Wide& volume) {
  struct Sums {
    Wide moments[Tail::kMoments]{}, own_pairs = 0;
  };
  const auto parts = map_ranges(inputs.atoms, kAtomsPerTask, [&](Range range) {
    Sums sums;
    for (int64_t atom = range.begin; atom < range.end; ++atom) {
      sums.own_pairs += inputs.add_atom(atom, sums.moments);
    }
    return sums;
  });
  Sums total;
  for (const Sums& part : parts) {
    total.own_pairs += part.own_pairs;
    for (int k = 0; k < Tail::kMoments; ++k) total.moments[k] += part.moments[k];
  }
  Wide d_moments[Tail::kMoments];
  const Wide energy = inputs.unit.of_moments(total.moments, d_moments) + total.own_pairs;
  if (!inputs.d_sigma && !inputs.d_epsilon) return energy;
  for_ranges(inputs.atoms, kAtomsPerTask, [&](Range range) {
    for (int64_t atom = range.begin; atom < range.end; ++atom)
      inputs.write_atom(volume, d_moments, atom);
  });
  return energy;
}

template <class S, class Wide>
Wide tail_of_types(const TailInputs<S>& inputs, const Wide& volume) {
  check_indices("atom_types", inputs.types, inputs.atoms, 1, inputs.type_count);
  std::vector<double> counts(inputs.type_count);
  for (int64_t atom = 0; atom < inputs.atoms; ++atom) ++counts[inputs.types[atom]];
  Wide energy = 0;
  for (int64_t entry = 0; entry < square(inputs.type_count); ++entry) {
    energy += inputs.write_entry(volume, counts.data(), entry);
  }
  return energy;
}

template <class S>
void lennard_jones_tail(const Call& call, Results& results) {
  const TailInputs<S> inputs(call, results);
  const auto box = inputs.box.box_with(checked_box(inputs.box.parts[0]));
  const auto volume = abs(determinant(box));
  const auto energy =
      (inputs.typed ? tail_of_types(inputs, volume) : tail_of_atoms(inputs, volume)) / volume;
  *results.energy() = result_of(energy);
  if (inputs.d_box) tail_box_gradient(box, energy).store(inputs.d_box);
}

}  // namespace torchff::TORCHFF_ISA
