// The dispersion tail's kernels on a GPU.
#pragma once

#include "common/cuda/sums.h"
#include "vdw/tail_inputs.h"

namespace torchff::TORCHFF_ISA {

// The energy is summed for a unit volume. Each atom's moments follow it among the scalars.
inline constexpr int kFirstMoment = 1;
static_assert(kFirstMoment + Tail::kMoments <= kScalars);

template <class S>
struct TailKernel {
  using Scalar = Like<S, double>;

  TailInputs<S> inputs;
  Mat3<Scalar>* box;

  TORCHFF_DEVICE Scalar volume() const { return abs(determinant(*box)); }
  TORCHFF_DEVICE Scalar total(const Scalar* scalars) const {
    Scalar d_moments[Tail::kMoments];
    return (scalars[kEnergy] + inputs.unit.of_moments(scalars + kFirstMoment, d_moments)) /
           volume();
  }
  TORCHFF_DEVICE double energy(const Scalar* scalars) const { return result_of(total(scalars)); }
  TORCHFF_DEVICE Mat3<double> d_box(const Scalar* scalars) const {
    return tail_box_gradient(*box, total(scalars));
  }
  // The other gradients are already in their places.
  TORCHFF_DEVICE void write(const double*, int, int64_t, Real<S>&) const {}
};

template <class S>
__global__ void prepare_tail(TailKernel<S> tail, double* sums, int64_t sum_count, Status status) {
  clear(sums, sum_count);
  if (thread_index() != 0) return;
  *status.failed = 0;
  *tail.box = tail.inputs.box.box_with(status.checked_box(tail.inputs.box.parts[0]));
}

template <class S>
__global__ void sum_tail_moments(TailInputs<S> inputs, Adder<double> adder) {
  Like<S, double> moments[Tail::kMoments]{}, own_pairs = 0;
  TORCHFF_EACH_ITEM(atom, inputs.atoms) own_pairs += inputs.add_atom(atom, moments);
  adder.add_over_warp(kEnergy, warp_index(), own_pairs);
  TORCHFF_UNROLL
  for (int k = 0; k < Tail::kMoments; ++k)
    adder.add_over_warp(kFirstMoment + k, warp_index(), moments[k]);
}

template <class S>
__global__ void tail_of_atoms(TailKernel<S> tail, const double* sums) {
  Like<S, double> scalars[kScalars], d_moments[Tail::kMoments];
  load_scalars(sums, scalars);
  tail.inputs.unit.of_moments(scalars + kFirstMoment, d_moments);
  TORCHFF_EACH_ITEM(atom, tail.inputs.atoms) tail.inputs.write_atom(tail.volume(), d_moments, atom);
}

// Whole numbers add up exactly, in any order. A warp adds once for each type that it holds.
static __global__ void count_types(Indices types, int64_t atoms, double* counts, Status status) {
  TORCHFF_EACH_ITEM(atom, divide_up(atoms, kWarpSize) * kWarpSize) {
    const bool valid = atom < atoms && status.in_range(types, types.values[atom], atom);
    const int type = valid ? int(types.values[atom]) : -1;
    for (unsigned left = ballot(valid); left;) {
      const int leader = lowest_bit(left);
      const unsigned alike = ballot(type == from_lane(type, leader));
      if (lane_index() == leader) atomicAdd(counts + type, double(__popc(alike)));
      left &= ~alike;
    }
  }
}

template <class S>
__global__ void tail_of_types(TailKernel<S> tail, const double* counts, Adder<double> adder) {
  Like<S, double> energy = 0;
  TORCHFF_EACH_ITEM(entry, square(tail.inputs.type_count)) {
    energy += tail.inputs.write_entry(tail.volume(), counts, entry);
  }
  adder.add_over_warp(kEnergy, warp_index(), energy);
}

template <class S>
void lennard_jones_tail(const Call& call, Results& results) {
  Work work(call);
  const TailInputs<S> inputs(call, results);
  const TailKernel<S> tail{inputs, work.allocate<Mat3<Like<S, double>>>(1)};
  const int64_t scalar_count = kParts<S> * kScalarSums,
                sum_count = scalar_count + inputs.type_count;
  const int64_t size = inputs.typed ? square(inputs.type_count) : inputs.atoms;
  double *sums = work.allocate<double>(sum_count), *counts = sums + scalar_count;
  const Status status = work.new_status();

  work.over_items(prepare_tail<S>, sum_count, tail, sums, sum_count, status);
  if (inputs.typed) {
    const Indices types{inputs.types, inputs.type_count, "atom_types"};
    work.over_items(count_types, inputs.atoms, types, inputs.atoms, counts, status);
  }
  accumulate(work, sums, scalar_count, [&](const Adder<double>& adder) {
    if (inputs.typed) return work.over_items(tail_of_types<S>, size, tail, counts, adder);
    work.over_items(sum_tail_moments<S>, size, inputs, adder);
  });
  if (!inputs.typed && (inputs.d_sigma || inputs.d_epsilon))
    work.over_items(tail_of_atoms<S>, size, tail, sums);
  const Outputs<Real<S>, 2> outputs{
      results.energy(), inputs.d_box, {inputs.d_sigma, inputs.d_epsilon}, {size, size}};
  finish(work, outputs, tail, sums, status);
}

}  // namespace torchff::TORCHFF_ISA
