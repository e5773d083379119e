// Dynamics on a GPU: a thread for each free atom or water, and a warp for each group.
#pragma once

#include "common/cuda/faults.h"
#include "md/advance.h"
#include "md/normals.h"

namespace torchff::TORCHFF_ISA {

__global__ void fill_normals(Normals normals) {
  TORCHFF_EACH_ITEM(index, normals.replicas * normals.columns) {
    const int64_t replica = index / normals.columns, column = index % normals.columns;
    float values[4];
    normals.draw(*normals.step, replica, uint32_t(column), values, 1);
    to_normal_pair(values[0], values[1]), to_normal_pair(values[2], values[3]);
    TORCHFF_UNROLL
    for (int k = 0; k < 4; ++k) normals.row(replica, k)[column] = values[k];
  }
}

inline void draw_normals(const Call& call) {
  const Work work(call);
  const Normals normals = Normals::checked_from(call);
  work.over_items(fill_normals, normals.replicas * normals.columns, normals);
}

// Advance is compiled for the host too, where these are never called.
#if defined(__CUDACC__) && !defined(__CUDA_ARCH__)
#define TORCHFF_ON_DEVICE(expression) true
#else
#define TORCHFF_ON_DEVICE(expression) (expression)
#endif

struct Warp {
  static constexpr int kSize = kWarpSize;

  int lane;

  TORCHFF_INLINE int rank() const { return lane; }
  TORCHFF_INLINE bool wait() const { return TORCHFF_ON_DEVICE((__syncwarp(), true)); }
  TORCHFF_INLINE bool all(bool vote) const { return wait() && TORCHFF_ON_DEVICE(!ballot(!vote)); }
};

struct HighestAtom {
  int32_t* highest;

  TORCHFF_INLINE bool operator()(int32_t atom) const {
    return TORCHFF_ON_DEVICE(atomicMax(highest, atom));
  }
};

#undef TORCHFF_ON_DEVICE

template <class T>
TORCHFF_INLINE int64_t warps_for_replica(const AdvanceInputs<T>& in) {
  return in.groups() + divide_up(in.waters.rows, kWarpSize) +
         divide_up(in.free_atoms.rows, kWarpSize);
}

// The groups come first, since they take longest.
template <class T>
__global__ void __launch_bounds__(kBlockSize)
    advance_all(const __grid_constant__ AdvanceInputs<T> in) {
  const int64_t warps = warps_for_replica(in), replica = warp_index() / warps;
  if (in.fault[kStopped] || replica >= in.replicas) return;
  const HighestAtom report{in.fault + kFailedAtom};
  const Advance<T, HighestAtom> advance{in, in.replica(replica), report};
  const int64_t warp = warp_index() % warps;
  if (warp < in.groups()) return advance.group(warp, Warp{lane_index()});
  const int64_t water = (warp - in.groups()) * kWarpSize + lane_index();
  const int64_t atom = water - divide_up(in.waters.rows, kWarpSize) * kWarpSize;
  if (water < in.waters.rows) advance.template waters<OneLane>(water);
  if (atom >= 0 && atom < in.free_atoms.rows) advance.template free_atoms<OneLane>(atom);
}

template <class T>
__global__ void conclude_step(const __grid_constant__ AdvanceInputs<T> in) {
  in.conclude();
}

template <class T>
void advance_atoms(const Call& call) {
  const Work work(call);
  const AdvanceInputs<T> in(call);
  work.over_warps(advance_all<T>, in.replicas * warps_for_replica(in), in);
  work.launch(conclude_step<T>, 1, 1, in);
}

}  // namespace torchff::TORCHFF_ISA
