// Which pairs belong on a flat list, and how the operators return them.
#pragma once

#include "common/checks.h"
#include "common/list_rules.h"

namespace torchff::TORCHFF_ISA {

// With first ≥ second.
struct AtomPair {
  int32_t first, second;
  Vec3<int32_t> shift;

  static TORCHFF_INLINE AtomPair ordered(int32_t i, int32_t j, const Vec3<int32_t>& shift) {
    return i >= j ? AtomPair{i, j, shift} : AtomPair{j, i, -shift};
  }
};

struct PairRule {
  double cutoff, radius;  // of the list, and of the search
  bool picks_nearest;     // among several images within the cutoff

  static TORCHFF_INLINE PairRule of(const Cell<double>& cell, double cutoff, bool nearest_only) {
    if (!nearest_only || cell.rank == 0 || 2 * cutoff < cell.shortest * (1 - 1e-9)) {
      return {cutoff, cutoff, false};
    }
    const double farthest = (norm(cell.basis[0]) + norm(cell.basis[1]) + norm(cell.basis[2])) / 2;
    return {cutoff, std::min(cutoff, farthest), true};
  }

  // A search over-reaches by its rounding error, so each pair is measured again, in double.
  template <class T>
  TORCHFF_INLINE bool accepts(const T* coords, const Mat3<double>& box, const Cell<double>& cell,
                              int64_t i, int64_t j, const Vec3<int32_t>& shift) const {
    const Vec3<double> d = Vec3<double>::load(coords + 3 * j) - Vec3<double>::load(coords + 3 * i) +
                           shift.as<double>() * box;
    return squared_norm(d) <= square(cutoff) &&
           (!picks_nearest || shift == nearest_shift(coords, cell, i, j));
  }
};

// The cutoff, with room for the rounding of a distance between two atoms wrapped into the cell.
template <class T>
TORCHFF_INLINE double pair_reach(const Cell<double>& cell, double cutoff) {
  const double size = norm(cell.basis[0]) + norm(cell.basis[1]) + norm(cell.basis[2]);
  // Wrapping is in double, so that precision needs room for atoms that are many cells away.
  return cutoff + (kIsSingle<T> ? 5e-7 : 1e-12) * (cutoff + size);
}

// Whether an image other than a pair's nearest can be within `reach`.
TORCHFF_INLINE bool has_other_images(const Cell<double>& cell, double reach) {
  return cell.rank > 0 && 2 * reach >= cell.shortest;
}

// Rows of pairs, and of shifts if there are any. Rows past the capacity are dropped.
struct PairWriter {
  int64_t *pairs, *shifts;
  int64_t capacity, row_stride, column_stride;
  int64_t reversed_after;  // how many rows later each pair is repeated in reverse, or zero

  TORCHFF_INLINE void write(int64_t row, const AtomPair& pair) const {
    write_row(row, pair);
    if (reversed_after) write_row(row + reversed_after, {pair.second, pair.first, -pair.shift});
  }

 private:
  TORCHFF_INLINE void write_row(int64_t row, const AtomPair& pair) const {
    if (row >= capacity) return;
    pairs[row * row_stride] = pair.first, pairs[row * row_stride + column_stride] = pair.second;
    if (shifts) pair.shift.store(shifts + 3 * row);
  }
};

struct PairTensors {
  std::vector<Tensor> results;
  PairWriter writer;
  int32_t* count = nullptr;

  static PairTensors exact(const Call& call, int64_t count, bool full, bool with_shifts = true) {
    const int64_t rows = full ? 2 * count : count;
    const Tensor pairs = empty_beside<int64_t>(call.first(), {rows, 2});
    const Tensor shifts = empty_beside<int64_t>(call.first(), {with_shifts ? rows : 0, 3});
    int64_t* steps = with_shifts ? data_of<int64_t>(shifts) : nullptr;
    return {{pairs, shifts}, {data_of<int64_t>(pairs), steps, rows, 2, 1, full ? count : 0}};
  }

  // A buffer to be padded with −1, the call's own or a new one, and the number found.
  static PairTensors padded(const Call& call, int64_t atoms) {
    const bool given = call.has("pairs");
    if (given) checked<int64_t>(call, "pairs", {kAny, 2}), check_writable(call, "pairs");
    const int64_t asked = int64_t(call.number_or("max_npairs", 0));
    const Tensor buffer =
        given
            ? call.tensor("pairs")
            : empty_beside<int64_t>(call.first(), {asked < 0 ? atoms * (atoms + 1) / 2 : asked, 2});
    const Tensor count = empty_beside<int32_t>(call.first(), {1});
    return {
        given ? std::vector{count} : std::vector{buffer, count},
        {data_of<int64_t>(buffer), nullptr, buffer.size(0), buffer.stride(0), buffer.stride(1), 0},
        data_of<int32_t>(count)};
  }
};

// A bit for each lattice vector that `periodic` turns on.
inline int checked_axes(const Call& call) {
  const std::vector<int64_t>& periodic = call.integers("periodic");
  if (periodic.size() != 3) refuse("periodic must hold 3 flags, got ", periodic.size());
  return int(periodic[0] | periodic[1] << 1 | periodic[2] << 2);
}

inline double checked_skin(const Call& call) {
  const double skin = finite_number(call, "skin");
  if (skin < 0) refuse("skin must be zero or positive, got ", skin);
  return skin;
}

}  // namespace torchff::TORCHFF_ISA
