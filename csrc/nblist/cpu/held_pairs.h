// The pairs of a cluster list, one by one: all of them, or those within a cutoff now.
//
// A first pass keeps a mask for each pair of clusters, and counts. So the second can write each row
// straight to its place in the result.
#pragma once

#include "common/cpu/cluster_list.h"
#include "common/cpu/quads.h"
#include "nblist/cpu/huge_pages.h"
#include "nblist/pair_rule.h"

namespace torchff::TORCHFF_ISA {

// For each 4-bit mask, the lanes that are set, moved to the front.
struct alignas(64) SetLanes {
  int32_t lanes[16][kClusterSize]{}, counts[16]{};

  constexpr SetLanes() {
    for (int mask = 0; mask < 16; ++mask) {
      for (int lane = 0; lane < kClusterSize; ++lane) {
        if (mask >> lane & 1) lanes[mask][counts[mask]++] = lane;
      }
    }
  }
};

// Three such shifts can be added without overflow. A list that torchff made has no others.
TORCHFF_INLINE void check_shift(const Vec3<int32_t>& shift) {
  if (!(squared_norm(shift.as<double>()) < 0x1p58)) refuse_list();
}

// One task's share of the pairs.
class HeldPairs {
 public:
  int64_t count = 0;

  HeldPairs() = default;

  // `test_for(group)` gives a function from a cluster to the bits of the pairs to keep.
  template <class TestFor>
  HeldPairs(const ClusterList& list, Range groups, bool with_shifts, const TestFor& test_for) {
    const Group *first = list.groups + groups.begin, *last = list.groups + groups.end;
    int64_t most = 0;
    for (const Group* group = first; group < last; ++group)
      check_group(*list.header, *group), check_shift(group->shift), most += group->size();
    neighbors_ = Buffer<Neighbor>(most);
    Neighbor *const kept = neighbors_.data(), *next = kept;
    const uint64_t clusters = list.header->clusters;
    const int32_t* words = list.words;
    int64_t found = 0;
    for (const Group* listed = first; listed < last; ++listed) {
      const Group group = *listed;
      const auto test = test_for(group);
      const auto keep = [&](int32_t cluster, uint32_t allowed) TORCHFF_LAMBDA {
        if (uint32_t(cluster) >= clusters) refuse_list();
        const uint32_t pairs = test(cluster) & allowed;
        *next = {cluster, pairs};
        next += pairs != 0, found += __builtin_popcount(pairs);
      };
      // Without shifts a cluster's groups are one run, which puts all of an atom's rows together.
      if (with_shifts || listed == first || listed[-1].cluster != group.cluster)
        runs_.push_back({listed, {next - kept, 0}});
      for (int64_t i = group.begin; i < group.masked; ++i) keep(words[i], kAllPairs);
      for (int64_t i = group.masked; i + 1 < group.end; i += 2)
        keep(words[i], words[i + 1] & kAllPairs);
      runs_.back().neighbors.end = next - kept;
    }
    count = found;
  }

  void write(const Slot* slots, const PairWriter& writer, int64_t row) const {
    int64_t longest = 0;
    for (const Run& run : runs_) longest = std::max(longest, run.neighbors.size() * kClusterSize);
    const Buffer<int32_t> partners(kClusterSize * longest);
    for (const Run& run : runs_) {
      int32_t* ends[kClusterSize];
      for (int lane = 0; lane < kClusterSize; ++lane) ends[lane] = &partners[lane * longest];
      list_partners(run.neighbors, ends);
      for (int lane = 0; lane < kClusterSize; ++lane) {
        const Slot own = slots[int64_t(run.group->cluster) * kClusterSize + lane];
        const int32_t* others = &partners[lane * longest];
        const int64_t size = ends[lane] - others;
        if (writer.shifts) {
          const Vec3<int32_t> moved = own.wrap + run.group->shift;
          for (int64_t i = 0; i < size; ++i) {
            const Slot& other = slots[others[i]];
            writer.write(row + i, AtomPair::ordered(own.atom, other.atom, other.wrap - moved));
          }
        } else {
          for (int64_t i = 0; i < size; ++i) {
            const Vector<int64_t, 2> pair{own.atom, slots[others[i]].atom};
            std::memcpy(writer.pairs + 2 * (row + i), &pair, sizeof pair);
          }
        }
        row += size;
      }
    }
  }

 private:
  struct Run {
    const Group* group;
    Range neighbors;
  };

  std::vector<Run> runs_;
  Buffer<Neighbor> neighbors_;

