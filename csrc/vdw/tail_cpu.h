// The dispersion tail's kernel on the CPU.
#pragma once

#include "common/cpu/value_checks.h"
#include "vdw/tail_inputs.h"

namespace torchff::TORCHFF_ISA {

template <class S, class Wide>
Wide tail_of_atoms(const TailInputs<S>& inputs, Range atoms, const Wide& density) {
  struct Sums {
    Wide moments[Tail::kMoments]{}, own_pairs = 0;
  };
  const auto parts = map_ranges(atoms.size(), kAtomsPerTask, [&](Range range) {
    Sums sums;
    for (int64_t atom = range.begin; atom < range.end; ++atom) {
      sums.own_pairs += inputs.add_atom(atoms.begin + atom, sums.moments);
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
  if (!inputs.wants_atoms()) return energy;
  for_ranges(atoms.size(), kAtomsPerTask, [&](Range range) {
    for (int64_t atom = range.begin; atom < range.end; ++atom)
      inputs.write_atom(density, d_moments, atoms.begin + atom);
  });
  return energy;
}

template <class S, class Wide>
Wide tail_of_types(const TailInputs<S>& inputs, int64_t system, Range atoms, const Wide& density) {
  std::vector<double> counts(inputs.type_count);
  for (int64_t atom = atoms.begin; atom < atoms.end; ++atom) ++counts[inputs.types[atom]];
  const int64_t entries = square(inputs.type_count);
  Wide energy = 0;
  for (int64_t entry = system * entries; entry < (system + 1) * entries; ++entry) {
    energy += inputs.write_entry(density, counts.data(), entry);
  }
  return energy;
}

template <class S>
void lennard_jones_tail(const Call& call, Results& results) {
  const TailInputs<S> inputs(call, results);
  const Batch& batch = inputs.batch;
  check_offsets(batch);
  if (inputs.typed) check_indices("atom_types", inputs.types, batch.atoms, 1, inputs.type_count);
  double* energies = results.energy();
  for_systems(batch, kAtomsPerTask, [&](int64_t s) {
    const Reals<S> given = inputs.box.from(9 * s);
    const auto box = given.box_with(checked_box(given.parts[0]));
    const Range atoms{batch.begin(s), batch.begin(s + 1)};
    const auto density = tail_density(atoms.size(), box);
    const auto energy = density * (inputs.typed ? tail_of_types(inputs, s, atoms, density)
                                                : tail_of_atoms(inputs, atoms, density));
    energies[s] = result_of(energy);
    if (inputs.d_box) tail_box_gradient(box, energy).store(inputs.d_box + 9 * s);
  });
}

}  // namespace torchff::TORCHFF_ISA
