// The paired driver on the CPU: one pair in each SIMD lane. Each atom's values are first copied
// into one record, so that they can be read four at a time. Only `apply_formula` is compiled for
// each formula.
#pragma once

#include "common/cpu/listed.h"
#include "common/cpu/records.h"
#include "common/paired_inputs.h"

namespace torchff::TORCHFF_ISA {

// Pairs of one system. Spare lanes repeat the last pair, and do not count.
template <class S>
struct alignas(64) PairLanes {
  using T = Real<S>;
  static constexpr int kLanes = std::max(kNativeLanes<T>, 4), kColumns = 3 + kMostAtomValues;
  using N = Pack<T, kLanes>;
  using Number = Like<S, N>;

  Number atoms[2][kColumns], row[kMostRowValues];
  Vec3<Number> r;
  Vec3<N> steps;
  Mask<T, kLanes> counts;
  N d_atoms[2][kColumns], d_row[kMostRowValues], energy;
  RecordStarts<kLanes> records[2];
  int64_t rows[kLanes], system;  // the rows are in the order of the records
  int count;
};

template <class S, class Formula>
void apply_formula(const void* untyped, PairLanes<S>* packs, int count) {
  using Number = typename PairLanes<S>::Number;
  const Formula& formula = *static_cast<const Formula*>(untyped);
  for (PairLanes<S>* pack = packs; pack < packs + count; ++pack) {
    Number d_atoms[2][Formula::kAtomValues], d_row[std::max(Formula::kRowValues, 1)];
    Vec3<Number> d_r;
    const Number energy = formula(pack->r, pack->atoms[0] + 3, pack->atoms[1] + 3, pack->row, d_r,
                                  d_atoms[0], d_atoms[1], d_row);
    const auto counts = pack->counts;
    const auto kept = [&](const Number& x) TORCHFF_LAMBDA { return keep(counts, result_of(x)); };
    pack->energy = kept(energy);
    TORCHFF_UNROLL
    for (int axis = 0; axis < 3; ++axis)
      pack->d_atoms[0][axis] = -(pack->d_atoms[1][axis] = kept(d_r[axis]));
    _Pragma("GCC unroll 32") for (int k = 0; k < kWrittenValues<Formula>; ++k) {
      pack->d_atoms[0][3 + k] = kept(d_atoms[0][k]), pack->d_atoms[1][3 + k] = kept(d_atoms[1][k]);
    }
    for (int k = 0; k < Formula::kRowValues; ++k) pack->d_row[k] = kept(d_row[k]);
  }
}

template <class S>
class PairedDriver {
  using T = Real<S>;
  using Lanes = PairLanes<S>;
  using N = typename Lanes::N;
  static constexpr int kLanes = Lanes::kLanes;

 public:
  using Apply = void(const void*, Lanes*, int);

  PairedDriver(const Call& call, Results& results, std::initializer_list<Values> values)
      : in_(call, results, values) {
    check_atoms(in_.system);
    cells_ = checked_cells(in_.system, in_.box, call.has("shifts"));
    for (int k = 0; k < Lanes::kColumns; ++k) {
      if (in_.of_atom[k].stride) width_ = k / 4 * 4 + 4;
      if (in_.of_atom[k].gradient) wanted_quads_ |= 1 << k / 4;
    }
    records_ = Buffer<S>(in_.system.atoms * width_);
    for_ranges(in_.system.atoms, kAtomsPerTask, [&](Range own) {
      for (int64_t begin = own.begin; begin < own.end; begin += kAtomsAtOnce) {
        const int64_t end = std::min(own.end, begin + kAtomsAtOnce);
        for (int k = 0; k < width_; ++k) {
          const Column<S> column = in_.of_atom[k];
          for (int64_t atom = begin; atom < end; ++atom) records_[atom * width_ + k] = column[atom];
        }
      }
    });
  }

  __attribute__((noinline)) void run(Results& results, Apply* apply, const void* formula) const {
    const auto sums = map_ranges(in_.count, kRowsPerTask,
                                 [&](Range rows) { return sum_rows(rows, apply, formula); });
    const Batch& batch = in_.system;
    sum_partials(results.energy(), batch.systems, int(sums.size()),
                 [&](int task) -> auto& { return sums[task].energies; });
    for (int64_t s = 0; in_.d_box && s < batch.systems; ++s) {
      Mat3<double> d_basis{};
      for (const Sums& own : sums) {
        if (own.d_basis.range.holds(s)) d_basis += own.d_basis[s];
      }
      cells_[s].box_gradient(d_basis).store(in_.d_box + 9 * s);
    }
    for_ranges(batch.atoms, kAtomsPerTask, [&](Range atoms) {
      for (const auto& array : in_.arrays) {
        if (array.gradient && array.width)
          write_gradient(array, sums, atoms, results.adds() && &array == in_.arrays);
      }
    });
  }

