// Flat lists of atom pairs. The search runs twice, to count and to write, which fixes their order.
#pragma once

#include "common/cuda/scan.h"
#include "common/cuda/tile_search.h"
#include "nblist/cuda/tree.h"

namespace torchff::TORCHFF_ISA {

struct PairSearch {
  TileList list;
  bool exact;  // or else all that the list holds
  double cutoff;
  bool nearest_only;
  int64_t* starts;  // for each block, its number of pairs and later their place; then the total
};

template <bool kWrites>
__global__ void __launch_bounds__(kBlockSize, 1)
    flatten_tiles(const __grid_constant__ PairSearch search, PairWriter writer) {
  const TileList& list = search.list;
  const TileHeader& header = *list.header;
  if (warp_index() >= list.shape.blocks()) return;
  const int block = int(warp_index());
  int64_t next = kWrites ? search.starts[block] : 0;
  if (!header.failed) {
    const TileSystem& system = list.systems[list.system_of(block)];
    const PairRule rule = PairRule::of(system.brick.cell, search.cutoff, search.nearest_only);
    const Slot* own = list.slots + block * kWarpSize;
    search_own_block(list, [&](const TileEntry& entry) {
      uint32_t pairs = without_exclusions(list, block, entry);
      const int32_t other = list.slots[entry.slot].atom;
      const Vec3<int32_t> shift = shift_of(list, system, entry);
      for (uint32_t left = search.exact ? pairs : 0; left; left &= left - 1) {
        const int bit = lowest_bit(left);
        if (!rule.accepts(&list.origins->x, system.scope.box, system.brick.cell, own[bit].atom,
                          other, shift - own[bit].wrap)) {
          pairs ^= 1u << bit;
        }
      }
      const int count = __popc(pairs);
      if constexpr (kWrites) {
        for (int64_t row = next + sum_below(count); pairs; pairs &= pairs - 1) {
          const Slot& slot = own[lowest_bit(pairs)];
          writer.write(row++, AtomPair::ordered(slot.atom, other, shift - slot.wrap));
        }
      }
      next += warp_sum(count);
    });
  }
  if (!kWrites && lane_index() == 0) search.starts[block] = next;
}

inline PairSearch count_pairs(Work& work, const TileList& list, bool exact, double cutoff,
                              bool nearest_only) {
  const int64_t blocks = list.shape.blocks();
  const PairSearch search{list, exact, cutoff, nearest_only, work.allocate<int64_t>(blocks + 1)};
  work.over_warps(flatten_tiles<false>, blocks, search, PairWriter{});
  scan(work, search.starts, blocks);
  return search;
}

// The size of the result depends on the count, so this waits for the device.
inline std::vector<Tensor> pairs_and_shifts(Work& work, const Call& call, const PairSearch& search,
                                            bool full) {
  const int64_t blocks = search.list.shape.blocks(), count = work.read(search.starts + blocks);
  work.raise_any_fault();
  const PairTensors tensors = PairTensors::with_shifts(call, count, full);
  work.over_warps(flatten_tiles<true>, blocks, search, tensors.writer);
  return tensors.results;
}

template <class T>
std::vector<Tensor> neighbor_list(const Call& call) {
  Work work(call);
  SearchRequest<T> request(call);
  request.axes = checked_axes(call);
  const SortedAtoms sorted = sort_atoms(work, call, request, 0);
  return pairs_and_shifts(work, call, count_pairs(work, sorted.list, true, request.cutoff, false),
                          call.number("full"));
}

// After the pairs come each atom with itself, if asked for, and then padding. A fault gives the
// count −1.
static __global__ void pad_pairs(PairSearch search, int64_t selves, PairWriter writer,
                                 int32_t* count, Status status) {
  const bool failed = search.list.header->failed;
  const int64_t pairs = search.starts[search.list.shape.blocks()],
                found = failed ? 0 : pairs + selves;
  TORCHFF_EACH_ITEM(i, writer.capacity - pairs) {
    const int32_t atom = pairs + i < found ? int32_t(i) : -1;
    writer.write(pairs + i, {atom, atom, {}});
  }
  if (thread_index() != 0) return;
  const bool too_many = found > std::numeric_limits<int32_t>::max();
  if (too_many) status.fail(Problem::kPairCount, nullptr, found);
  *count = failed || too_many ? -1 : int32_t(found);
}

// Never waits for the device.
template <class T>
std::vector<Tensor> padded_list(const Call& call) {
  Work work(call);
  SearchRequest<T> request(call);
  request.nearest_only = true;
  const PairTensors tensors = PairTensors::padded(call, request.system.atoms);
  const SortedAtoms sorted = sort_atoms(work, call, request, 0);
  const PairSearch search = count_pairs(work, sorted.list, true, request.cutoff, true);
  work.over_warps(flatten_tiles<true>, sorted.list.shape.blocks(), search, tensors.writer);
  const int64_t selves = call.number("include_self") ? request.system.atoms : 0;
  work.over_items(pad_pairs, tensors.writer.capacity, search, selves, tensors.writer, tensors.count,
                  sorted.status);
  return tensors.results;
}

inline std::vector<Tensor> expand_cluster_list(const Call& call) {
  Work work(call);
  const ListBytes bytes = ListBytes::checked_from(call, "clusters");
  const TileHeader header = work.read(bytes.header);
  work.raise_any_fault();
  if (!bytes.agrees_with(header)) refuse_list();
  if (header.failed) refuse_outdated_list();
  const TileList list(bytes.header, header.shape);
  return pairs_and_shifts(work, call, count_pairs(work, list, false, kInfinity, false), false);
}

}  // namespace torchff::TORCHFF_ISA
