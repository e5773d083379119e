// A thread's place in the grid, and exchanges within a warp. All 32 lanes must take part in each.
#pragma once

#include "common/cuda/stream.h"
#include "common/dual.h"

#define TORCHFF_DEVICE __device__ __forceinline__

#ifdef __CUDACC__
#define TORCHFF_UNROLL_TWICE _Pragma("unroll 2")
#else
#define TORCHFF_UNROLL_TWICE
#endif

// Deals the numbers below `count` out to the threads of the grid.
#define TORCHFF_EACH_ITEM(index, count) \
  for (int64_t index = thread_index(); index < (count); index += int64_t(gridDim.x) * blockDim.x)

// The same for whole warps, so that all lanes can exchange values. The last indices are too large.
#define TORCHFF_EACH_ITEM_IN_WARPS(index, count) \
  TORCHFF_EACH_ITEM(index, divide_up(count, kWarpSize) * kWarpSize)

namespace torchff::TORCHFF_ISA {

inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

TORCHFF_DEVICE int64_t thread_index() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }
TORCHFF_DEVICE int64_t warp_index() { return thread_index() / kWarpSize; }
TORCHFF_DEVICE int lane_index() { return int(threadIdx.x % kWarpSize); }
TORCHFF_DEVICE unsigned lower_lanes() { return (1u << lane_index()) - 1; }

TORCHFF_DEVICE unsigned ballot(bool vote) { return __ballot_sync(kAllLanes, vote); }
TORCHFF_DEVICE int lowest_bit(unsigned bits) { return __ffs(bits) - 1; }

// `lane` counts within the caller's own run of kWidth lanes, and wraps around.
template <int kWidth = kWarpSize, class T>
TORCHFF_DEVICE T from_lane(T value, int lane) {
  return __shfl_sync(kAllLanes, value, lane, kWidth);
}

template <int kWidth = kWarpSize, class T>
TORCHFF_DEVICE Dual<T> from_lane(const Dual<T>& x, int lane) {
  return {from_lane<kWidth>(x.value, lane), from_lane<kWidth>(x.tangent, lane)};
}

// Over each run of kWidth lanes. All of them get the result.
template <int kWidth = kWarpSize, class T, class Combine>
TORCHFF_DEVICE T warp_reduce(T value, const Combine& combine) {
  TORCHFF_UNROLL
  for (int distance = kWidth / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

template <int kWidth = kWarpSize, class S>
TORCHFF_DEVICE S warp_sum(const S& x) {
  const auto add = [](Real<S> a, Real<S> b) { return a + b; };
  return from_parts<S>([&](int part) { return warp_reduce<kWidth>(part_of(x, part), add); });
}

// The sum over the lanes below this one.
template <class T>
TORCHFF_DEVICE T sum_below(T value) {
  T total = value;
  TORCHFF_UNROLL
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const T earlier = __shfl_up_sync(kAllLanes, total, distance);
    if (lane_index() >= distance) total += earlier;
  }
  return total - value;
}

}  // namespace torchff::TORCHFF_ISA