 private:
  static constexpr int64_t kRowsPerTask = 2048, kAtomsAtOnce = 128, kRowsAhead = 128;
  static constexpr int kPacksAtOnce = 4;  // their long chains of arithmetic then overlap

  struct Sums {
    Partial<double> energies;
    Partial<Mat3<double>> d_basis;
    Partial<T> d_records;
  };

  // The system of the last row, which the next most likely shares.
  struct Place {
    int64_t system = 0;
    Range atoms;
  };

  const PairedInputs<S> in_;
  std::vector<LinkCell<S>> cells_;
  int width_ = 0, wanted_quads_ = 0;
  Buffer<S> records_;

  Sums sum_rows(Range rows, Apply* apply, const void* formula) const {
    Sums sums;
    if (rows.size() == 0) return sums;
    const Batch& batch = in_.system;
    const Range frames{rows.begin / in_.frame_rows, (rows.end - 1) / in_.frame_rows + 1};
    const Range systems = batch.offsets ? Range{0, batch.systems} : frames;
    const int64_t frame_values = batch.frame_atoms * width_;
    sums.energies = Partial<double>(systems);
    if (in_.d_box) sums.d_basis = Partial<Mat3<double>>(systems);
    if (wanted_quads_)
      sums.d_records = Partial<T>({frames.begin * frame_values, frames.end * frame_values});
    for (const Column<S>& column : in_.of_row) {
      for (int64_t row = rows.begin; column.gradient && row < rows.end; ++row)
        column.gradient[row * column.stride] = 0;
    }

    const Buffer<Lanes> packs = Buffer<Lanes>::zeros(kPacksAtOnce);
    Place place;
    for (int64_t frame = frames.begin; frame < frames.end; ++frame) {
      Range own{std::max(rows.begin, frame * in_.frame_rows),
                std::min(rows.end, (frame + 1) * in_.frame_rows)};
      while (own.size() > 0) {
        int count = 0;
        while (count < kPacksAtOnce && choose(frame, own, place, packs[count])) ++count;
        for (int n = 0; n < count; ++n) gather(packs[n]);
        apply(formula, packs.data(), count);
        for (int n = 0; n < count; ++n) scatter(packs[n], sums);
      }
    }
    return sums;
  }

  // Takes rows from the front of `rows`. False if there were none.
  TORCHFF_INLINE bool choose(int64_t frame, Range& rows, Place& place, Lanes& pack) const {
    const int64_t base = frame * in_.system.frame_atoms;
    const int64_t* given = in_.pairs + 2 * (rows.begin - frame * in_.frame_rows);
    int64_t found[2 * kLanes];
    for (int n = 0; n < 2 * kLanes; n += 8) __builtin_prefetch(given + 2 * kRowsAhead + n);
    if (rows.size() >= kLanes && all_within(given, place.atoms.begin - base, place.atoms.size())) {
      for (int n = 0; n < kLanes; ++n) pack.rows[n] = rows.begin + n;
      pack.count = kLanes, rows.begin += kLanes;
    } else {
      choose_one_by_one(frame, rows, place, pack, found);
      if (pack.count == 0) return false;
      given = found;
    }
    pack.system = place.system;
    int64_t differences = 0;
    const uint32_t width = width_;
    for (int n = 0; n < kLanes; ++n) {
      pack.records[0].starts[n] = uint64_t(uint32_t(base + given[2 * n])) * width;
      pack.records[1].starts[n] = uint64_t(uint32_t(base + given[2 * n + 1])) * width;
      differences |= given[2 * n] ^ given[0];
    }
    pack.records[0].same = differences == 0;
    return true;
  }

  static constexpr int record_of(int lane) { return RecordStarts<kLanes>::record_of(lane); }

  static TORCHFF_INLINE bool all_within(const int64_t* atoms, int64_t first, int64_t count) {
    uint64_t signs = 0;
    for (int n = 0; n < 2 * kLanes; ++n) {
      const uint64_t own = uint64_t(atoms[n]) - first;
      signs |= own | (count - 1 - own) | atoms[n];
    }
    return signs >> 63 == 0;
  }

  void choose_one_by_one(int64_t frame, Range& rows, Place& place, Lanes& pack,
                         int64_t* found) const {
    const Batch& batch = in_.system;
    const int64_t base = frame * batch.frame_atoms;
    int count = 0;
    for (; rows.size() > 0 && count < kLanes; ++rows.begin) {
      const int64_t row = rows.begin - frame * in_.frame_rows, *atoms = in_.pairs + 2 * row;
      if ((atoms[0] | atoms[1]) < 0) continue;
      for (const int64_t atom : {atoms[0], atoms[1]}) {
        if (atom >= batch.frame_atoms) refuse_index("pairs", batch.frame_atoms, atom, row);
      }
      if (!place.atoms.holds(base + atoms[0])) {
        if (count > 0) break;
        const int64_t system = batch.system_of(base + atoms[0]);
        place = {system, {batch.begin(system), batch.begin(system + 1)}};
      }
      if (!place.atoms.holds(base + atoms[1])) refuse_mixed_row("pairs", atoms[0], atoms[1], row);
      std::copy_n(atoms, 2, found + 2 * count);
      pack.rows[count++] = rows.begin;
    }
    for (int n = count; count > 0 && n < kLanes; ++n) {
      pack.rows[n] = pack.rows[n - 1];
      std::copy_n(found + 2 * n - 2, 2, found + 2 * n);
    }
    pack.count = count;
  }

