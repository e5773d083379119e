// A solver asks for the dipoles' fields many times at one geometry. So each pair's vector and its
// two radial functions are stored once, and a product then takes a few multiplications for each.
#pragma once

#include "amoeba/amoeba_operators.h"
#include "amoeba/induced.h"
#include "common/cpu/paired.h"
#include "multipoles/ewald_inputs.h"

namespace torchff::TORCHFF_ISA {

// The rows of the stored array, which has a column for each pair.
enum DipoleTensorRows { kFirstRadial = 3, kSecondRadial, kTensorRows };

template <class T>
struct TensorWriter {
  SmoothRadials<T> smooth;
  T* tensors;
  int64_t pairs;

  static void apply(const void* untyped, PairLanes<T>* packs, int count) {
    using N = typename PairLanes<T>::N;
    const TensorWriter own = *static_cast<const TensorWriter*>(untyped);
    for (const PairLanes<T>* pack = packs; pack < packs + count; ++pack) {
      auto s = Separation<N>::from_squared(squared_norm(pack->r));
      const Radials<N> in_reciprocal = own.smooth(s);
      if (own.smooth.for_exclusions) s = away_from_zero(s, N(0));
      const Radials<N> bare = bare_radials(s, N(own.smooth.potential.constant));
      const TholeDamping<N> damping(s, bare, pack->atoms[0] + 3, pack->atoms[1] + 3);
      const Radials<N> f = bare - damping.lost.values - in_reciprocal;
      const N values[kTensorRows]{pack->r[0], pack->r[1], pack->r[2], keep(pack->counts, f[1]),
                                  keep(pack->counts, f[2])};
      TORCHFF_UNROLL
      for (int k = 0; k < kTensorRows; ++k) write(*pack, values[k], own.tensors + k * own.pairs);
    }
  }

  template <class N>
  static TORCHFF_INLINE void write(const PairLanes<T>& pack, const N& values, T* row) {
    using Starts = RecordStarts<N::kLanes>;
    if (pack.count == N::kLanes) return Starts::in_record_order(values).store(row + pack.rows[0]);
    for (int n = 0; n < pack.count; ++n) row[pack.rows[n]] = values[Starts::lane_of(n)];
  }
};

// The driver would skip a row of padding, and leave its column unwritten.
inline void refuse_padding(const Call& call, int64_t atoms) {
  const int64_t* pairs = checked<int64_t>(call, "pairs", {kAny, 2});
  for_ranges(2 * length_of(call, "pairs"), 16 * kAtomsPerTask, [&](Range own) {
    uint64_t signs = 0;
    for (int64_t i = own.begin; i < own.end; ++i) signs |= pairs[i];
    for (int64_t i = own.begin; signs >> 63 && i < own.end; ++i) {
      if (pairs[i] < 0) refuse_index("pairs", atoms, pairs[i], i / 2);
    }
  });
}

template <class T>
Tensor dipole_tensors(const Call& call) {
  const int64_t atoms = length_of(call, "coords"), pairs = length_of(call, "pairs");
  check_shape<T>(call, "coords", {kAny, 3}, {});
  refuse_padding(call, atoms);
  Results nothing(call, 0);
  const PairedDriver<T> driver(call, nothing, {{"volumes", kVolume}, {"thole", kThole}});
  const Tensor tensors = empty_beside<T>(call.first(), {kTensorRows, pairs});
  const TensorWriter<T> writer{checked_smooth_radials<T>(call, 1, call.number("any_distance")),
                               data_of<T>(tensors), pairs};
  driver.run(nothing, TensorWriter<T>::apply, &writer);
  return tensors;
}

template <class T>
class DipoleFields {
  using N = typename PairLanes<T>::N;
  static constexpr int kLanes = N::kLanes;
  using Starts = RecordStarts<kLanes>;

 public:
  explicit DipoleFields(const Call& call)
      : atoms_(length_of(call, "induced")),
        count_(length_of(call, "pairs")),
        sets_(checked_width(call, "induced", {3, 6}) / 3),
        induced_(checked<T>(call, "induced", {atoms_, 3 * sets_})),
        pairs_(checked<int64_t>(call, "pairs", {count_, 2})),
        tensors_(checked<T>(call, "tensors", {kTensorRows, count_})),
        records_(4 * sets_ * atoms_) {
    for_ranges(sets_ * atoms_, 4 * kAtomsPerTask, [&](Range own) {
      for (int64_t i = own.begin; i < own.end; ++i)
        std::copy_n(induced_ + 3 * i, 3, &records_[4 * i]), records_[4 * i + 3] = 0;
    });
  }

