// Blocks of rows from an index table, checked and numbered through all the frames of a batch.
#pragma once

#include "common/cpu/value_checks.h"
#include "common/listed_inputs.h"

namespace torchff::TORCHFF_ISA {

inline constexpr int kRowsPerBlock = 64;

// Runs of a block's rows that belong to one system.
struct RowRuns {
  struct Run {
    int64_t system;
    int begin;
  };

  Run runs[kRowsPerBlock + 1];  // the last ends at `count`
  int run_count;
  int count, padded;  // spare lanes repeat the last row, and are never scattered

  // Calls `body(system, n)` for each row.
  template <class Body>
  void for_rows(const Body& body) const {
    for (const Run* run = runs; run < runs + run_count; ++run) {
      for (int n = run->begin; n < run[1].begin; ++n) body(run->system, n);
    }
  }
};

template <int kAtoms>
struct RowBlock : RowRuns {
  int64_t rows[kRowsPerBlock], atoms[kRowsPerBlock][kAtoms];

  // Whether it is full, and skips no padding.
  bool is_consecutive() const {
    return count == kRowsPerBlock && rows[count - 1] - rows[0] == count - 1;
  }
};

template <int kAtoms, bool kAllowsPadding>
struct RowTable {
  const Batch& batch;
  const char* name;
  const int64_t* indices;
  int64_t size;

  // Returns the range of the atoms that the rows touch.
  TORCHFF_OUTLINE Range check(Range rows) const {
    if (rows.size() == 0) return {};
    const int64_t limit = batch.frame_atoms;
    const int64_t first = rows.begin / size, last = (rows.end - 1) / size;
    rows =
        first < last ? Range{0, size} : Range{rows.begin - first * size, rows.end - first * size};
    // Most tables have neither padding nor errors, and a loop without branches shows that.
    int64_t lowest = limit, highest = -1;
    for (int64_t i = rows.begin * kAtoms; i < rows.end * kAtoms; ++i)
      lowest = std::min(lowest, indices[i]), highest = std::max(highest, indices[i]);
    if (lowest < 0 || highest >= limit) {
      lowest = limit, highest = -1;
      for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t* atoms = indices + row * kAtoms;
        if (kAllowsPadding && is_padding(atoms)) continue;
        for (int a = 0; a < kAtoms; ++a) {
          if (uint64_t(atoms[a]) >= uint64_t(limit)) refuse_index(name, limit, atoms[a], row);
          lowest = std::min(lowest, atoms[a]);
          highest = std::max(highest, atoms[a]);
        }
      }
    }
    return highest < 0 ? Range() : Range{first * limit + lowest, last * limit + highest + 1};
  }

  // Moves the first of `rows` into the block, and returns the rest. A block may hold rows of many
  // systems, so that small ones fill the lanes too.
  TORCHFF_OUTLINE Range take(Range rows, int lanes, RowBlock<kAtoms>& __restrict block) const {
    if (batch.systems == 1 && rows.size() >= kRowsPerBlock && take_whole(rows.begin, block))
      return {rows.begin + kRowsPerBlock, rows.end};
    int count = 0, runs = 0;
    Range own;  // the atoms of the last row's system
    while (rows.size() > 0 && count < kRowsPerBlock) {
      const int64_t frame = rows.begin / size, first = frame * size;
      const int64_t end = std::min(rows.end, first + size), base = frame * batch.frame_atoms;
      int64_t row = rows.begin;
      for (; row < end && count < kRowsPerBlock; ++row) {
        const int64_t* given = indices + (row - first) * kAtoms;
        if (kAllowsPadding && is_padding(given)) continue;
        if (!own.holds(base + given[0])) {
          const int64_t system = batch.system_of(base + given[0]);
          own = {batch.begin(system), batch.begin(system + 1)};
          block.runs[runs++] = {system, count};
        }
        for (int a = 0; a < kAtoms; ++a) {
          if (a > 0 && !own.holds(base + given[a])) refuse_mixed_row(name, given[0], given[a], row);
          block.atoms[count][a] = base + given[a];
        }
        block.rows[count++] = row;
      }
      rows.begin = row;
    }
    block.count = block.runs[runs].begin = count, block.run_count = runs;
    block.padded = (count + lanes - 1) & -lanes;
    for (int n = count; n < block.padded; ++n) {
      block.rows[n] = block.rows[count - 1];
      for (int a = 0; a < kAtoms; ++a) block.atoms[n][a] = block.atoms[count - 1][a];
    }
    return rows;
  }

 private:
  // A full block of the only system's rows. False if any is padding.
  bool take_whole(int64_t first, RowBlock<kAtoms>& __restrict block) const {
    int64_t signs = 0;
    for (int n = 0; n < kRowsPerBlock; ++n) {
      block.rows[n] = first + n;
      for (int a = 0; a < kAtoms; ++a)
        signs |= block.atoms[n][a] = indices[(first + n) * kAtoms + a];
    }
    block.runs[0] = {0, 0}, block.run_count = 1;
    block.count = block.padded = block.runs[1].begin = kRowsPerBlock;
    return signs >= 0;
  }
};

}  // namespace torchff::TORCHFF_ISA
