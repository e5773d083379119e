// What the lattice sums share on a GPU: their cells, their self terms, and the gradients.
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

// Writes a system's frame, and returns its box.
template <class S>
TORCHFF_DEVICE Mat3<double> set_frame(const SourceInputs<S>& inputs, int64_t system,
                                      MeshFrame<Like<S, double>>* frames, const Status& status) {
  const Mat3<double> checked = status.checked_box(inputs.system.box_of(system));
  const auto box = inputs.box.from(9 * system).box_with(checked);
  frames[system] = {inverse(box), abs(determinant(box))};
  return checked;
}

// An atom's place along the lattice vectors. One that is refused goes to the origin.
template <class S>
TORCHFF_DEVICE Vec3<Like<S, double>> checked_turns(const SourceInputs<S>& inputs, int64_t atom,
                                                   const MeshFrame<Like<S, double>>& frame,
                                                   const Status& status) {
  const auto turns = inputs.coords.template row<double>(atom) * frame.inverse_box;
  if (is_near_enough(value_of(turns))) return turns;
  if (status.is_finite(inputs.system, atom))
    status.fail(Problem::kFarAtom, nullptr, atom, norm(value_of(turns)));
  return {};
}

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

// One call's scalars on the device. Its first kernel must clear `values`, and set the frames.
template <class S>
struct SourceSums {
  Work& work;
  const SourceInputs<S>& inputs;
  const ScalarSums layout = ScalarSums::of(inputs.system);
  const int64_t count = kParts<S> * layout.size();
  double* const values = work.allocate<double>(count);
  MeshFrame<Like<S, double>>* const frames =
      work.allocate<MeshFrame<Like<S, double>>>(inputs.system.systems);
  const Status status = work.new_status(inputs.system);

  template <class Launch>
  void add(const Launch& launch) const {
    accumulate(work, values, count, layout, launch);
  }

  void write(const Results& results, const SelfTerms& self) const {
    const int64_t atoms = inputs.system.atoms;
    const Outputs<Real<S>, 2> outputs{layout,
                                      results.energy(),
                                      inputs.d_box,
                                      {inputs.d_coords, inputs.d_sources},
                                      {3 * atoms, inputs.width() * atoms}};
    const SourceReader<S> reader{self.background, inputs.system, inputs.width(), layout, frames};
    finish(work, outputs, reader, values, status);
  }
};

}  // namespace torchff::TORCHFF_ISA
