// Local frames on a GPU: a thread for each atom, with the listed driver's cells and sums.
#pragma once

#include "common/cuda/listed.h"
#include "frames/frame_inputs.h"

namespace torchff::TORCHFF_ISA {

struct FailFrame {
  Status status;

  TORCHFF_DEVICE bool index(const char* name, int64_t limit, int64_t index, int64_t row) const {
    status.fail(Problem::kIndex, name, limit, index, row);
    return false;
  }
  TORCHFF_DEVICE bool atoms(const char* name, int64_t first, int64_t other, int64_t row) const {
    status.fail(Problem::kMixedRow, name, first, other, row);
    return false;
  }
};

template <class S>
struct FrameKernel {
  using T = Real<S>;

  FrameInputs<S> in;
  ListedReader<S, 3> layout;
  Status status;

  TORCHFF_DEVICE double run(int64_t atom, const Adder<double>& adder, int& system,
                            Mat3<double>& d_basis) const {
    FrameRow row;
    system = int(in.system.system_of(atom));
    if (!status.is_finite(in.system, atom) || !in.load_row(atom, system, row, FailFrame{status}))
      return 0;
    const LinkCell<S>* cell = in.system.box ? layout.cells + system : nullptr;
    Vec3<S> links[3];
    S local[kPackedMoments], weights[kPackedMoments];
    TORCHFF_UNROLL
    for (int k = 0; k < 3; ++k) links[k] = in.link(atom, row.ends[k], cell);
    const int64_t start = atom * in.width;
    TORCHFF_UNROLL
    for (int k = 0; k < kPackedMoments; ++k) {
      local[k] = k < in.width ? in.local[start + k] : S(0);
      weights[k] = k < in.width ? in.weights[start + k] : S(0);
    }
    const S energy =
        weigh_rotated_moments(row.rule<S>(), links, local, weights, in.needs_links(), in.d_local);

    TORCHFF_UNROLL
    for (int k = 0; k < kPackedMoments; ++k) {
      if (k < in.width && in.d_local) in.d_local[start + k] = result_of(local[k]);
      if (k < in.width && in.d_weights) in.d_weights[start + k] = result_of(weights[k]);
    }
    Vec3<T> own{};
    TORCHFF_UNROLL
    for (int k = 0; k < 3; ++k) {
      if (!in.needs_links() || row.ends[k] == atom) break;
      const Vec3<T> d_link = result_of(links[k]);
      own -= d_link;
      add_gradient(adder, row.ends[k], d_link);
      if (in.d_box) in.add_steps(atom, row.ends[k], *cell, d_link, d_basis);
    }
    add_gradient(adder, atom, own);
    return result_of(energy);
  }

 private:
  TORCHFF_DEVICE void add_gradient(const Adder<double>& adder, int64_t atom,
                                   const Vec3<T>& gradient) const {
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      if (in.d_coords) adder.add(layout.segments[0].at(3 * atom + axis), gradient[axis]);
    }
  }
};

template <class S>
__global__ void __launch_bounds__(kBlockSize)
    rotate_atoms(const __grid_constant__ FrameKernel<S> kernel, Adder<double> adder) {
  TORCHFF_EACH_ITEM_IN_WARPS(atom, kernel.in.system.atoms) {
    int system = 0;
    Mat3<double> d_basis{};
    const bool exists = atom < kernel.in.system.atoms;
    const double energy = exists ? kernel.run(atom, adder, system, d_basis) : 0;
    adder.add_over_warp(system, kEnergy, warp_index(), energy);
    if (kernel.in.d_box) adder.add_box_over_warp(system, warp_index(), d_basis);
  }
}

template <class S>
void run_frames(const Call& call, Results& results) {
  using T = Real<S>;
  Work work(call);
  const FrameInputs<S> in(call, results);
  const System<T>& system = in.system;

  LinkCell<S>* cells = work.allocate<LinkCell<S>>(system.box ? system.systems : 0);
  ListedReader<S, 3> layout{cells, {}};
  const ScalarSums scalars = ScalarSums::of(system);
  const int64_t moments = system.atoms * in.width;
  const Outputs<T, 3> outputs{scalars,
                              results.energy(),
                              in.d_box,
                              {in.d_coords, in.d_local, in.d_weights},
                              {3 * system.atoms, moments, moments},
                              results.adds()};
  int64_t sum_count = scalars.size();
  if (in.d_coords) layout.segments[0] = Segment::append(sum_count, 3 * system.atoms);

  double* sums = work.allocate<double>(sum_count);
  const Status status = work.new_status(system);
  const FrameKernel<S> kernel{in, layout, status};
  work.over_items(prepare_rows<S>, sum_count, Batch(system), in.box, false, cells, sums, sum_count,
                  status);
  accumulate(work, sums, sum_count, scalars, [&](const Adder<double>& adder) {
    work.over_items(rotate_atoms<S>, system.atoms, kernel, adder);
  });
  finish(work, outputs, layout, sums, status);
}

}  // namespace torchff::TORCHFF_ISA
