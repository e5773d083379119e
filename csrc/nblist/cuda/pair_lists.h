// Flat lists of atom pairs. The search runs twice, to count and to write, which fixes their order.
#pragma once

#include "common/cuda/scan.h"
#include "common/cuda/tile_search.h"
#include "nblist/cuda/tree.h"

namespace torchff::TORCHFF_ISA {

// A system as it is now, which may not be as its list was built.
struct PresentCell {
  Mat3<double> box;
  Leeway leeway;
  double reach2;
};

// All that the list holds, unless it is `exact` or has `positions`.
struct PairSearch {
  TileList list;
  bool exact;  // for the coordinates at which the list was built
  double cutoff;
  bool nearest_only = false;
  const PresentCell* cells = nullptr;
  const Vec3<double>* positions = nullptr;  // by slot, and wrapped
  // For each block, its number of pairs and later their place. Then the total.
  int64_t* starts = nullptr;

  // Those of an entry's pairs that are within reach at the `positions`.
  TORCHFF_DEVICE uint32_t near_now(int block, const TileEntry& entry, uint32_t pairs) const {
    const int system = list.system_of(block);
    const Vec3<double> steps = entry.steps.as<double>() * list.systems[system].brick.cell.transform;
    const Vec3<double> other = positions[entry.slot] + steps * cells[system].box;
    for (uint32_t left = pairs; left; left &= left - 1) {
      const int bit = lowest_bit(left);
      if (squared_norm(other - positions[block * kWarpSize + bit]) > cells[system].reach2)
        pairs ^= 1u << bit;
    }
    return pairs;
  }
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
      if (search.positions) pairs = search.near_now(block, entry, pairs);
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
          const AtomPair pair{other, slot.atom, slot.wrap - shift};
          const bool as_found = search.positions && !writer.shifts;
          writer.write(row++, as_found ? pair : AtomPair::ordered(slot.atom, other, -pair.shift));
        }
      }
      next += warp_sum(count);
    });
  }
  if (!kWrites && lane_index() == 0) search.starts[block] = next;
}

inline PairSearch counted(Work& work, PairSearch search) {
  const int64_t blocks = search.list.shape.blocks();
  search.starts = work.allocate<int64_t>(blocks + 1);
  work.over_warps(flatten_tiles<false>, blocks, search, PairWriter{});
  scan(work, search.starts, blocks);
  return search;
}

// The size of the result depends on the count, so this waits for the device.
inline PairTensors pairs_and_shifts(Work& work, const Call& call, const PairSearch& search,
                                    bool full, bool with_shifts = true) {
  const int64_t blocks = search.list.shape.blocks(), count = work.read(search.starts + blocks);
  work.raise_any_fault();
  const PairTensors tensors = PairTensors::exact(call, count, full, with_shifts);
  work.over_warps(flatten_tiles<true>, blocks, search, tensors.writer);
  return tensors;
}

template <class T>
PairTensors exact_pairs(Work& work, const Call& call, const SearchRequest<T>& request) {
  const SortedAtoms sorted = sort_atoms(work, call, request, 0);
  return pairs_and_shifts(work, call, counted(work, {sorted.list, true, request.cutoff}),
                          call.number("full"));
}

template <class T>
std::vector<Tensor> neighbor_list(const Call& call) {
  Work work(call);
  SearchRequest<T> request(call);
  request.axes = PeriodicAxes::from_list(call);
  return exact_pairs(work, call, request).results;
}

template <class T>
__global__ void measure_pairs(System<T> batch, PeriodicAxes axes, PairWriter rows,
                              PairMeasures<T> measures) {
  TORCHFF_EACH_ITEM(row, rows.capacity) {
    const int64_t i = rows.pairs[2 * row], j = rows.pairs[2 * row + 1];
    const int64_t system = batch.system_of(i);
    const Mat3<double> box = load_box(batch.box_of(system), axes.of(system));
    const Vec3<double> vector =
        pair_vector(batch.coords, box, i, j, Vec3<double>::load(rows.shifts + 3 * row));
    vector.store(measures.vectors + 3 * row);
    measures.distances[row] = T(norm(vector));
  }
}

template <class T>
std::vector<Tensor> measured_list(const Call& call) {
  Work work(call);
  SearchRequest<T> request(call);
  request.axes = PeriodicAxes::from_tensor(call);
  PairTensors tensors = exact_pairs(work, call, request);
  const PairMeasures<T> measures = PairMeasures<T>::beside(tensors);
  work.over_items(measure_pairs<T>, tensors.writer.capacity, request.system, request.axes,
                  tensors.writer, measures);
  return tensors.results;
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
  const PairSearch search = counted(work, {sorted.list, true, request.cutoff, true});
  work.over_warps(flatten_tiles<true>, sorted.list.shape.blocks(), search, tensors.writer);
  const int64_t selves = call.number("include_self") ? request.system.atoms : 0;
  work.over_items(pad_pairs, tensors.writer.capacity, search, selves, tensors.writer, tensors.count,
                  sorted.status);
  return tensors.results;
}

}  // namespace torchff::TORCHFF_ISA
