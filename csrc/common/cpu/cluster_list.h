// The cluster-pair list: its layout in a tensor of bytes, and the test that it still fits.
//
// Atoms are sorted in space into clusters of four. A group is one cluster, moved by one lattice
// shift, with the clusters near it. The systems of a batch follow one another. The layout is the
// same for every instruction set.
#pragma once

#include "common/cpu/moves.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int kClusterSize = 4;

// Bit 4i + j stands for atom i of the group's cluster with atom j of the neighbor.
inline constexpr uint32_t kAllPairs = 0xFFFF;

struct Neighbor {
  int32_t cluster;
  uint32_t pairs;  // off for exclusions, empty slots, and a cluster's repeats of its own pairs
};

struct Group {
  int32_t system, cluster;
  Vec3<int32_t> shift;
  // Among the list's words. A neighbor before `masked` has all its pairs, and is one word: its
  // cluster. After that each is two, the cluster and the pairs. Those before `fringe` had a pair
  // within the cutoff itself when the list was built.
  int32_t begin, fringe, masked, end;
  int32_t lowest, highest;  // of the neighbors

  int64_t size() const { return masked - begin + (end - masked) / 2; }

  Neighbor neighbor(const int32_t* words, int64_t index) const {
    const int64_t past = begin + index - masked;
    if (past < 0) return {words[begin + index], kAllPairs};
    return {words[masked + 2 * past], uint32_t(words[masked + 2 * past + 1])};
  }
};

struct ListSystem {
  ListScope scope;
  int64_t end;  // of its clusters
};

struct ListHeader {
  static constexpr uint64_t kTag = 0x3174736c66666374;

  uint64_t tag = kTag;
  uint64_t exclusions_hash;
  int64_t systems, atoms, clusters = 0, groups = 0, words = 0;

  int64_t bytes() const {
    return sizeof(ListHeader) + systems * sizeof(ListSystem) + atoms * sizeof(Vec3<double>) +
           clusters * kClusterSize * sizeof(Slot) + groups * sizeof(Group) +
           words * sizeof(int32_t);
  }
};

struct ClusterList {
  ListHeader* header;
  ListSystem* systems;
  Vec3<double>* origins;  // where the atoms were when the list was built
  Slot* slots;            // a cluster's first is never empty
  Group* groups;
  int32_t* words;

  explicit ClusterList(uint8_t* bytes)
      : header(reinterpret_cast<ListHeader*>(bytes)),
        systems(reinterpret_cast<ListSystem*>(header + 1)),
        origins(reinterpret_cast<Vec3<double>*>(systems + header->systems)),
        slots(reinterpret_cast<Slot*>(origins + header->atoms)),
        groups(reinterpret_cast<Group*>(slots + header->clusters * kClusterSize)),
        words(reinterpret_cast<int32_t*>(groups + header->groups)) {}

  bool has_sizes_of(const Batch& batch) const {
    return batch.systems == header->systems && batch.atoms == header->atoms;
  }

  // Whether every pair within `cutoff` is on the list. The atoms must have been checked.
  template <class T>
  TORCHFF_OUTLINE bool fits(const System<T>& batch, double cutoff) const {
    std::atomic<bool> all = has_sizes_of(batch);
    for_systems(batch, kAtomsPerTask, [&](int64_t s) {
      const System<T> system = batch.part(s);
      const Mat3<double> box = checked_box(system.box);
      if (!all) return;
      const Leeway leeway = systems[s].scope.leeway(system.atoms, system.box, box, cutoff);
      if (leeway.distance == kInfinity) return;
      if (!(leeway.distance >= 0 &&
            Moves<T>(system, origins + batch.begin(s), leeway).miss_no_pair(box, cutoff))) {
        all = false;
      }
    });
    return all;
  }

  // Calls `body(system, clusters)` on the runs of `range` that belong to one system.
  template <class Body>
  void for_runs(Range range, const Body& body) const {
    const ListSystem* own =
        std::partition_point(systems, systems + header->systems,
                             [&](const ListSystem& system) { return system.end <= range.begin; });
    for (; range.size() > 0; range.begin = own++->end)
      body(own - systems, Range{range.begin, std::min(range.end, own->end)});
  }
};

// Checks the sizes. Whoever follows an index in the list checks that index.
TORCHFF_OUTLINE ClusterList checked_list(const Call& call, std::string_view name) {
  uint8_t* bytes = const_cast<uint8_t*>(checked<uint8_t>(call, name, {kAny}));
  const int64_t size = length_of(call, name);
  if (size < int64_t(sizeof(ListHeader)) || reinterpret_cast<uintptr_t>(bytes) % 8)
    refuse_list(name);
  const ListHeader& header = *reinterpret_cast<ListHeader*>(bytes);
  for (const int64_t count :
       {header.systems, header.atoms, header.clusters, header.groups, header.words}) {
    if (count < 0 || count > size) refuse_list(name);
  }
  if (header.tag != ListHeader::kTag || header.bytes() != size) refuse_list(name);
  const ClusterList list(bytes);
  int64_t end = 0;
  for (int64_t s = 0; s < header.systems; end = list.systems[s++].end) {
    if (list.systems[s].end < end) refuse_list(name);
  }
  if (end != header.clusters) refuse_list(name);
  return list;
}

inline void check_group(const ListHeader& header, const Group& group) {
  if (group.system < 0 || group.system >= header.systems || group.cluster < 0 ||
      group.cluster >= header.clusters || group.begin < 0 || group.fringe < group.begin ||
      group.masked < group.fringe || group.end < group.masked || group.end > header.words ||
      group.lowest < 0 || group.highest < group.lowest || group.highest >= header.clusters) {
    refuse_list();
  }
}

}  // namespace torchff::TORCHFF_ISA