  Tensor run(const Call& call) const {
    const auto sums = map_ranges(count_, kPairsPerTask, [&](Range rows) { return sum_rows(rows); });
    const Tensor result = empty_beside<T>(call.first(), {atoms_, 3 * sets_});
    T* fields = data_of<T>(result);
    for_ranges(sets_ * atoms_, 4 * kAtomsPerTask, [&](Range own) {
      for (int64_t i = own.begin; i < own.end; ++i) {
        Vec3<T> gradient{};
        for (const Buffer<T>& part : sums) gradient += Vec3<T>::load(&part[4 * i]);
        (-gradient).store(fields + 3 * i);
      }
    });
    return result;
  }

 private:
  static constexpr int64_t kPairsPerTask = 16384;

  const int64_t atoms_, count_;
  const int sets_;
  const T* const induced_;
  const int64_t* const pairs_;
  const T* const tensors_;
  const Buffer<T> records_;

  Buffer<T> sum_rows(Range rows) const {
    Buffer<T> gradients = Buffer<T>::zeros(4 * sets_ * atoms_);
    for (; rows.size() >= kLanes; rows.begin += kLanes)
      add(rows.begin, pairs_ + 2 * rows.begin, tensors_ + rows.begin, count_, gradients.data());
    if (rows.size() == 0) return gradients;
    // Spare lanes repeat the last pair, with a tensor of zero.
    int64_t pairs[2 * kLanes];
    T tensors[kTensorRows * kLanes]{};
    for (int n = 0; n < kLanes; ++n) {
      const int64_t row = std::min(rows.begin + n, rows.end - 1);
      std::copy_n(pairs_ + 2 * row, 2, pairs + 2 * n);
      for (int k = 0; n < rows.size() && k < kTensorRows; ++k)
        tensors[k * kLanes + n] = tensors_[k * count_ + row];
    }
    add(rows.begin, pairs, tensors, kLanes, gradients.data());
    return gradients;
  }

  TORCHFF_INLINE void add(int64_t row, const int64_t* pairs, const T* tensors, int64_t stride,
                          T* gradients) const {
    Starts starts[2]{};
    uint64_t signs = 0, differences = 0;
    for (int n = 0; n < 2 * kLanes; ++n) signs |= pairs[n] | (atoms_ - 1 - uint64_t(pairs[n]));
    for (int n = 0; signs >> 63 && n < 2 * kLanes; ++n) {
      if (uint64_t(pairs[n]) >= uint64_t(atoms_))
        refuse_index("pairs", atoms_, pairs[n], row + n / 2);
    }
    const int shift = sets_ + 1;
    TORCHFF_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      TORCHFF_UNROLL
      for (int side = 0; side < 2; ++side)
        starts[side].starts[Starts::record_of(lane)] = pairs[2 * lane + side] << shift;
      differences |= pairs[2 * lane] ^ pairs[0];
    }
    starts[0].same = differences == 0;
    const auto stored = [&](int k) TORCHFF_LAMBDA { return N::load(tensors + k * stride); };
    const Vec3<N> r{stored(0), stored(1), stored(2)};
    const Radials<N> f{{N(0), stored(kFirstRadial), stored(kSecondRadial)}};
    for (int set = 0; set < sets_; ++set) {
      N first[4], second[4];
      starts[0].load(&records_[4 * set], first), starts[1].load(&records_[4 * set], second);
      const auto pair = interaction_of(r, load_dipole(first), load_dipole(second));
      pair.for_first(f).dipole.store(first), pair.for_second(f).dipole.store(second);
      starts[0].add(gradients + 4 * set, first), starts[1].add(gradients + 4 * set, second);
    }
  }
};

inline void register_dipole_tensors(Library& library) {
  implement(library, kDipoleTensors, [](const Call& call) {
    return std::vector<Tensor>{
        with_precision(call, [&](auto real) { return dipole_tensors<decltype(real)>(call); })};
  });
  implement(library, kDipoleFields, [](const Call& call) {
    return std::vector<Tensor>{with_precision(
        call, [&](auto real) { return DipoleFields<decltype(real)>(call).run(call); })};
  });
}

}  // namespace torchff::TORCHFF_ISA
