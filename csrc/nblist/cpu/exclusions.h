// For each atom, the atoms that it does not interact with.
#pragma once

#include <numeric>

#include "common/cpu/value_checks.h"

namespace torchff::TORCHFF_ISA {

// Those of one system, whose atoms are numbered from zero.
struct SystemExclusions {
  const int64_t* offsets;
  const int32_t* partners;

  const int32_t* begin(int64_t atom) const { return partners + offsets[atom]; }
  const int32_t* end(int64_t atom) const { return begin(atom + 1); }
};

class Exclusions {
 public:
  // From `exclusions`, (X, 2), or from the compressed rows `excl_row_ptr` and `excl_col_indices`.
  Exclusions(const Call& call, const Batch& batch)
      : batch_(batch), offsets_(batch.frame_atoms + 2) {
    const int64_t atoms = batch.frame_atoms;
    for_each_pair(call, atoms, [&](int64_t a, int64_t b) { ++offsets_[a + 2], ++offsets_[b + 2]; });
    std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
    partners_.resize(offsets_.back());
    int64_t row = 0;
    Range own{0, batch.offsets ? 0 : atoms};
    for_each_pair(call, atoms, [&](int64_t a, int64_t b) {
      if (!own.holds(a))
        own = {batch.begin(batch.system_of(a)), batch.begin(batch.system_of(a) + 1)};
      if (!own.holds(b)) refuse_mixed_row("exclusions", a, b, row);
      partners_[offsets_[a + 1]++] = int32_t(b - own.begin);
      partners_[offsets_[b + 1]++] = int32_t(a - own.begin);
      ++row;
    });
  }

  bool empty() const { return partners_.empty(); }
  SystemExclusions of(int64_t system) const {
    return {offsets_.data() + (batch_.offsets ? batch_.begin(system) : 0), partners_.data()};
  }

 private:
  Batch batch_;
  std::vector<int64_t> offsets_;
  std::vector<int32_t> partners_;

  template <class Visit>
  static void for_each_pair(const Call& call, int64_t atoms, const Visit& visit) {
    if (const int64_t* pairs = checked_or_null<int64_t>(call, "exclusions", {kAny, 2})) {
      const int64_t count = length_of(call, "exclusions");
      check_indices("exclusions", pairs, count, 2, atoms);
      for (int64_t row = 0; row < count; ++row) visit(pairs[2 * row], pairs[2 * row + 1]);
    }
    if (!call.has("excl_row_ptr") && !call.has("excl_col_indices")) return;
    const int64_t* starts = checked<int64_t>(call, "excl_row_ptr", {atoms + 1});
    const int64_t* columns = checked<int64_t>(call, "excl_col_indices", {kAny});
    const int64_t count = length_of(call, "excl_col_indices");
    const bool falls = !std::is_sorted(starts, starts + atoms + 1);
    if (starts[0] != 0 || starts[atoms] != count || falls) {
      refuse_row_starts(count, starts[0], starts[atoms], falls);
    }
    check_indices("excl_col_indices", columns, count, 1, atoms);
    for (int64_t atom = 0; atom < atoms; ++atom) {
      for (int64_t i = starts[atom]; i < starts[atom + 1]; ++i) visit(atom, columns[i]);
    }
  }
};

// Lets a list notice that the exclusions have changed, without keeping a copy of them.
inline uint64_t hash_exclusions(const Call& call, const Batch& batch) {
  const int64_t* pairs = checked_or_null<int64_t>(call, "exclusions", {kAny, 2});
  if (!pairs) return 0;
  const auto mix = [](uint64_t x) {
    x *= 0x9E3779B97F4A7C15;
    return x ^ x >> 32;
  };
  const auto parts = map_ranges(length_of(call, "exclusions"), 2 * kAtomsPerTask, [&](Range rows) {
    uint64_t hash = 0;
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      hash += mix(mix(mix(uint64_t(pairs[2 * row]) + 1) + uint64_t(pairs[2 * row + 1])));
    }
    return hash;
  });
  // Frames repeat the table, so it means something else for them.
  return std::accumulate(parts.begin(), parts.end(), uint64_t(batch.frames));
}

}  // namespace torchff::TORCHFF_ISA
