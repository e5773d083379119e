// Builds and refreshes cluster lists.
#pragma once

#include "nblist/cpu/cluster_search.h"
#include "nblist/pair_rule.h"

namespace torchff::TORCHFF_ISA {

struct ListPart {
  std::vector<Group> groups;  // with offsets into this part's words
  std::vector<int32_t> words;

  void clear() { groups.clear(), words.clear(); }

  void add(int32_t cluster, const Vec3<int32_t>& shift, const Candidate* first,
           const Candidate* last) {
    const size_t begin = words.size();
    words.resize(begin + 2 * (last - first));
    // Whole neighbors fill the room from its front, and masked ones from its back.
    int32_t *front = &words[begin], *const stop = words.data() + words.size(), *back = stop;
    for (const Candidate* other = first; other < last; ++other) {
      if (__builtin_expect(other->allowed == kAllPairs, true)) {
        *front++ = other->cluster;
      } else if (other->allowed & other->near) {
        *--back = other->allowed;
        *--back = other->cluster;
      }
    }
    const size_t masked = front - words.data(), end = masked + (stop - back);
    std::memmove(front, back, (stop - back) * sizeof(int32_t));
    words.resize(end);
    if (end > begin)
      groups.push_back({cluster, shift, int32_t(begin), int32_t(masked), int32_t(end)});
  }
};

template <class T>
Tensor pack_list(const Call& call, const System<T>& system, ListHeader header,
                 const std::vector<Slot>& slots, const std::vector<ListPart>& parts) {
  std::vector<std::pair<int64_t, int64_t>> starts;
  for (const ListPart& part : parts) {
    starts.emplace_back(header.groups, header.words);
    header.groups += part.groups.size();
    header.words += part.words.size();
  }
  if (header.words > std::numeric_limits<int32_t>::max()) {
    refuse("cutoff must reach at most 2^31 pairs of clusters, got ", header.words);
  }
  const Tensor bytes = empty_beside<uint8_t>(call.first(), {header.bytes()});
  *data_of<ListHeader>(bytes) = header;
  const ClusterList list(data_of<uint8_t>(bytes));
  std::copy(slots.begin(), slots.end(), list.slots);
  for (int64_t atom = 0; atom < system.atoms; ++atom)
    list.origins[atom] = Vec3<double>::load(system.coords + 3 * atom);
  for_ranges(parts.size(), 8, [&](Range own) {
    for (int64_t index = own.begin; index < own.end; ++index) {
      const int32_t offset = int32_t(starts[index].second);
      Group* group = list.groups + starts[index].first;
      for (const Group& g : parts[index].groups) {
        *group++ = {g.cluster, g.shift, g.begin + offset, g.masked + offset, g.end + offset};
      }
      std::copy(parts[index].words.begin(), parts[index].words.end(), list.words + offset);
    }
  });
  return bytes;
}

template <class T>
Tensor refresh_cluster_list(const Call& call) {
  const System<T> system = checked_system<T>(call);
  const double cutoff = positive_number(call, "cutoff"), skin = checked_skin(call);
  const bool* leading = checked_or_null<bool>(call, "leading", {system.atoms});
  check_finite_coords(system);
  const Mat3<double> box = checked_box(system.box);
  const uint64_t hash = hash_exclusions(call);
  if (call.has("previous")) {
    const ClusterList previous = checked_list(call, "previous");
    if (previous.header->exclusions_hash == hash && previous.fits(system, box, cutoff)) {
      return empty_beside<uint8_t>(call.first(), {0});
    }
  }

  const Cell<double> cell = reduce_cell(box, system.box ? kAllAxes : 0);
  const Exclusions exclusions(call, system.atoms);
  const Excluded excluded = exclusion_rule(!exclusions.empty(), cell, cutoff);
  const ListScope scope{system.atoms, excluded, system.box != nullptr,
                        list_radius(excluded, cutoff, skin), box};
  const SearchOptions options{scope.radius, excluded, false, leading};
  return with_search(system, cell, exclusions, options, [&](const auto& search) {
    const auto parts =
        search.template run<ListPart>([](ListPart& part, auto... found) { part.add(found...); });
    const ListHeader header{ListHeader::kTag, scope, hash, search.grid.size()};
    return pack_list(call, system, header, search.grid.slots, parts);
  });
}

}  // namespace torchff::TORCHFF_ISA
