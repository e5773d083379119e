// The dispersion tail's kernels on a GPU.
#pragma once

#include "common/cuda/sums.h"
#include "vdw/tail_inputs.h"

namespace torchff::TORCHFF_ISA {

// The energy is summed for a unit volume. Each atom's moments follow it among the scalars.
inline constexpr int kFirstMoment = 1;
static_assert(kFirstMoment + Tail::kMoments <= kScalars);

template <class T>
struct TailReader {
  TailInputs<T> inputs;
  Mat3<double>* box;

  TORCHFF_DEVICE double volume() const { return abs(determinant(*box)); }
  TORCHFF_DEVICE double energy(const double* scalars) const {
    double d_moments[Tail::kMoments];
    return (scalars[kEnergy] + inputs.unit.of_moments(scalars + kFirstMoment, d_moments)) /
           volume();
  }
  TORCHFF_DEVICE Mat3<double> d_box(const double* scalars) const {
    return transpose(inverse(*box)) * -energy(scalars);
  }
  TORCHFF_DEVICE void write(const double*, int, int64_t, T& place) const {
    place = T(place / volume());
  }
};

template <class T>
__global__ void prepare_tail(TailReader<T> tail, double* sums, int64_t sum_count, Status status) {
  clear(sums, sum_count);
  if (thread_index() != 0) return;
  *status.failed = 0;
  *tail.box = status.checked_box(tail.inputs.box);
}

template <class T>
__global__ void sum_tail_moments(TailInputs<T> inputs, Adder<double> adder) {
  double moments[Tail::kMoments]{}, own_pairs = 0;
  TORCHFF_EACH_ITEM(atom, inputs.atoms) {
    own_pairs += inputs.unit.add_atom(inputs.sigma[atom], inputs.epsilon[atom], moments);
  }
  adder.add_over_warp(kEnergy, warp_index(), own_pairs);
  TORCHFF_UNROLL
  for (int k = 0; k < Tail::kMoments; ++k)
    adder.add_over_warp(kFirstMoment + k, warp_index(), moments[k]);
}

template <class T>
__global__ void tail_of_atoms(TailInputs<T> inputs, const double* sums) {
  const double own = scalar_total(sums, lane_index() % kScalars);
  double moments[Tail::kMoments], d_moments[Tail::kMoments];
  TORCHFF_UNROLL
  for (int k = 0; k < Tail::kMoments; ++k) moments[k] = from_lane(own, kFirstMoment + k);
  inputs.unit.of_moments(moments, d_moments);
  TORCHFF_EACH_ITEM(atom, inputs.atoms) inputs.write_atom(inputs.unit, d_moments, atom);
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

template <class T>
__global__ void tail_of_types(TailInputs<T> inputs, const double* counts, Adder<double> adder) {
  double energy = 0;
  TORCHFF_EACH_ITEM(entry, square(inputs.type_count))
  energy += inputs.write_entry(inputs.unit, counts, entry);
  adder.add_over_warp(kEnergy, warp_index(), energy);
}

template <class T>
void lennard_jones_tail(const Call& call, Results& results) {
  Work work(call);
  const TailInputs<T> inputs(call, results);
  const TailReader<T> reader{inputs, work.allocate<Mat3<double>>(1)};
  const int64_t sum_count = kScalarSums + inputs.type_count;
  const int64_t size = inputs.typed ? square(inputs.type_count) : inputs.atoms;
  double *sums = work.allocate<double>(sum_count), *counts = sums + kScalarSums;
  const Status status = work.new_status();

  work.over_items(prepare_tail<T>, sum_count, reader, sums, sum_count, status);
  if (inputs.typed) {
    const Indices types{inputs.types, inputs.type_count, "atom_types"};
    work.over_items(count_types, inputs.atoms, types, inputs.atoms, counts, status);
  }
  accumulate(work, sums, kScalarSums, [&](const Adder<double>& adder) {
    if (inputs.typed) return work.over_items(tail_of_types<T>, size, inputs, counts, adder);
    work.over_items(sum_tail_moments<T>, size, inputs, adder);
  });
  if (!inputs.typed && (inputs.d_sigma || inputs.d_epsilon)) {
    work.over_items(tail_of_atoms<T>, size, inputs, sums);
  }
  finish(work,
         Outputs<T, 2>{
             results.energy(), inputs.d_box, {inputs.d_sigma, inputs.d_epsilon}, {size, size}},
         reader, sums, status);
}

}  // namespace torchff::TORCHFF_ISA
