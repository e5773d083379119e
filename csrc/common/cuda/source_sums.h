// What follows the waves of a lattice sum on a GPU: its self terms, and the gradients.
#pragma once

#include "common/cuda/sums.h"
#include "common/mesh_geometry.h"
#include "common/source_inputs.h"

namespace torchff::TORCHFF_ISA {

// The scalars of a lattice sum, after the energy of the waves and the strain.
inline constexpr int kNetCharge = kBoxSums + 9, kSelfEnergy = kNetCharge + 1;

template <class Wide>
struct MeshFrame {
  Mat3<Wide> inverse_box;
  Wide volume;
};

template <class S>
TORCHFF_DEVICE void add_source_sums(const SourceInputs<S>& inputs, const SelfTerms& self,
                                    const Adder<double>& adder) {
  using Wide = Like<S, double>;
  const int64_t atoms = inputs.system.atoms;
  TORCHFF_EACH_ITEM_IN_WARPS(atom, atoms) {
    const int system = int(inputs.system.system_of(std::min(atom, atoms - 1)));
    Wide charge = 0, self_energy = 0;
    if (atom < atoms)
      charge = Wide(inputs.charge(atom)), self_energy = inputs.self_energy(atom, self);
    adder.add_over_warp(system, kNetCharge, warp_index(), charge);
    adder.add_over_warp(system, kSelfEnergy, warp_index(), self_energy);
  }
}

// One atom's, from the potential's derivatives along `axes`. The background comes later.
template <class S, int kRank, int kDepth>
TORCHFF_DEVICE void write_gradients(const SourceInputs<S>& inputs, int system, int64_t atom,
                                    const Source<S, kRank>& source, const Jet<S, kDepth>& potential,
                                    const Mat3<S>& axes, const SelfTerms& self,
                                    const Adder<double>& adder) {
  const Response<S, kRank, kDepth> response(source, potential, axes);
  if (inputs.d_sources)
    response.store_moments_gradient(self, 0, inputs.d_sources + jet_size(kRank) * atom);
  if constexpr (kDepth > kRank) {
    if (inputs.d_coords && !adder.measuring)
      response.position_gradient().store_or_add(inputs.d_coords + 3 * atom, inputs.adds);
    if (!inputs.d_box) return;
    const auto strain = response.strain(inputs.coords.template row<double>(atom));
    TORCHFF_UNROLL
    for (int i = 0; i < 9; ++i) adder.add_scalar(system, kBoxSums + i, atom, -strain[i / 3][i % 3]);
  }
}

// The arrays are the gradients for the coordinates, and for the sources.
template <class S>
struct SourceReader {
  using Scalar = Like<S, double>;

  double background_factor;
  Batch batch;
  int width;
  ScalarSums layout;
  const MeshFrame<Scalar>* frames;

  TORCHFF_DEVICE Scalar background(int64_t system, const Scalar& charge) const {
    return background_factor * charge / frames[system].volume;
  }
  TORCHFF_DEVICE Scalar per_volume(int64_t system, const Scalar* scalars) const {
    return scalars[kEnergy] + background(system, scalars[kNetCharge]) * scalars[kNetCharge];
  }
  TORCHFF_DEVICE double energy(int64_t system, const Scalar* scalars) const {
    return result_of(per_volume(system, scalars) + scalars[kSelfEnergy]);
  }
  TORCHFF_DEVICE Mat3<double> d_box(int64_t system, const Scalar* scalars) const {
    return mesh_box_gradient(frames[system].inverse_box, Mat3<Scalar>::load(scalars + kBoxSums),
                             per_volume(system, scalars));
  }
  TORCHFF_DEVICE void write(const double* sums, int array, int64_t index, Real<S>& place) const {
    if (array == 0 || index % width) return;
    const int64_t system = batch.system_of(index / width);
    const Scalar uniform = background(system, layout.total<Scalar>(sums, system, kNetCharge));
    place = Real<S>(place + 2 * result_of(uniform));
  }
};

template <class S>
void finish_sum(const Work& work, const SourceInputs<S>& inputs, const Results& results,
                const SelfTerms& self, const ScalarSums& scalars,
                const MeshFrame<Like<S, double>>* frames, const double* sums,
                const Status& status) {
  const int64_t atoms = inputs.system.atoms;
  const Outputs<Real<S>, 2> outputs{scalars,
                                    results.energy(),
                                    inputs.d_box,
                                    {inputs.d_coords, inputs.d_sources},
                                    {3 * atoms, inputs.width() * atoms}};
  finish(work, outputs,
         SourceReader<S>{self.background, inputs.system, inputs.width(), scalars, frames}, sums,
         status);
}

}  // namespace torchff::TORCHFF_ISA
