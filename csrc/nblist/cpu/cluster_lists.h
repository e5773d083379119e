// Builds and refreshes cluster lists.
#pragma once

#include "common/dual.h"
#include "nblist/cpu/cluster_search.h"
#include "nblist/pair_rule.h"

namespace torchff::TORCHFF_ISA {

struct ListPart {
  std::vector<Group> groups;  // with offsets into this part's words
  std::vector<int32_t> words;

  void clear() { groups.clear(), words.clear(); }

  void add(int32_t cluster, const Vec3<int32_t>& shift, const Candidate* first,
           const Candidate* last) {
    // Each kind of neighbor fills a stretch of its own, without branches where they are hard to
    // predict.
    const size_t count = last - first;
    thread_local std::vector<int32_t> room;
    if (room.size() < 4 * count) room.resize(8 * count);
    int32_t *const start = room.data(), *inner = start, *fringe = start + count,
                   *masked = start + 2 * count;
    for (const Candidate* other = first; other < last; ++other) {
      if (__builtin_expect(other->allowed == kAllPairs, true)) {
        *inner = *fringe = other->cluster;
        inner += other->inner != 0, fringe += other->inner == 0;
      } else if (other->allowed & other->near) {
        *masked++ = other->cluster;
        *masked++ = other->allowed;
      }
    }
    const auto append = [&](const int32_t* from, const int32_t* to) {
      words.insert(words.end(), from, to);
      return int32_t(words.size());
    };
    const int32_t begin = int32_t(words.size());
    const Group group{0,
                      cluster,
                      shift,
                      begin,
                      append(start, inner),
                      append(start + count, fringe),
                      append(start + 2 * count, masked),
                      first->cluster,
                      last[-1].cluster};
    if (group.end > begin) groups.push_back(group);
  }
};

// With the system's atoms and clusters numbered from zero.
struct SystemList {
  ListScope scope;
  std::vector<Slot> slots;
  std::vector<ListPart> parts;
  int64_t first_cluster = 0, first_group = 0, first_word = 0;

  SearchSize size() const {
    SearchSize total;
    for (const ListPart& part : parts)
      total.groups += part.groups.size(), total.tiles += part.words.size();
    return total;
  }
};

template <class T>
SystemList search_system(const System<T>& system, const SystemExclusions& exclusions, bool excludes,
                         double cutoff, double skin, const bool* leading,
                         const SearchGuard& guard) {
  const Mat3<double> box = checked_box(system.box);
  const Cell<double> cell = reduce_cell(box, system.box ? kAllAxes : 0);
  const Excluded excluded = exclusion_rule(excludes, cell, cutoff);
  const ListScope scope{system.atoms, excluded, system.box != nullptr,
                        list_radius(excluded, cutoff, skin), box};
  const SearchOptions options{scope.radius, excluded, false, leading, cutoff};
  return with_search(system, cell, exclusions, options, guard, [&](const auto& search) {
    return SystemList{
        scope, search.grid.slots,
        search.template run<ListPart>([](ListPart& part, auto... found) { part.add(found...); })};
  });
}

inline void pack_part(const ListPart& part, int32_t system, int32_t first_cluster, Group* groups,
                      int32_t first_word, int32_t* words) {
  std::copy(part.words.begin(), part.words.end(), words + first_word);
  for (const Group& own : part.groups) {
    const Group& group = *groups++ = {system,
                                      own.cluster + first_cluster,
                                      own.shift,
                                      own.begin + first_word,
                                      own.fringe + first_word,
                                      own.masked + first_word,
                                      own.end + first_word,
                                      own.lowest + first_cluster,
                                      own.highest + first_cluster};
    if (first_cluster == 0) continue;
    for (int32_t i = group.begin; i < group.end; i += i < group.masked ? 1 : 2)
      words[i] += first_cluster;
  }
}

inline void pack_system(const SystemList& own, int64_t system, int64_t first_atom,
                        const ClusterList& list) {
  list.systems[system] = {own.scope, own.first_cluster + int64_t(own.slots.size()) / kClusterSize};
  Slot* slots = list.slots + own.first_cluster * kClusterSize;
  for (const Slot& slot : own.slots)
    *slots++ = {slot.atom < 0 ? -1 : int32_t(slot.atom + first_atom), slot.wrap};
  for_ranges(own.parts.size(), 8, [&](Range parts) {
    int64_t group = own.first_group, word = own.first_word;
    for (int64_t index = 0; index < parts.end; ++index) {
      const ListPart& part = own.parts[index];
      if (index >= parts.begin) {
        pack_part(part, int32_t(system), int32_t(own.first_cluster), list.groups + group,
                  int32_t(word), list.words);
      }
      group += part.groups.size(), word += part.words.size();
    }
  });
}

template <class T>
Tensor pack_list(const Call& call, const System<T>& batch, uint64_t hash,
                 std::vector<SystemList>& systems) {
  ListHeader header{ListHeader::kTag, hash, batch.systems, batch.atoms};
  for (SystemList& own : systems) {
    own.first_cluster = header.clusters, own.first_group = header.groups,
    own.first_word = header.words;
    header.clusters += own.slots.size() / kClusterSize;
    for (const ListPart& part : own.parts)
      header.groups += part.groups.size(), header.words += part.words.size();
  }
  if (header.words > kMostTiles)  // the guard only estimates
    refuse_crowd(kMostTiles, "pairs of clusters", call.number("cutoff"), batch.atoms);
  const Tensor bytes = empty_beside<uint8_t>(call.first(), {header.bytes()});
  *data_of<ListHeader>(bytes) = header;
  const ClusterList list(data_of<uint8_t>(bytes));
  for_ranges(batch.atoms, kAtomsPerTask, [&](Range atoms) {
    for (int64_t atom = atoms.begin; atom < atoms.end; ++atom)
      list.origins[atom] = Vec3<double>::load(batch.coords + 3 * atom);
  });
  for_systems(batch, kSearchedAtomsPerTask,
              [&](int64_t s) { pack_system(systems[s], s, batch.begin(s), list); });
  return bytes;
}

template <class T>
Tensor refresh_cluster_list(const Call& call) {
  const System<T> batch = checked_system<T>(call);
  const double cutoff = positive_number(call, "cutoff"), skin = checked_skin(call);
  const bool* leading = checked_by_frame<bool>(call, "leading", {batch.frame_atoms});
  check_atoms(batch);
  const uint64_t hash = hash_exclusions(call, batch);
  if (call.has("previous")) {
    const ClusterList previous = checked_list(call, "previous");
    if (previous.header->exclusions_hash == hash && previous.fits(batch, cutoff)) {
      return empty_beside<uint8_t>(call.first(), {0});
    }
  }

  const Exclusions exclusions(call, batch);
  std::vector<SystemList> systems(batch.systems);
  // All is held twice: in the parts, and packed.
  SearchGuard guard(batch, cutoff, {2 * sizeof(Group), 2 * sizeof(int32_t), 0});
  for_systems(batch, kSearchedAtomsPerTask, [&](int64_t s) {
    systems[s] = search_system(batch.part(s), exclusions.of(s), !exclusions.empty(), cutoff, skin,
                               advanced(leading, batch.begin(s)), guard);
    guard.add(s, systems[s].size());
  });
  return pack_list(call, batch, hash, systems);
}

}  // namespace torchff::TORCHFF_ISA
