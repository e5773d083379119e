// The wave driver on the CPU: the long-range energy of point sources, summed wave by wave.
//
// It takes the same lattice sums as the mesh driver.
#pragma once

#include "common/cpu/source_sums.h"
#include "common/cpu/value_checks.h"
#include "ewald/structure_cpu.h"
#include "ewald/wave_inputs.h"

namespace torchff::TORCHFF_ISA {

// Adds up the tasks' `parts` of the groups' sums, and writes the potential's coefficients.
template <class S, class Wide, class LatticeSum>
WaveSums<Wide> weigh_groups(const WaveInputs<S>& inputs, const LatticeSum& lattice_sum,
                            const Mat3<Wide>& inverse_box, const Wide& volume,
                            const std::vector<Buffer<Wide>>& parts, S* coefficients) {
  constexpr int64_t kGroupsPerTask = 256;
  const auto shares = map_ranges(inputs.groups.size(), kGroupsPerTask, [&](Range groups) {
    WaveSums<Wide> share;
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      Wide sums[kGroupSums]{};
      for (const Buffer<Wide>& part : parts) {
        for (int k = 0; k < kGroupSums; ++k) sums[k] += part[group * kGroupSums + k];
      }
      share.energy += weigh_group(lattice_sum, inverse_box, volume, inputs.groups.wave(int(group)),
                                  sums, inputs.d_box ? &share.strain : nullptr);
      for (int k = 0; k < kGroupSums; ++k) coefficients[group * kGroupSums + k] = S(sums[k]);
    }
    return share;
  });
  WaveSums<Wide> total;
  for (const WaveSums<Wide>& share : shares) total += share;
  return total;
}

// Writes the gradients, and returns the energy.
template <class S, class LatticeSum>
double waves_of_system(const WaveInputs<S>& all, int64_t system, const LatticeSum& lattice_sum) {
  using Wide = Like<S, double>;
  const SourceInputs<S> inputs = all.part(system);
  const Mat3<Wide> box = inputs.box.box_with(checked_box(inputs.system.box)),
                   inverse_box = inverse(box);
  const Mat3<S> axes = waves_to_cartesian<S>(inverse_box);
  const Structure<S> structure(all.groups, inputs, inverse_box);
  const Buffer<S> coefficients(int64_t(all.groups.size()) * kGroupSums);
  const WaveSums<Wide> waves = weigh_groups(all, lattice_sum, inverse_box, abs(determinant(box)),
                                            structure.spread(axes), coefficients.data());
  return finish_sum(
      inputs, lattice_sum.self, box, waves, axes, structure.gather_tasks(),
      [&](const GradientWriter<S>& writer) { structure.gather(coefficients.data(), writer); });
}

template <class S, class LatticeSum>
void over_waves(const Call& call, Results& results, const LatticeSum& lattice_sum) {
  const WaveInputs<S> inputs(call, results);
  check_atoms(inputs.system);
  double* energies = results.energy();
  for_systems(inputs.system, 1,
              [&](int64_t s) { energies[s] = waves_of_system(inputs, s, lattice_sum); });
}

}  // namespace torchff::TORCHFF_ISA
