// The clustered driver on the CPU: pair formulas over a cluster list.
//
// A row is one atom of the group's cluster against as many neighbor clusters as fill a register.
// Four rows make a tile. Small clusters waste fewer pairs beyond the cutoff than register-wide
// ones.
#pragma once

#include "common/cpu/cluster_data.h"
#include "common/cpu/lookup.h"
#include "common/cpu/pruner.h"
#include "common/cpu/quads.h"
#include "common/cpu/simd_math.h"

namespace torchff::TORCHFF_ISA {

// For each 4-bit mask, zero where a pair counts and NaN where not. Added to r², NaN fails the
// cutoff.
template <class T>
struct alignas(64) MaskTable {
  T values[16 * kClusterSize]{};

  constexpr MaskTable() {
    for (int i = 0; i < 16 * kClusterSize; ++i) {
      values[i] =
          i / kClusterSize >> i % kClusterSize & 1 ? 0 : std::numeric_limits<T>::quiet_NaN();
    }
  }
};

template <class S, class Main, class Sparse, Wants kWants>
class ClusterKernel {
  static constexpr bool kWantsEnergy = kWants >= Wants::kEnergy,
                        kWantsParameters = kWants == Wants::kParameters;
  using T = Real<S>;
  using Data = ClusterData<S, typename Main::Arguments, typename Sparse::Arguments>;
  static constexpr int kLanes = std::max(kClusterSize, kNativeLanes<T>);
  static constexpr int kQuads = kLanes / kClusterSize;
  using Row = Pack<T, kLanes>;
  using Tile = Pack<T, kClusterSize * kLanes>;
  // Formulas run on these. Of what they return, only the results are summed.
  using RowNumber = Like<S, Row>;
  using TileNumber = Like<S, Tile>;
  // AVX2's 16 registers hold one row of the fused formulas, and spilling costs more than waiting.
  static constexpr int kRowsAtOnce =
      kRegisterBytes == 32 && kIsSingle<T> && Data::kHasShortcuts && !kWantsParameters
          ? 1
          : kClusterSize;
  using Rows = Pack<T, kRowsAtOnce * kLanes>;
  using RowsNumber = Like<S, Rows>;
  static_assert(Lookup<T, kLanes>::kReach <= PaddedTable<S>::kPadding);
  static constexpr int kGradients = kWantsParameters ? Data::kColumns : 3;

 public:
  static constexpr bool kAddsRecords = kMovesRecords<T, kLanes> && kGradients == 3;
  static constexpr int kGradientRecord = (kGradients + kAddsRecords) * kClusterSize;

  ClusterKernel(const Data& data, const Main& main, const Sparse& sparse, double cutoff,
                ClusterSums<T>& sums)
      : data_(data),
        main_(main),
        sparse_(sparse),
        cutoff2_(T(square(cutoff))),
        sums_(sums),
        records_(data.records.data()),
        gradients_(sums.gradients.data()),
        pruner_(data.list, data.records.data(), cutoff) {}

  __attribute__((noinline)) void run(const Group& listed) {
    const Vec3<double> steps = listed.shift.as<double>();
    const Vec3<S> shift =
        (steps.as<Like<S, double>>() * data_.box_of(listed.system)).template as<S>();
    const Group group = pruner_.pruned(listed, value_of(shift));
    if (group.end == 0) return;
    const T* record = records_ + int64_t(group.cluster) * Data::kRecord;
    Own own;
    for (int row = 0; Data::kTyped && row < kClusterSize; ++row) {
      const auto type = int64_t(data_.types[int64_t(group.cluster) * kClusterSize + row]);
      own.table_rows[row] =
          group.system * data_.table_shape.stride + type * data_.table_shape.types;
    }
    own.sparse_rows = data_.sparse_rows[group.cluster];
    own.energy = Row(0);
    TORCHFF_UNROLL
    for (int c = 0; c < Data::kColumns; ++c) {
      TORCHFF_UNROLL
      for (int row = 0; row < kClusterSize; ++row) {
        const S value = from_parts<S>(
            [&](int part) { return record[part * Data::kPart + c * kClusterSize + row]; });
        own.columns[c].set_part(row, RowNumber(c < 3 ? value + shift[c] : value));
      }
      if (c < kGradients) own.gradients[c] = Tile(0);
    }

    const int32_t* words = pruner_.words();
    const int32_t* whole = words + group.begin;
    if constexpr (Data::kHasShortcuts && !kWantsParameters) {
      for (; words + group.masked - whole >= kQuads; whole += kQuads) {
        Neighbor neighbors[kQuads];
        TORCHFF_UNROLL
        for (int q = 0; q < kQuads; ++q) neighbors[q] = {whole[q], kAllPairs};
        interact<false>(own, neighbors);
      }
    }
    for (int64_t next = whole - words - group.begin; next < group.size(); next += kQuads) {
      Neighbor padded[kQuads];
      TORCHFF_UNROLL
      for (int q = 0; q < kQuads; ++q) {
        padded[q] = group.neighbor(words, std::min(next + q, group.size() - 1));
        padded[q].pairs *= next + q < group.size();
      }
      interact<true>(own, padded);
    }

    T* gradients = gradients_ + int64_t(group.cluster) * kGradientRecord;
    Vec3<T> total{};
    TORCHFF_UNROLL
    for (int c = 0; c < kGradients; ++c) {
      const Pack<T, kClusterSize> rows = sums_of_quarters(own.gradients[c]);
      const int64_t offset = c * kClusterSize;
      add_quads(gradients, &offset, rows);
      if (kWantsEnergy && c < 3) total[c] = sum(rows);
    }
    if constexpr (!kWantsEnergy) return;
    sums_.energies[group.system] += sum(own.energy);
    if (data_.system.box) sums_.d_box[group.system] += outer(steps, total.template as<double>());
  }