  // The parts of a dual number are neighbors, both in a record and among the packs.
  TORCHFF_INLINE void gather(Lanes& pack) const {
    static constexpr auto kRecords = [] {
      std::array<T, kLanes> records{};
      for (int lane = 0; lane < kLanes; ++lane) records[lane] = T(record_of(lane));
      return records;
    }();
    for (int side = 0; side < 2; ++side) {
      RecordStarts<kLanes> doubled;
      if constexpr (kIsDual<S>) {
        doubled = pack.records[side];
        for (int64_t& start : doubled.starts) start *= 2;
      }
      const RecordStarts<kLanes>& starts = kIsDual<S> ? doubled : pack.records[side];
      const T* values = reinterpret_cast<const T*>(records_.data());
      N* columns = reinterpret_cast<N*>(pack.atoms[side]);
      for (int k = 0; k < width_ * kParts<S>; k += 4) starts.load(values + k, columns + k);
    }
    for (int k = 0; k < kMostRowValues; ++k) {
      const Column<S>& column = in_.of_row[k];
      if (!column.stride) continue;
      int64_t places[kLanes];
      for (int n = 0; n < kLanes; ++n) places[n] = pack.rows[record_of(n)] * column.stride;
      pack.row[k] =
          from_parts<S>([&](int part) { return N::gather(column.values.parts[part], places); });
    }
    using Number = typename Lanes::Number;
    Vec3<Number> r = Vec3<Number>::load(pack.atoms[1]) - Vec3<Number>::load(pack.atoms[0]);
    if (in_.system.box) {
      Vec3<N> steps{};
      if (in_.shifts) {
        T given[3][kLanes];
        for (int n = 0; n < kLanes; ++n) {
          for (int axis = 0; axis < 3; ++axis)
            given[axis][n] = T(in_.shifts[3 * pack.rows[record_of(n)] + axis]);
        }
        steps = {N::load(given[0]), N::load(given[1]), N::load(given[2])};
      }
      cells_[pack.system].to_image(r, steps, in_.shifts);
      pack.steps = steps;
    }
    pack.r = r;
    pack.counts = (squared_norm(value_of(r)) <= N(in_.cutoff2)) &
                  (N::load(kRecords.data()) < N(T(pack.count)));
  }

  TORCHFF_INLINE void scatter(const Lanes& pack, Sums& sums) const {
    sums.energies[pack.system] += sum(pack.energy);
    T* gradients = sums.d_records.values.data() - sums.d_records.range.begin;
    for (int k = 0; k < width_; k += 4) {
      if (!(wanted_quads_ >> k / 4 & 1)) continue;
      for (int side = 0; side < 2; ++side)
        pack.records[side].add(gradients + k, pack.d_atoms[side] + k);
    }
    for (int i = 0; in_.d_box && i < 9; ++i) {
      sums.d_basis[pack.system][i / 3][i % 3] += sum(pack.steps[i / 3] * pack.d_atoms[1][i % 3]);
    }
    for (int k = 0; k < kMostRowValues; ++k) {
      const Column<S>& column = in_.of_row[k];
      for (int n = 0; column.gradient && n < kLanes; ++n) {
        if (record_of(n) < pack.count)
          column.gradient[pack.rows[record_of(n)] * column.stride] = pack.d_row[k][n];
      }
    }
  }

  void write_gradient(const typename PairedInputs<S>::Array& array, const std::vector<Sums>& sums,
                      Range atoms, bool adds) const {
    const int width = array.width;
    if (!adds)
      std::fill(array.gradient + atoms.begin * width, array.gradient + atoms.end * width, T(0));
    for (const Sums& own : sums) {
      const Range held = own.d_records.range;
      const int64_t end = std::min(atoms.end, held.end / width_);
      for (int64_t atom = std::max(atoms.begin, held.begin / width_); atom < end; ++atom) {
        const T* record = &own.d_records[atom * width_ + array.first];
        for (int k = 0; k < width; ++k) array.gradient[atom * width + k] += record[k];
      }
    }
  }
};

template <class S, class Formula>
void run_pairs(const Call& call, Results& results, const Formula& formula,
               std::initializer_list<Values> values) {
  PairedDriver<S>(call, results, values).run(results, apply_formula<S, Formula>, &formula);
}

}  // namespace torchff::TORCHFF_ISA
