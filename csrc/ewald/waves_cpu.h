// The wave driver on the CPU: the long-range energy of point sources, summed wave by wave.
//
// It takes the same lattice sums as the mesh driver.
#pragma once

#include "common/cpu/mesh.h"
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
double waves_of_system(const WaveInputs<S>& inputs, int64_t system, const LatticeSum& lattice_sum) {
  using T = Real<S>;
  using Wide = Like<S, double>;
  const int64_t first = inputs.system.begin(system), count = inputs.system.size(system);
  const Reals<S> sources = inputs.sources.from(first);
  const Mat3<Wide> box =
      inputs.box.from(9 * system).box_with(checked_box(inputs.system.box_of(system)));
  const Mat3<Wide> inverse_box = inverse(box);
  const Wide volume = abs(determinant(box));

  const Structure<S> structure(inputs.groups, inputs.coords.from(3 * first), count, inverse_box);
  const Buffer<S> coefficients(int64_t(inputs.groups.size()) * kGroupSums);
  const WaveSums<Wide> waves = weigh_groups(inputs, lattice_sum, inverse_box, volume,
                                            structure.spread(sources), coefficients.data());

  const SourceSums<Wide> sums = sum_sources(sources, count);
  const Wide background = lattice_sum.background * sums.total / volume;
  const Wide per_volume = waves.energy + background * sums.total;
  const double energy = result_of(per_volume + lattice_sum.self * sums.squares);
  if (!inputs.wants_gradients()) return energy;

  const Mat3<S> to_cartesian = waves_to_cartesian<S>(inverse_box);
  struct alignas(64) Moment {
    Mat3<Wide> value{};
  };
  std::vector<Moment> moments(structure.gather_tasks());
  structure.gather(coefficients.data(), [&](int task, int64_t own, const Potential<S>& potential) {
    const int64_t atom = first + own;
    const Vec3<S> gradient = potential.slope * to_cartesian * sources[own];
    if (inputs.d_coords) result_of(gradient).store_or_add(inputs.d_coords + 3 * atom, inputs.adds);
    if (inputs.d_sources) {
      inputs.d_sources[atom] = T(result_of(
          Wide(potential.value) + 2 * (background + lattice_sum.self * Wide(sources[own]))));
    }
    if (inputs.d_box) {
      moments[task].value +=
          outer(inputs.coords.template row<double>(atom), gradient.template as<Wide>());
    }
  });
  if (!inputs.d_box) return energy;
  Mat3<Wide> strain = waves.strain;
  for (const Moment& moment : moments) strain = strain - moment.value;
  mesh_box_gradient(inverse_box, strain, per_volume).store(inputs.d_box + 9 * system);
  return energy;
}

template <class S, class LatticeSum>
void over_waves(const Call& call, Results& results, const LatticeSum& lattice_sum,
                const char* sources_name) {
  const WaveInputs<S> inputs(call, results, sources_name);
  check_atoms(inputs.system);
  double* energies = results.energy();
  for_systems(inputs.system, 1,
              [&](int64_t s) { energies[s] = waves_of_system(inputs, s, lattice_sum); });
}

}  // namespace torchff::TORCHFF_ISA
