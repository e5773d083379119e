// Refuses a search whose result could not be held, before any of it is kept.
//
// No formula for the density suits crystals, droplets, sheets and atoms that sit on one another.
// So a search that could be large first counts the neighbors of about one cluster in a thousand.
#pragma once

#include <atomic>

#include "common/batch.h"
#include "common/list_rules.h"
#include "common/memory.h"

namespace torchff::TORCHFF_ISA {

// A tile is a pair of clusters, and a group is the tiles of one cluster and one shift.
struct SearchSize {
  double groups = 0, tiles = 0, pairs = 0;
};

// One for each call, which the threads and the systems of a batch share.
class SearchGuard {
 public:
  // `bytes` has what the call holds for each group, tile and pair.
  SearchGuard(const Batch& batch, double cutoff, const SearchSize& bytes,
              double most_pairs = kMostPairs)
      : batch_(batch), cutoff_(cutoff), most_pairs_(most_pairs), bytes_(bytes) {}

  // A pair of atoms can be met in `images` images, and is kept in at most `kept` of them.
  template <class Search>
  void foresee(const Search& search, int64_t atoms, double images, double kept) const {
    constexpr double kFewPairs = 1 << 24;
    constexpr int64_t kLeastSamples = 4, kWidestStride = 1024;
    const double all_pairs = square(double(atoms)) / 2;
    if (all_pairs * images <= kFewPairs) return;
    const int64_t stride =
        std::clamp<int64_t>(search.grid.size() / kLeastSamples, 1, kWidestStride);
    SearchSize size;
    search.sample(stride, [&](const auto* first, const auto* last) {
      int64_t pairs = 0;
      for (const auto* tile = first; tile < last; ++tile)
        pairs += __builtin_popcount(tile->allowed & tile->near);
      size.groups += stride, size.tiles += stride * (last - first);
      size.pairs = std::min(size.pairs + stride * pairs, all_pairs * kept);
      check_counts(size);  // at once, since even the sample may be vast
    });
    check_room(size);
  }

  // Takes note of what a system's search has found, for the sake of those that follow.
  void add(int64_t system, const SearchSize& size) {
    // An atomic sum would show in the time of a small molecule, so one of those stands for several.
    constexpr int64_t kFewTiles = 256, kSmallStride = 32;
    const int64_t weight = size.tiles < kFewTiles ? kSmallStride : 1;
    if (batch_.systems == 1 || system % weight != 0) return;
    check_counts(size), check_room(size);
    tiles_held_.fetch_add(weight * int64_t(size.tiles), std::memory_order_relaxed);
    bytes_held_.fetch_add(weight * int64_t(bytes_of(size)), std::memory_order_relaxed);
  }

 private:
  const Batch batch_;
  const double cutoff_, most_pairs_;
  const SearchSize bytes_;
  std::atomic<int64_t> tiles_held_ = 0, bytes_held_ = 0;
  mutable std::atomic<double> memory_left_ = -1;  // asked for once

  double bytes_of(const SearchSize& size) const {
    return size.groups * bytes_.groups + size.tiles * bytes_.tiles + size.pairs * bytes_.pairs;
  }

  // Frames are taken to be alike, so the first speaks for all.
  double in_batch(double own, const std::atomic<int64_t>& held) const {
    return std::max(own * batch_.frames, own + held.load(std::memory_order_relaxed));
  }

  void check_counts(const SearchSize& size) const {
    if (size.pairs > most_pairs_) refuse_crowd(most_pairs_, "pairs", cutoff_, batch_.atoms);
    if (in_batch(size.tiles, tiles_held_) > kMostTiles)
      refuse_crowd(kMostTiles, "pairs of clusters", cutoff_, batch_.atoms);
  }

  void check_room(const SearchSize& size) const {
    const double bytes = in_batch(bytes_of(size), bytes_held_);
    if (bytes <= kUncheckedBytes) return;
    if (memory_left_ < 0) memory_left_ = memory_left();
    if (bytes > memory_left_) refuse_memory(kPairsInReach, bytes, memory_left_, kAskForUnits);
  }
};

}  // namespace torchff::TORCHFF_ISA
