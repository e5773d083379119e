// Running totals.
#pragma once

#include "common/cuda/warp.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int kScanThreads = 256;

// One block. Replaces each of `count` values with the sum of those before it, and writes the whole
// sum after the last.
template <class I>
__global__ void __launch_bounds__(kScanThreads) running_totals(I* values, int64_t count) {
  __shared__ I warp_totals[kScanThreads / kWarpSize];
  const int64_t share = divide_up(count, kScanThreads);
  const int64_t begin = std::min(count, threadIdx.x * share), end = std::min(count, begin + share);
  I own = 0;
  for (int64_t i = begin; i < end; ++i) own += values[i];
  I before = sum_below(own);
  if (lane_index() == kWarpSize - 1) warp_totals[warp_index()] = before + own;
  __syncthreads();
  for (int warp = 0; warp < warp_index(); ++warp) before += warp_totals[warp];
  for (int64_t i = begin; i < end; ++i) {
    const I value = values[i];
    values[i] = before;
    before += value;
  }
  if (threadIdx.x == kScanThreads - 1) values[count] = before;
}

template <class I>
void scan(const Stream& stream, I* values, int64_t count) {
  stream.launch(running_totals<I>, 1, kScanThreads, values, count);
}

}  // namespace torchff::TORCHFF_ISA
