// Which pairs belong on a flat list, and how the operators return them.
#pragma once

#include "common/batch.h"
#include "common/list_rules.h"

namespace torchff::TORCHFF_ISA {

struct AtomPair {
  int32_t first, second;
  Vec3<int32_t> shift;

  // With first ≥ second.
  static TORCHFF_INLINE AtomPair ordered(int32_t i, int32_t j, const Vec3<int32_t>& shift) {
    // In bits, because a branch here cannot be predicted.
    const int32_t flip = -int32_t(i < j), exchange = (i ^ j) & flip;
    return {i ^ exchange, j ^ exchange, shift * (flip | 1)};
  }
};

// In double, so that float32 loses nothing more where atoms are many cells apart.
template <class T>
TORCHFF_INLINE Vec3<double> pair_vector(const T* coords, const Mat3<double>& box, int64_t i,
                                        int64_t j, const Vec3<double>& shift) {
  return Vec3<double>::load(coords + 3 * j) - Vec3<double>::load(coords + 3 * i) + shift * box;
}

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
    return squared_norm(pair_vector(coords, box, i, j, shift.as<double>())) <= square(cutoff) &&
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
  bool full;  // each pair is followed by its reverse

  TORCHFF_INLINE void write(int64_t index, const AtomPair& pair) const {
    write_row(full ? 2 * index : index, pair);
    if (full) write_row(2 * index + 1, {pair.second, pair.first, -pair.shift});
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

  static int64_t row_bytes(bool with_shifts = true) {
    return (with_shifts ? 5 : 2) * sizeof(int64_t);
  }

  static PairTensors exact(const Call& call, int64_t count, bool full, bool with_shifts = true) {
    const int64_t rows = full ? 2 * count : count;
    const Tensor pairs = empty_beside<int64_t>(call.first(), {rows, 2});
    const Tensor shifts = empty_beside<int64_t>(call.first(), {with_shifts ? rows : 0, 3});
    int64_t* steps = with_shifts ? data_of<int64_t>(shifts) : nullptr;
    return {{pairs, shifts}, {data_of<int64_t>(pairs), steps, rows, 2, 1, full}};
  }

  // Of a padded buffer that the call does not bring.
  static int64_t new_rows(const Call& call, int64_t atoms) {
    const int64_t asked = call.has("max_npairs") ? call.integer("max_npairs") : 0;
    return asked < 0 ? atoms * (atoms + 1) / 2 : asked;
  }

  // A buffer to be padded with −1, the call's own or a new one, and the number found.
  static PairTensors padded(const Call& call, int64_t atoms) {
    const bool given = call.has("pairs");
    if (given) checked<int64_t>(call, "pairs", {kAny, 2}), check_writable(call, "pairs");
    const Tensor buffer = given ? call.tensor("pairs")
                                : empty_beside<int64_t>(call.first(), {new_rows(call, atoms), 2});
    const Tensor count = empty_beside<int32_t>(call.first(), {1});
    return {given ? std::vector{count} : std::vector{buffer, count},
            {data_of<int64_t>(buffer), nullptr, buffer.size(0), buffer.stride(0), buffer.stride(1),
             false},
            data_of<int32_t>(count)};
  }
};

// The vector and the distance of each row.
template <class T>
struct PairMeasures {
  T *vectors, *distances;

  // Adds its two tensors to the results.
  static PairMeasures beside(PairTensors& tensors) {
    std::vector<Tensor>& results = tensors.results;
    results.push_back(empty_beside<T>(results[0], {tensors.writer.capacity, 3}));
    results.push_back(empty_beside<T>(results[0], {tensors.writer.capacity}));
    return {data_of<T>(results[2]), data_of<T>(results[3])};
  }
};

// A bit for each lattice vector that is periodic.
struct PeriodicAxes {
  int shared = kAllAxes;
  const bool* flags = nullptr;  // three for each system, in place of `shared`

  static PeriodicAxes from_list(const Call& call) {
    const std::vector<int64_t>& periodic = call.integers("periodic");
    if (periodic.size() != 3) refuse("periodic must hold 3 flags, got ", periodic.size());
    return {bits(periodic.data())};
  }
  static PeriodicAxes from_tensor(const Call& call) {
    if (!call.has("periodic")) return {};
    return {kAllAxes, checked_by_system<bool>(call, "periodic", {3})};
  }

  TORCHFF_INLINE int of(int64_t system) const { return flags ? bits(flags + 3 * system) : shared; }

 private:
  template <class Flag>
  static TORCHFF_INLINE int bits(const Flag* three) {
    return int(three[0] | three[1] << 1 | three[2] << 2);
  }
};

inline double checked_skin(const Call& call) {
  const double skin = finite_number(call, "skin");
  if (skin < 0) refuse("skin must be zero or positive, got ", skin);
  return skin;
}

}  // namespace torchff::TORCHFF_ISA