 private:
  // The group's cluster, with each atom spread over its row.
  struct Own {
    TileNumber columns[Data::kColumns];
    Tile gradients[kGradients];
    Row energy;
    int64_t table_rows[kClusterSize];  // where each atom's row of a table starts
    int sparse_rows;
  };

  // The neighbor clusters of one tile.
  struct Others {
    int64_t slots[kQuads], records[kQuads];
    Lookup<T, kLanes> types;
    Row d_shares[Data::kColumns];
  };

  const Data& data_;
  const Main main_;
  const Sparse sparse_;
  const T cutoff2_;
  ClusterSums<T>& sums_;
  const T* const records_;
  T* const gradients_;
  Pruner<T, Data::kRecord> pruner_;

  template <class N>
  static TORCHFF_INLINE N repeat(const Row& row) {
    N rows;
    TORCHFF_UNROLL
    for (int i = 0; i < N::kLanes / kLanes; ++i) rows.set_part(i, row);
    return rows;
  }

  template <class N>
  static TORCHFF_INLINE Row add_rows(Row total, const N& rows) {
    TORCHFF_UNROLL
    for (int i = 0; i < N::kLanes / kLanes; ++i) total += rows.template part<kLanes>(i);
    return total;
  }

  template <class N>
  TORCHFF_INLINE Like<S, N> column_of(const Others& others, int column) const {
    return from_parts<S>([&](int part) TORCHFF_LAMBDA {
      return repeat<N>(load_column<kLanes>(records_ + part * Data::kPart, others.records, column));
    });
  }

  template <bool kMasked>
  TORCHFF_INLINE void interact(Own& own, const Neighbor* neighbors) const {
    Others others;
    int64_t gradient_records[kQuads];
    TORCHFF_UNROLL
    for (int q = 0; q < kQuads; ++q) {
      const int64_t cluster = uint32_t(neighbors[q].cluster);
      others.slots[q] = cluster * kClusterSize;
      others.records[q] = cluster * Data::kRecord;
      gradient_records[q] = cluster * kGradientRecord;
    }
    TORCHFF_UNROLL
    for (int c = 3; c < kGradients; ++c) others.d_shares[c] = Row(0);
    if constexpr (Data::kTyped)
      others.types = Lookup<T, kLanes>(load_quads<kLanes>(data_.types.data(), others.slots));

    Vec3<Row> theirs{Row(-0.0), Row(-0.0), Row(-0.0)};
    [[maybe_unused]] Tile mask;
    if constexpr (kMasked) mask = mask_of(neighbors);
    TORCHFF_UNROLL
    for (int part = 0; part < kClusterSize / kRowsAtOnce; ++part) {
      const auto own_part = [&](int c) TORCHFF_LAMBDA {
        return own.columns[c].template part<Rows::kLanes>(part);
      };
      const Vec3<RowsNumber> d{column_of<Rows>(others, 0) - own_part(0),
                               column_of<Rows>(others, 1) - own_part(1),
                               column_of<Rows>(others, 2) - own_part(2)};
      RowsNumber r2 = squared_norm(d);
      if constexpr (kMasked) r2 += RowsNumber(mask.template part<Rows::kLanes>(part));
      const auto s = Separation<RowsNumber>::from_squared(r2);

      Radial<RowsNumber> radial = evaluate<0, Rows>(main_, s, part, own, others);
      if constexpr (Sparse::kParameters > 0) {
        TORCHFF_UNROLL
        for (int row = 0; row < kRowsAtOnce; ++row) {
          const int atom = part * kRowsAtOnce + row;
          if (atom >= own.sparse_rows) break;
          const auto pick = [row](const RowsNumber& rows)
                                TORCHFF_LAMBDA { return rows.template part<kLanes>(row); };
          const Separation<RowNumber> near{pick(s.r), pick(s.r2), pick(s.inverse_r),
                                           pick(s.inverse_r2)};
          const Radial<RowNumber> extra =
              evaluate<Main::kParameters, Row>(sparse_, near, atom, own, others);
          radial.energy.set_part(row, pick(radial.energy) + extra.energy);
          radial.slope.set_part(row, pick(radial.slope) + extra.slope);
        }
      }

      const auto within = value_of(r2) <= Rows(cutoff2_);
      if constexpr (kWantsEnergy)
        own.energy = add_rows(own.energy, keep(within, result_of(radial.energy)));
      const RowsNumber slope = keep(within, radial.slope);
      TORCHFF_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        const Rows gradient = result_of(d[axis] * slope);
        Tile& total = own.gradients[axis];
        total.set_part(part, total.template part<Rows::kLanes>(part) - gradient);
        theirs[axis] = add_rows(theirs[axis], gradient);
      }
    }
    if constexpr (kAddsRecords) add_vectors(gradients_, gradient_records, theirs);
    TORCHFF_UNROLL
    for (int axis = 0; axis < (kAddsRecords ? 0 : 3); ++axis)
      add_quads(gradients_ + axis * kClusterSize, gradient_records, theirs[axis]);
    TORCHFF_UNROLL
    for (int c = 3; c < kGradients; ++c) {
      add_quads(gradients_ + c * kClusterSize, gradient_records, others.d_shares[c]);
    }
  }

