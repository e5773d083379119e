// The dispersion tail's kernels on a GPU.
#pragma once

#include "common/cuda/sums.h"
#include "vdw/tail_inputs.h"

namespace torchff::TORCHFF_ISA {

// The energy is summed for a unit density. Each atom's moments follow it among the scalars.
inline constexpr int kFirstMoment = 1;
static_assert(kFirstMoment + Tail::kMoments <= kScalars);

template <class S>
struct TailKernel {
  using Scalar = Like<S, double>;

  TailInputs<S> inputs;
  ScalarSums layout;
  Mat3<Scalar>* boxes;

  TORCHFF_DEVICE Scalar density(int64_t system) const {
    return tail_density(inputs.batch.size(system), boxes[system]);
  }
  TORCHFF_DEVICE Scalar total(int64_t system, const Scalar* scalars) const {
    Scalar d_moments[Tail::kMoments];
    return (scalars[kEnergy] + inputs.unit.of_moments(scalars + kFirstMoment, d_moments)) *
           density(system);
  }
  TORCHFF_DEVICE double energy(int64_t system, const Scalar* scalars) const {
    return result_of(total(system, scalars));
  }
  TORCHFF_DEVICE Mat3<double> d_box(int64_t system, const Scalar* scalars) const {
    return tail_box_gradient(boxes[system], total(system, scalars));
  }
  // The other gradients are already in their places.
  TORCHFF_DEVICE void write(const double*, int, int64_t, Real<S>&) const {}
};

template <class S>
__global__ void prepare_tail(TailKernel<S> tail, double* sums, int64_t sum_count, Status status) {
  clear(sums, sum_count);
  status.begin(tail.inputs.batch, [&](int64_t system) {
    const Reals<S> box = tail.inputs.box.from(9 * system);
    tail.boxes[system] = box.box_with(status.checked_box(box.parts[0]));
  });
}

template <class S>
__global__ void sum_tail_moments(TailInputs<S> inputs, Adder<double> adder) {
  const int64_t atoms = inputs.batch.atoms;
  TORCHFF_EACH_ITEM_IN_WARPS(atom, atoms) {
    const int system = int(inputs.batch.system_of(std::min(atom, atoms - 1)));
    Like<S, double> moments[Tail::kMoments]{}, own_pair = 0;
    if (atom < atoms) own_pair = inputs.add_atom(atom, moments);
    adder.add_over_warp(system, kEnergy, warp_index(), own_pair);
    TORCHFF_UNROLL
    for (int k = 0; k < Tail::kMoments; ++k)
      adder.add_over_warp(system, kFirstMoment + k, warp_index(), moments[k]);
  }
}

template <class S>
__global__ void tail_of_atoms(TailKernel<S> tail, const double* sums) {
  using Scalar = Like<S, double>;
  TORCHFF_EACH_ITEM(atom, tail.inputs.batch.atoms) {
    const int64_t system = tail.inputs.batch.system_of(atom);
    Scalar moments[Tail::kMoments], d_moments[Tail::kMoments];
    for (int k = 0; k < Tail::kMoments; ++k)
      moments[k] = tail.layout.template total<Scalar>(sums, system, kFirstMoment + k);
    tail.inputs.unit.of_moments(moments, d_moments);
    tail.inputs.write_atom(tail.density(system), d_moments, atom);
  }
}

// Whole numbers add up exactly, in any order. A warp adds once for each count that it holds.
static __global__ void count_types(Indices types, Batch batch, double* counts, Status status) {
  TORCHFF_EACH_ITEM_IN_WARPS(atom, batch.atoms) {
    const bool valid = atom < batch.atoms && status.in_range(types, types.values[atom], atom);
    const int64_t place = valid ? batch.system_of(atom) * types.limit + types.values[atom] : -1;
    for (unsigned left = ballot(valid); left;) {
      const int leader = lowest_bit(left);
      const unsigned alike = ballot(place == from_lane(place, leader));
      if (lane_index() == leader) atomicAdd(counts + place, double(__popc(alike)));
      left &= ~alike;
    }
  }
}

template <class S>
__global__ void tail_of_types(TailKernel<S> tail, const double* counts, Adder<double> adder) {
  const int64_t types = tail.inputs.type_count, entries = tail.inputs.batch.systems * square(types);
  TORCHFF_EACH_ITEM_IN_WARPS(entry, entries) {
    const int system = int(std::min(entry, entries - 1) / square(types));
    Like<S, double> energy = 0;
    if (entry < entries)
      energy = tail.inputs.write_entry(tail.density(system), counts + system * types, entry);
    adder.add_over_warp(system, kEnergy, warp_index(), energy);
  }
}

template <class S>
void lennard_jones_tail(const Call& call, Results& results) {
  Work work(call);
  const TailInputs<S> inputs(call, results);
  const Batch& batch = inputs.batch;
  const ScalarSums scalars = ScalarSums::of(batch);
  const TailKernel<S> tail{inputs, scalars, work.allocate<Mat3<Like<S, double>>>(batch.systems)};
  const int64_t scalar_count = kParts<S> * scalars.size(),
                sum_count = scalar_count + batch.systems * inputs.type_count;
  const int64_t size = inputs.typed ? batch.systems * square(inputs.type_count) : batch.atoms;
  double *sums = work.allocate<double>(sum_count), *counts = sums + scalar_count;
  const Status status = work.new_status(batch);

  work.over_items(prepare_tail<S>, sum_count, tail, sums, sum_count, status);
  if (inputs.typed) {
    const Indices types{inputs.types, inputs.type_count, "atom_types"};
    work.over_items(count_types, batch.atoms, types, batch, counts, status);
  }
  accumulate(work, sums, scalar_count, scalars, [&](const Adder<double>& adder) {
    if (inputs.typed) return work.over_items(tail_of_types<S>, size, tail, counts, adder);
    work.over_items(sum_tail_moments<S>, size, inputs, adder);
  });
  if (inputs.wants_atoms()) work.over_items(tail_of_atoms<S>, size, tail, sums);
  const Outputs<Real<S>, 3> outputs{scalars,
                                    results.energy(),
                                    inputs.d_box,
                                    {inputs.d_values[0], inputs.d_values[1], inputs.d_values[2]},
                                    {size, size, size}};
  finish(work, outputs, tail, sums, status);
}

}  // namespace torchff::TORCHFF_ISA
