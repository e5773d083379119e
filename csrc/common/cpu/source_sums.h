// What follows the waves of a lattice sum on the CPU: its self terms, and the gradients.
#pragma once

#include "common/cpu/threads.h"
#include "common/mesh_geometry.h"
#include "common/source_inputs.h"

namespace torchff::TORCHFF_ISA {

template <class Wide>
struct WaveSums {
  Wide energy = 0;
  Mat3<Wide> strain{};  // the derivative through the wave vectors alone

  WaveSums& operator+=(const WaveSums& other) {
    energy += other.energy, strain += other.strain;
    return *this;
  }
};

template <class Wide>
struct SourceSums {
  Wide charge = 0, self_energy = 0;
};

template <class S, class Wide = Like<S, double>>
SourceSums<Wide> sum_sources(const SourceInputs<S>& inputs, const SelfTerms& self) {
  const auto parts = map_ranges(inputs.system.atoms, kAtomsPerTask, [&](Range own) {
    SourceSums<Wide> sums;
    for (int64_t i = own.begin; i < own.end; ++i)
      sums.charge += Wide(inputs.charge(i)), sums.self_energy += inputs.self_energy(i, self);
    return sums;
  });
  SourceSums<Wide> sums;
  for (const auto& part : parts) sums.charge += part.charge, sums.self_energy += part.self_energy;
  return sums;
}

// Writes one atom's gradients, from the potential's derivatives along `axes`.
template <class S>
struct GradientWriter {
  struct alignas(64) Strain {
    Mat3<Like<S, double>> value{};
  };

  SourceInputs<S> inputs;
  SelfTerms self;
  double uniform;
  Mat3<S> axes;
  Strain* strains;  // one for each task

  template <int kRank, int kDepth>
  TORCHFF_INLINE void operator()(int task, int64_t atom, const Source<S, kRank>& source,
                                 const Jet<S, kDepth>& potential) const {
    const Response<S, kRank, kDepth> response(source, potential, axes);
    if (inputs.d_sources)
      response.store_moments_gradient(self, uniform, inputs.d_sources + jet_size(kRank) * atom);
    if constexpr (kDepth > kRank) {
      if (inputs.d_coords)
        response.position_gradient().store_or_add(inputs.d_coords + 3 * atom, inputs.adds);
      if (inputs.d_box)
        strains[task].value += response.strain(inputs.coords.template row<double>(atom));
    }
  }
};

// Writes one system's gradients, and returns its energy. If there are any, `gather(writer)` must
// call the writer for each atom, from at most `tasks` tasks.
template <class S, class Wide, class Gather>
double finish_sum(const SourceInputs<S>& inputs, const SelfTerms& self, const Mat3<Wide>& box,
                  const WaveSums<Wide>& waves, const Mat3<S>& axes, int tasks,
                  const Gather& gather) {
  const SourceSums<Wide> sums = sum_sources(inputs, self);
  const Wide background = self.background * sums.charge / abs(determinant(box));
  const Wide per_volume = waves.energy + background * sums.charge;
  std::vector<typename GradientWriter<S>::Strain> strains(tasks);
  if (inputs.wants_gradients())
    gather(GradientWriter<S>{inputs, self, 2 * result_of(background), axes, strains.data()});
  if (inputs.d_box) {
    Mat3<Wide> strain = waves.strain;
    for (const auto& own : strains) strain = strain - own.value;
    mesh_box_gradient(inverse(box), strain, per_volume).store(inputs.d_box);
  }
  return result_of(per_volume + sums.self_energy);
}

}  // namespace torchff::TORCHFF_ISA
