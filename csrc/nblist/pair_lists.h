// Flat lists of atom pairs.
#pragma once

#include "common/operator.h"
#include "nblist/cluster_search.h"

namespace torchff::TORCHFF_ISA {

// With first ≥ second.
struct AtomPair {
  int32_t first, second;
  Vec3<int32_t> shift;

  static AtomPair ordered(int32_t i, int32_t j, const Vec3<int32_t>& shift) {
    return i >= j ? AtomPair{i, j, shift} : AtomPair{j, i, -shift};
  }
};

using PairParts = std::vector<std::vector<AtomPair>>;

// The search over-reaches by its rounding error, so each pair is measured again, in double.
template <class T>
PairParts find_pairs(const Call& call, int axes, bool nearest_only) {
  const System<T> system = checked_system<T>(call);
  const double cutoff = positive_number(call, "cutoff");
  check_finite_coords(system);
  const Mat3<double> box = checked_box(system.box, axes);
  const Cell<double> cell = reduce_cell(box, system.box ? axes : 0);
  const Exclusions exclusions(call, system.atoms);

  SearchOptions options{cutoff, exclusion_rule(exclusions, cell, cutoff), nearest_only};
  const bool several_images =
      nearest_only && cell.rank > 0 && 2 * cutoff >= cell.shortest * (1 - 1e-9);
  if (several_images) {
    const double farthest = (norm(cell.basis[0]) + norm(cell.basis[1]) + norm(cell.basis[2])) / 2;
    options.radius = std::min(cutoff, farthest);
  }
  return with_search(system, cell, exclusions, options, [&](const auto& search) {
    return search.template run<std::vector<AtomPair>>(
        [&](auto& found, int32_t cluster, const Vec3<int32_t>& step, const Candidate* other,
            const Candidate* last) {
          const auto consider = [&](int64_t i, int64_t j, const Vec3<int32_t>& shift) {
            const Vec3<double> d = Vec3<double>::load(system.coords + 3 * j) -
                                   Vec3<double>::load(system.coords + 3 * i) +
                                   shift.as<double>() * box;
            if (squared_norm(d) > square(cutoff)) return;
            if (several_images && !(shift == nearest_shift(system, cell, i, j))) return;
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

// Calls `write(row, pair)` for all the pairs, in parallel.
template <class Write>
void write_pairs(const PairParts& parts, const Write& write) {
  for_ranges(count_pairs(parts), 4 * kAtomsPerTask, [&](Range rows) {
    int64_t start = 0;
    for (const auto& part : parts) {
      const int64_t end = std::min(rows.end, start + int64_t(part.size()));
      for (int64_t row = std::max(rows.begin, start); row < end; ++row)
        write(row, part[row - start]);
      start += part.size();
    }
  });
}

inline std::vector<Tensor> pairs_and_shifts(const Call& call, const PairParts& parts, bool full) {
  const int64_t count = count_pairs(parts), rows = full ? 2 * count : count;
  const std::vector<Tensor> results{empty_beside<int64_t>(call.first(), {rows, 2}),
                                    empty_beside<int64_t>(call.first(), {rows, 3})};
  int64_t *pairs = data_of<int64_t>(results[0]), *shifts = data_of<int64_t>(results[1]);
  const auto write = [&](int64_t row, const AtomPair& pair) {
    pairs[2 * row] = pair.first, pairs[2 * row + 1] = pair.second;
    pair.shift.store(shifts + 3 * row);
  };
  write_pairs(parts, [&](int64_t row, const AtomPair& pair) {
    write(row, pair);
    if (full) write(count + row, {pair.second, pair.first, -pair.shift});
  });
  return results;
}

inline std::vector<Tensor> neighbor_list(const Call& call) {
  const std::vector<int64_t>& periodic = call.integers("periodic");
  if (periodic.size() != 3) refuse("periodic must hold 3 flags, got ", periodic.size());
  const int axes = int(periodic[0] | periodic[1] << 1 | periodic[2] << 2);
  const PairParts parts = with_precision(
      call, [&](auto real) { return find_pairs<decltype(real)>(call, axes, false); });
  return pairs_and_shifts(call, parts, call.number("full"));
}

// Nearest images in a buffer padded with −1, the call's own or a new one, and the number found.
inline std::vector<Tensor> padded_list(const Call& call) {
  if (call.has("pairs")) {
    checked<int64_t>(call, "pairs", {kAny, 2});
    check_writable(call, "pairs");
  }
  PairParts parts = with_precision(
      call, [&](auto real) { return find_pairs<decltype(real)>(call, kAllAxes, true); });
  const int64_t atoms = length_of(call, "coords");
  if (call.number("include_self")) {
    parts.emplace_back();
    for (int32_t atom = 0; atom < atoms; ++atom) parts.back().push_back({atom, atom, {}});
  }
  const int64_t found = count_pairs(parts);
  if (found > std::numeric_limits<int32_t>::max()) {
    refuse("cutoff must reach fewer than 2^31 pairs, for count to hold them, got ", found);
  }
  const int64_t asked = int64_t(call.number_or("max_npairs", 0));
  const Tensor buffer =
      call.has("pairs")
          ? call.tensor("pairs")
          : empty_beside<int64_t>(call.first(), {asked < 0 ? atoms * (atoms + 1) / 2 : asked, 2});
  const int64_t capacity = buffer.size(0), row_stride = buffer.stride(0),
                column_stride = buffer.stride(1);
  int64_t* values = data_of<int64_t>(buffer);
  const auto write = [&](int64_t row, const AtomPair& pair) {
    if (row >= capacity) return;
    values[row * row_stride] = pair.first, values[row * row_stride + column_stride] = pair.second;
  };
  write_pairs(parts, write);
  for (int64_t row = found; row < capacity; ++row) write(row, {-1, -1, {}});

  const Tensor count = empty_beside<int32_t>(call.first(), {1});
  *data_of<int32_t>(count) = int32_t(found);
  if (call.has("pairs")) return {count};
  return {buffer, count};
}

inline std::vector<Tensor> expand_cluster_list(const Call& call) {
  const ClusterList list = checked_list(call, "clusters");
  const PairParts parts = map_ranges(list.header->groups, 256, [&](Range groups) {
    std::vector<AtomPair> found;
    for (const Group* group = list.groups + groups.begin; group < list.groups + groups.end;
         ++group) {
      check_group(*list.header, *group);
      for (int64_t index = 0; index < group->size(); ++index) {
        const Neighbor other = group->neighbor(list.words, index);
        if (other.cluster < 0 || other.cluster >= list.header->clusters) refuse_list();
        for_each_pair(list.slots, group->cluster, group->shift, other.cluster,
                      other.pairs & kAllPairs,
                      [&](auto... pair) { found.push_back(AtomPair::ordered(pair...)); });
      }
    }
    return found;
  });
  return pairs_and_shifts(call, parts, false);
}

}  // namespace torchff::TORCHFF_ISA