  // Appends the slots of each own atom's partners to its row, without a branch.
  TORCHFF_INLINE void list_partners(Range range, int32_t** ends) const {
    static constexpr SetLanes kSet;
    const Neighbor* neighbors = neighbors_.data();
    for (int64_t i = range.begin; i < range.end; ++i) {
      const Neighbor other = neighbors[i];
      TORCHFF_UNROLL
      for (int lane = 0; lane < kClusterSize; ++lane) {
        const uint32_t mask = other.pairs >> lane * kClusterSize & 15;
        const auto slots = bit_cast<Vector<int32_t, kClusterSize>>(kSet.lanes[mask]) +
                           other.cluster * kClusterSize;
        std::memcpy(ends[lane], &slots, sizeof slots);
        ends[lane] += kSet.counts[mask];
      }
    }
  }
};

template <class TestFor>
std::vector<Tensor> held_pairs(const Call& call, const ClusterList& list, bool with_shifts,
                               const TestFor& test_for) {
  for (int64_t i = 0; with_shifts && i < list.header->clusters * kClusterSize; ++i)
    check_shift(list.slots[i].wrap);
  // Tasks take whole clusters, so that the order does not depend on their number.
  const auto start_of_cluster = [&](int64_t group) {
    while (group > 0 && group < list.header->groups &&
           list.groups[group].cluster == list.groups[group - 1].cluster) {
      ++group;
    }
    return group;
  };
  const auto parts = map_ranges(list.header->groups, 256, [&](Range share) {
    const Range groups{start_of_cluster(share.begin), start_of_cluster(share.end)};
    return HeldPairs(list, groups, with_shifts, test_for);
  });
  std::vector<int64_t> starts{0};
  for (const HeldPairs& part : parts) starts.push_back(starts.back() + part.count);
  check_memory(kPairsInReach, double(starts.back()) * PairTensors::row_bytes(with_shifts),
               kAskForUnits);
  const PairTensors tensors = PairTensors::exact(call, starts.back(), false, with_shifts);
  prefer_huge_pages(tensors.results, 16 * kHugePage);
  run_tasks(int(parts.size()),
            [&](int task) { parts[task].write(list.slots, tensors.writer, starts[task]); });
  return tensors.results;
}

inline std::vector<Tensor> expand_cluster_list(const Call& call) {
  return held_pairs(call, checked_list(call, "clusters"), true,
                    [](const Group&) { return [](int32_t) { return kAllPairs; }; });
}

// Runs of x, y and z for each cluster, wrapped as the list says.
template <class T>
Buffer<T> cluster_positions(const ClusterList& list, const System<T>& batch) {
  Buffer<T> positions(list.header->clusters * 3 * kClusterSize);
  for_ranges(list.header->clusters, kAtomsPerTask / kClusterSize, [&](Range share) {
    list.for_runs(share, [&](int64_t system, Range clusters) {
      const Mat3<double> box = load_box(batch.box_of(system), kAllAxes);
      for (int64_t i = clusters.begin * kClusterSize; i < clusters.end * kClusterSize; ++i) {
        const int64_t lane = i % kClusterSize;
        const Slot& slot = list.slots[list.slots[i].atom < 0 ? i - lane : i];
        if (slot.atom < 0 || slot.atom >= batch.atoms) refuse_list();
        const Vec3<double> position = Vec3<double>::load(batch.coords + 3 * int64_t(slot.atom)) +
                                      slot.wrap.as<double>() * box;
        for (int axis = 0; axis < 3; ++axis)
          positions[3 * (i - lane) + axis * kClusterSize + lane] = T(position[axis]);
      }
    });
  });
  return positions;
}

template <class T>
std::vector<Tensor> pairs_within(const Call& call) {
  const System<T> batch = checked_system<T>(call);
  const double cutoff = positive_number(call, "cutoff");
  const ClusterList list = checked_list(call, "clusters");
  check_atoms(batch);
  if (!list.fits(batch, cutoff)) refuse_outdated_list();
  const Buffer<T> positions = cluster_positions(list, batch);

  bool with_shifts = call.number("always_shifts");
  std::vector<T> limits;
  for (int64_t s = 0; s < batch.systems; ++s) {
    // Wrapping rounds by the size of the cell. Without one, only differences are rounded.
    const Mat3<double> box = load_box(batch.box_of(s), kAllAxes);
    const Cell<double> cell = reduce_cell(box, batch.box ? kAllAxes : 0);
    const double reach = pair_reach<T>(cell, cutoff);
    with_shifts |= has_other_images(cell, reach);
    limits.push_back(T(square(reach)));
  }

  using Tile = Pack<T, kClusterSize * kClusterSize>;
  static constexpr int kRecord = 3 * kClusterSize;
  const T* records = positions.data();
  return held_pairs(call, list, with_shifts, [&](const Group& group) TORCHFF_LAMBDA {
    const Vec3<double> shift =
        group.shift.as<double>() * load_box(batch.box_of(group.system), kAllAxes);
    const Vec3<Tile> own = own_atoms(records + int64_t(group.cluster) * kRecord, shift.as<T>());
    return [own, records, limit = Tile(limits[group.system])](int64_t cluster) TORCHFF_LAMBDA {
      return uint32_t(
          bits_at_most(squared_norm(other_atoms(records + cluster * kRecord) - own), limit));
    };
  });
}

}  // namespace torchff::TORCHFF_ISA
