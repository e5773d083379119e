// Flat lists of atom pairs.
#pragma once

#include "nblist/cpu/cluster_search.h"
#include "nblist/pair_rule.h"

namespace torchff::TORCHFF_ISA {

using PairParts = std::vector<std::vector<AtomPair>>;

template <class T>
PairParts find_pairs(const Call& call, int axes, bool nearest_only) {
  const System<T> system = checked_system<T>(call);
  const double cutoff = positive_number(call, "cutoff");
  check_atoms(system);
  const Mat3<double> box = checked_box(system.box, axes);
  const Cell<double> cell = reduce_cell(box, system.box ? axes : 0);
  const Exclusions exclusions(call, system);

  const PairRule rule = PairRule::of(cell, cutoff, nearest_only);
  const SearchOptions options{rule.radius, exclusion_rule(!exclusions.empty(), cell, cutoff),
                              nearest_only};
  return with_search(system, cell, exclusions.of(0), options, [&](const auto& search) {
    return search.template run<std::vector<AtomPair>>(
        [&](auto& found, int32_t cluster, const Vec3<int32_t>& step, const Candidate* other,
            const Candidate* last) {
          const auto consider = [&](int64_t i, int64_t j, const Vec3<int32_t>& shift) {
            if (!rule.accepts(system.coords, box, cell, i, j, shift)) return;
            found.push_back(AtomPair::ordered(int32_t(i), int32_t(j), shift));
          };
          for (; other < last; ++other) {
            for_each_pair(search.grid.slots.data(), cluster, step, other->cluster,
                          other->allowed & other->near, consider);
          }
        });
  });
}

inline int64_t count_pairs(const PairParts& parts) {
  int64_t count = 0;
  for (const auto& part : parts) count += part.size();
  return count;
}

inline void write_pairs(const PairParts& parts, const PairWriter& writer) {
  for_ranges(count_pairs(parts), 4 * kAtomsPerTask, [&](Range rows) {
    int64_t start = 0;
    for (const auto& part : parts) {
      const int64_t end = std::min(rows.end, start + int64_t(part.size()));
      for (int64_t row = std::max(rows.begin, start); row < end; ++row)
        writer.write(row, part[row - start]);
      start += part.size();
    }
  });
}

template <class T>
std::vector<Tensor> neighbor_list(const Call& call) {
  const PairParts parts = find_pairs<T>(call, checked_axes(call), false);
  const PairTensors tensors = PairTensors::exact(call, count_pairs(parts), call.number("full"));
  write_pairs(parts, tensors.writer);
  return tensors.results;
}

template <class T>
std::vector<Tensor> padded_list(const Call& call) {
  const int64_t atoms = checked_system<T>(call).atoms;
  const PairTensors tensors = PairTensors::padded(call, atoms);
  PairParts parts = find_pairs<T>(call, kAllAxes, true);
  if (call.number("include_self")) {
    parts.emplace_back();
    for (int32_t atom = 0; atom < atoms; ++atom) parts.back().push_back({atom, atom, {}});
  }
  const int64_t found = count_pairs(parts);
  if (found > std::numeric_limits<int32_t>::max()) refuse_pair_count(found);
  write_pairs(parts, tensors.writer);
  for (int64_t row = found; row < tensors.writer.capacity; ++row)
    tensors.writer.write(row, {-1, -1, {}});
  *tensors.count = int32_t(found);
  return tensors.results;
}

}  // namespace torchff::TORCHFF_ISA
