// Sorts distinct keys, if a flag on the device says so. The time does not depend on their spread.
#pragma once

#include "common/cuda/warp.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int kRunLength = 256, kRunsPerMerge = 16;

// A key's place in its run is the number of smaller keys there.
static __global__ void __launch_bounds__(kRunLength)
    sort_runs(const uint64_t* keys, uint64_t* sorted, int64_t count, const int* enabled) {
  __shared__ uint64_t run[kRunLength];
  if (!*enabled) return;
  const int64_t start = int64_t(blockIdx.x) * kRunLength;
  const int size = int(std::min(count - start, int64_t(kRunLength))), own = threadIdx.x;
  if (own < size) run[own] = keys[start + own];
  __syncthreads();
  if (own >= size) return;
  const uint64_t key = run[own];
  int rank = 0;
  for (int i = 0; i < size; ++i) rank += run[i] < key;
  sorted[start + rank] = key;
}

// The same over several sorted runs, by bisections that advance together to overlap their loads.
static __global__ void merge_runs(const uint64_t* __restrict__ keys, uint64_t* sorted,
                                  int64_t count, int64_t length, const int* enabled) {
  if (!*enabled) return;
  TORCHFF_EACH_ITEM(index, count) {
    const uint64_t key = keys[index];
    const int64_t start = index - index % (length * kRunsPerMerge);
    int32_t smaller[kRunsPerMerge]{};
    for (int64_t step = length; step > 0; step /= 2) {
      TORCHFF_UNROLL
      for (int run = 0; run < kRunsPerMerge; ++run) {
        const int64_t probe = start + run * length + smaller[run] + step - 1;
        if (smaller[run] < length && probe < count && keys[probe] < key)
          smaller[run] += int32_t(step);
      }
    }
    int64_t place = start;
    TORCHFF_UNROLL
    for (int run = 0; run < kRunsPerMerge; ++run) place += smaller[run];
    sorted[place] = key;
  }
}

// Overwrites `keys`, and returns where the result will be.
inline const uint64_t* sort_keys(Stream& stream, uint64_t* keys, int64_t count,
                                 const int* enabled) {
  uint64_t* sorted = stream.allocate<uint64_t>(count);
  stream.launch(sort_runs, divide_up(count, kRunLength), kRunLength, keys, sorted, count, enabled);
  for (int64_t length = kRunLength; length < count; length *= kRunsPerMerge) {
    stream.over_items(merge_runs, count, sorted, keys, count, length, enabled);
    std::swap(keys, sorted);
  }
  return sorted;
}

}  // namespace torchff::TORCHFF_ISA
