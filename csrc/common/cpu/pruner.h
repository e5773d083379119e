// Drops the neighbors of a group that have no pair within the cutoff just now. Testing one costs
// about a fifth of evaluating it, so those that were within it when the list was built are just
// kept.
#pragma once

#include "common/cpu/cluster_list.h"
#include "common/cpu/quads.h"

namespace torchff::TORCHFF_ISA {

// A cluster's record has `kRecord` values, and begins with runs of x, y and z.
template <class T, int kRecord>
class Pruner {
 public:
  Pruner(const ClusterList& list, const T* records, double cutoff)
      : list_(list),
        records_(records),
        // With room for sums that round otherwise in the kernel.
        limit_(T(square(cutoff) * (1 + 8 * std::numeric_limits<T>::epsilon()))) {}

  // A copy of the group, which counts its words from `words()`. Its clusters have been checked.
  TORCHFF_INLINE Group pruned(const Group group, const Vec3<T>& shift) {
    if (room_ < group.end - group.begin) grow(group.end - group.begin);
    const Vec3<Tile> own = own_atoms(records_ + int64_t(group.cluster) * kRecord, shift);
    const auto is_near = [own, limit = Tile(limit_), records = records_](
                             int64_t cluster, uint32_t pairs) TORCHFF_LAMBDA {
      const Tile r2 = squared_norm(other_atoms(records + cluster * kRecord) - own);
      return (bits_at_most(r2, limit) & pairs) != 0;
    };
    const int32_t* words = list_.words;
    const uint64_t clusters = list_.header->clusters;
    int32_t *const kept = words_.data(), *next = kept;
    // Each word is read once a call, so it comes from far away.
    for (int64_t i = group.begin; i < group.end; i += kWordsPerLine)
      __builtin_prefetch(words + std::min<int64_t>(i + kWordsAhead, list_.header->words));
    uint32_t highest = 0;
    for (int64_t i = group.begin; i < group.fringe; ++i)
      highest = std::max(highest, uint32_t(*next++ = words[i]));
    if (highest >= clusters) refuse_list();
    for (int64_t i = group.fringe; i < group.masked; ++i) {
      const uint32_t cluster = *next = words[i];
      if (cluster >= clusters) refuse_list();
      next += is_near(cluster, kAllPairs);
    }
    const int32_t masked = int32_t(next - kept);
    for (int64_t i = group.masked; i + 1 < group.end; i += 2) {
      const uint32_t cluster = next[0] = words[i], pairs = next[1] = words[i + 1];
      if (cluster >= clusters) refuse_list();
      next += 2 * is_near(cluster, pairs);
    }
    Group rest = group;
    rest.begin = 0, rest.fringe = rest.masked = masked, rest.end = int32_t(next - kept);
    return rest;
  }

  const int32_t* words() const { return words_.data(); }

 private:
  using Tile = Pack<T, kClusterSize * kClusterSize>;
  static constexpr int kWordsPerLine = 16, kWordsAhead = 256;

  const ClusterList& list_;
  const T* records_;
  const T limit_;
  Buffer<int32_t> words_;
  int64_t room_ = 0;

  void grow(int64_t needed) { words_ = Buffer<int32_t>(room_ = 2 * needed); }
};

}  // namespace torchff::TORCHFF_ISA