  static TORCHFF_INLINE Tile mask_of(const Neighbor* neighbors) {
    static constexpr MaskTable<T> kTable;
    int64_t offsets[kClusterSize * kQuads];
    TORCHFF_UNROLL
    for (int n = 0; n < kClusterSize * kQuads; ++n) {
      offsets[n] = (neighbors[n % kQuads].pairs >> (n / kQuads * kClusterSize) & 15) * kClusterSize;
    }
    return load_quads<Tile::kLanes>(kTable.values, offsets);
  }

  // One interaction on the `part`-th run of rows. Its parameters are numbered from kFirst.
  template <int kFirst, class N, class Interaction, class Number>
  TORCHFF_INLINE Radial<Number> evaluate(const Interaction& interaction,
                                         const Separation<Number>& s, int part, Own& own,
                                         Others& others) const {
    constexpr int kCount = Interaction::kParameters, kRows = N::kLanes / kLanes;
    const int64_t* table_rows = own.table_rows + part * kRows;
    Number p[kCount], dp[kCount], mine[kCount], theirs[kCount];
    TORCHFF_UNROLL
    for (int k = 0; k < kCount; ++k) {
      if (is_table(Interaction::source(k))) {
        p[k] = from_parts<S>([&](int which) TORCHFF_LAMBDA {
          N values;
          TORCHFF_UNROLL
          for (int row = 0; row < kRows; ++row)
            values.set_part(row,
                            others.types(&data_.tables[kFirst + k].parts[which][table_rows[row]]));
          return values;
        });
      } else {
        mine[k] = own.columns[Data::column(kFirst + k)].template part<N::kLanes>(part);
        theirs[k] = column_of<N>(others, Data::column(kFirst + k));
        p[k] = combine_shares(data_.rule(kFirst + k), mine[k], theirs[k]);
      }
    }
    const Radial<Number> radial = interaction.formula(s, p, dp);
    TORCHFF_UNROLL
    for (int k = 0; k < (kWantsParameters ? kCount : 0); ++k) {
      const Number derivative = keep(s.r2 <= Number(cutoff2_), dp[k]);
      const Source source = data_.rule(kFirst + k);
      if (is_table(Interaction::source(k))) {
        if (!data_.d_parameters[kFirst + k - is_second(source)]) continue;
        T values[N::kLanes];
        result_of(derivative).store(values);
        add_entries(sums_.d_tables[kFirst + k].data(), table_rows, kRows, others.slots, values);
        continue;
      }
      const int c = Data::column(kFirst + k);
      if (source != Source::kOtherAtom) {
        own.gradients[c].set_part(part, own.gradients[c].template part<N::kLanes>(part) +
                                            share_result(source, derivative, mine[k], theirs[k]));
      }
      if (source != Source::kOwnAtom) {
        others.d_shares[c] =
            add_rows(others.d_shares[c], share_result(source, derivative, theirs[k], mine[k]));
      }
    }
    return radial;
  }

  // Adds each lane to the entry of its pair of types.
  __attribute__((noinline)) void add_entries(double* table, const int64_t* table_rows, int rows,
                                             const int64_t* slots, const T* values) const {
    for (int lane = 0; lane < kLanes; ++lane) {
      double* column =
          table + int64_t(data_.types[slots[lane / kClusterSize] + lane % kClusterSize]);
      for (int row = 0; row < rows; ++row) column[table_rows[row]] += values[row * kLanes + lane];
    }
  }
};

template <class S, class Main, class Sparse>
void run_clusters(const Call& call, Results& results, const Main& main, const Sparse& sparse) {
  using Data = ClusterData<S, typename Main::Arguments, typename Sparse::Arguments>;
  const Data data(call, results, main, sparse);
  const double cutoff = call.number("cutoff");
  data.template with_wants<Data::kHasShortcuts>([&](auto wants) {
    constexpr Wants kWants = decltype(wants)::value;
    using Kernel = ClusterKernel<S, Main, Sparse, kWants>;
    data.sum_groups(results, Kernel::kGradientRecord, kWants == Wants::kParameters,
                    [&](ClusterSums<Real<S>>& sums, const Group* group, const Group* last) {
                      Kernel kernel(data, main, sparse, cutoff, sums);
                      for (; group < last; ++group) kernel.run(*group);
                    });
  });
}

}  // namespace torchff::TORCHFF_ISA
