// Flat lists of atom pairs.
#pragma once

#include "nblist/cpu/found_pairs.h"
#include "nblist/cpu/huge_pages.h"

namespace torchff::TORCHFF_ISA {

template <class T>
void write_pairs(const FoundPairs<T>& found, const PairWriter& shared) {
  found.for_each([&](const PairRun run, const Mat3<double>&) {
    const PairWriter writer = shared;
    run.for_each(
        [&](int64_t n, size_t, const Site& i, const Site& j, const Steps& shift) TORCHFF_LAMBDA {
          writer.write(run.start + n,
                       AtomPair::ordered(i.atom(), j.atom(), {shift[0], shift[1], shift[2]}));
        });
  });
}

// Three lanes of four.
template <class To, class From>
TORCHFF_INLINE void store_three(const From& lanes, To* target) {
  const auto values = __builtin_convertvector(lanes, Vector<To, 4>);
  const Vector<To, 2> low{values[0], values[1]};
  std::memcpy(target, &low, sizeof low);
  target[2] = values[2];
}

// With an axis in each lane. Square roots have a loop of their own, where
// they fill whole registers. `run` is a copy, so that it is not read again after each store.
template <bool kFull, class T>
TORCHFF_OUTLINE void write_measured(const PairRun run, const Mat3<double>& box,
                                    const PairWriter& writer, const PairMeasures<T>& measures) {
  using Lanes = Vector<double, 4>;
  constexpr int kRows = kFull ? 2 : 1;
  const int64_t start = kRows * run.start;
  int64_t* const pairs = writer.pairs + 2 * start;
  int64_t* const shifts = writer.shifts + 3 * start;
  T* const vectors = measures.vectors + 3 * start;
  T* const distances = measures.distances + start;

  Lanes offsets[PairRun::kTiles];
  for (int tile = 0; tile < run.tile_count; ++tile) {
    const Steps step = run.tiles[tile].step;
    const Vec3<double> offset = Vec3<int32_t>{step[0], step[1], step[2]}.as<double>() * box;
    offsets[tile] = Lanes{offset.x, offset.y, offset.z};
  }
  Lanes squares[PairRun::kMost];
  run.for_each(
      [&](int64_t n, size_t tile, const Site& i, const Site& j, Steps shift) TORCHFF_LAMBDA {
        Lanes vector = bit_cast<Lanes>(j.position) - bit_cast<Lanes>(i.position) - offsets[tile];
        squares[n] = vector * vector;
        int64_t first = i.atom(), second = j.atom();
        if (!kFull) {  // as AtomPair::ordered
          const Steps flip = (shift[3] - Steps{}) > 0;
          shift = (shift ^ flip) - flip;
          vector = Lanes(bit_cast<Vector<int64_t, 4>>(vector) ^ ((first - second) & INT64_MIN));
          const int64_t sum = first + second;
          first = std::max(first, second), second = sum - first;
        }
        const int64_t row = kRows * n;
        pairs[2 * row] = first, pairs[2 * row + 1] = second;
        store_three(shift, shifts + 3 * row), store_three(vector, vectors + 3 * row);
        if (!kFull) return;
        pairs[2 * row + 2] = second, pairs[2 * row + 3] = first;
        store_three(-shift, shifts + 3 * row + 3), store_three(-vector, vectors + 3 * row + 3);
      });
  const double* const parts = reinterpret_cast<const double*>(squares);
  for (int64_t n = 0; n < run.count; ++n) {
    const double distance = sqrt(parts[4 * n] + parts[4 * n + 1] + parts[4 * n + 2]);
    distances[kRows * n] = distances[kRows * n + kRows - 1] = T(distance);
  }
}

template <class T>
std::vector<Tensor> neighbor_list(const Call& call) {
  const bool full = call.number("full");
  const FoundPairs<T> found(call, PeriodicAxes::from_list(call), false,
                            (1 + full) * PairTensors::row_bytes());
  const PairTensors tensors = PairTensors::exact(call, found.count(), full);
  prefer_huge_pages(tensors.results);
  write_pairs(found, tensors.writer);
  return tensors.results;
}

template <class T>
std::vector<Tensor> measured_list(const Call& call) {
  const bool full = call.number("full");
  const FoundPairs<T> found(call, PeriodicAxes::from_tensor(call), false,
                            (1 + full) * (PairTensors::row_bytes() + 4 * sizeof(T)));
  PairTensors tensors = PairTensors::exact(call, found.count(), full);
  const PairMeasures<T> measures = PairMeasures<T>::beside(tensors);
  prefer_huge_pages(tensors.results);
  const auto write = full ? write_measured<true, T> : write_measured<false, T>;
  found.for_each([&](const PairRun& run, const Mat3<double>& box) {
    write(run, box, tensors.writer, measures);
  });
  return tensors.results;
}

template <class T>
std::vector<Tensor> padded_list(const Call& call) {
  const int64_t atoms = checked_system<T>(call).atoms;
  check_memory("the buffer for max_npairs",
               double(PairTensors::new_rows(call, atoms)) * PairTensors::row_bytes(false),
               "give one near the number of pairs, since -1 makes room for all");
  const PairTensors tensors = PairTensors::padded(call, atoms);
  const FoundPairs<T> found(call, {}, true, 0);
  const int64_t count = found.count() + (call.number("include_self") ? atoms : 0);
  if (count > std::numeric_limits<int32_t>::max()) refuse_pair_count(count);
  write_pairs(found, tensors.writer);
  for (int64_t row = found.count(); row < tensors.writer.capacity; ++row) {
    const int32_t atom = row < count ? int32_t(row - found.count()) : -1;
    tensors.writer.write(row, {atom, atom, {}});
  }
  *tensors.count = int32_t(count);
  return tensors.results;
}

}  // namespace torchff::TORCHFF_ISA
