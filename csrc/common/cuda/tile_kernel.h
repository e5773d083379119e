// Pair formulas on one tile, by one warp.
//
// Each lane keeps one neighbor. In 32 steps it meets each atom of the block, whose gradients travel
// from lane to lane. Both are added to memory once, at the end.
#pragma once

#include "common/clustered_inputs.h"
#include "common/cuda/sums.h"
#include "common/cuda/tile_search.h"

namespace torchff::TORCHFF_ISA {

// An atom in its slot: wrapped coordinates, then its shares of the parameters.
template <class T, int kColumns>
struct alignas(16) TileAtom {
  T columns[kColumns];
  int32_t type;
};

// What the first kernel of a call works out.
struct TileFrame {
  TileList list;
  bool overflowed;
  int64_t tiles;
};

// The same for each system.
template <class S>
struct TileCell {
  Mat3<Like<S, double>> box;
  Mat3<S> basis;
  Leeway leeway;
};

template <class S, class Main, class Sparse>
struct TileKernel {
  using T = Real<S>;
  using Inputs = ClusteredInputs<S, typename Main::Arguments, typename Sparse::Arguments>;
  static constexpr int kColumns = Inputs::kColumns, kParameters = Inputs::kParameters;
  using Atom = TileAtom<S, kColumns>;
  using Number = S;

  Inputs inputs;
  Main main;
  Sparse sparse;
  T cutoff2;
  bool wants_box;
  TileFrame* frame;
  TileCell<S>* cells;
  Atom* atoms;
  S* tables[kParameters];
  Segment columns[kColumns], d_tables[kParameters];  // gradients, the former by slot

  template <Wants kWants>
  TORCHFF_DEVICE void run(int system, int block, const TileEntry& entry,
                          const Adder<double>& adder) const {
    constexpr bool kWantsParameters = kWants == Wants::kParameters;
    constexpr int kGradients = kWantsParameters ? kColumns : 3;
    const int lane = lane_index(), own_slot = block * kWarpSize + lane;
    const Atom own = atoms[own_slot];
    Pair<kWantsParameters> pair{
        {}, atoms[entry.slot], {}, {}, adder, own_slot, system * inputs.table_shape.stride};
    const Vec3<S> position =
        Vec3<S>::load(pair.neighbor.columns) + entry.steps.as<S>() * cells[system].basis;
    T energy = 0;
    TORCHFF_UNROLL_TWICE
    for (int step = 0; step < kWarpSize; ++step) {
      const int source = (lane + step) % kWarpSize;
      TORCHFF_UNROLL
      for (int c = 0; c < kColumns; ++c)
        pair.visitor.columns[c] = from_lane(own.columns[c], source);
      if constexpr (Inputs::kTyped) pair.visitor.type = from_lane(own.type, source);

      const Vec3<S> d = position - Vec3<S>::load(pair.visitor.columns);
      const S r2 = squared_norm(d);
      if (entry.pairs >> source & 1 && value_of(r2) <= cutoff2) {
        const auto s = Separation<S>::from_squared(r2);
        Radial<S> radial = evaluate<0>(main, s, pair);
        if constexpr (Sparse::kParameters > 0) {
          const Radial<S> extra = evaluate<Main::kParameters>(sparse, s, pair);
          radial = {radial.energy + extra.energy, radial.slope + extra.slope};
        }
        energy += result_of(radial.energy);
        TORCHFF_UNROLL
        for (int axis = 0; axis < 3; ++axis) {
          pair.d_neighbor[axis] += result_of(d[axis] * radial.slope);
          pair.d_visitor[axis] -= result_of(d[axis] * radial.slope);
        }
      }
      TORCHFF_UNROLL
      for (int c = 0; c < kGradients; ++c)
        pair.d_visitor[c] = from_lane(pair.d_visitor[c], lane + 1);
    }

    TORCHFF_UNROLL
    for (int c = 0; c < kGradients; ++c) {
      if (!columns[c].copies) continue;
      adder.add(columns[c].start + own_slot, pair.d_visitor[c]);
      adder.add(columns[c].start + entry.slot, pair.d_neighbor[c]);
    }
    if constexpr (kWants != Wants::kForcesOnly) {
      adder.add_over_warp(system, kEnergy, block, energy);
      if (wants_box)
        add_box(system, own_slot, entry, Vec3<T>::load(pair.d_visitor),
                Vec3<T>::load(pair.d_neighbor), adder);
    }
  }

 private:
  template <bool kWantsParameters>
  struct Pair {
    Atom visitor, neighbor;
    T d_visitor[kColumns], d_neighbor[kColumns];
    const Adder<double>& adder;
    int copy;
    int64_t table;
  };

  // One interaction, whose parameters are numbered from kFirst.
  template <int kFirst, class Interaction, bool kWantsParameters>
  TORCHFF_DEVICE Radial<S> evaluate(const Interaction& interaction, const Separation<S>& s,
                                    Pair<kWantsParameters>& pair) const {
    constexpr int kCount = Interaction::kParameters;
    const S *mine = pair.visitor.columns, *theirs = pair.neighbor.columns;
    const int64_t entry =
        Interaction::kTyped
            ? pair.table + pair.visitor.type * inputs.table_shape.types + pair.neighbor.type
            : 0;
    S p[kCount], dp[kCount];
    TORCHFF_UNROLL
    for (int k = 0; k < kCount; ++k) {
      if (is_table(Interaction::source(k))) {
        p[k] = tables[kFirst + k][entry];
      } else {
        const int c = Inputs::column(kFirst + k);
        p[k] = combine_shares(inputs.rule(kFirst + k), mine[c], theirs[c]);
      }
    }
    const Radial<S> radial = interaction.formula(s, p, dp);
    TORCHFF_UNROLL
    for (int k = 0; k < (kWantsParameters ? kCount : 0); ++k) {
      if (is_table(Interaction::source(k))) {
        const Segment& table = d_tables[kFirst + k];
        if (table.copies) pair.adder.add(table.at(entry, pair.copy), result_of(dp[k]));
      } else {
        const int c = Inputs::column(kFirst + k);
        const Source source = inputs.rule(kFirst + k);
        if (source != Source::kOtherAtom)
          pair.d_visitor[c] += share_result(source, dp[k], mine[c], theirs[c]);
        if (source != Source::kOwnAtom)
          pair.d_neighbor[c] += share_result(source, dp[k], theirs[c], mine[c]);
      }
    }
    return radial;
  }

  TORCHFF_DEVICE void add_box(int system, int own_slot, const TileEntry& entry,
                              const Vec3<T>& d_own, const Vec3<T>& d_neighbor,
                              const Adder<double>& adder) const {
    const TileList& list = frame->list;
    const Vec3<int32_t> own = list.slots[own_slot].wrap,
                        other = shift_of(list, list.systems[system], entry);
    if (!ballot(!(own == Vec3<int32_t>{} && other == Vec3<int32_t>{}))) return;
    TORCHFF_UNROLL
    for (int i = 0; i < 9; ++i) {
      const double term =
          double(own[i / 3]) * d_own[i % 3] + double(other[i / 3]) * d_neighbor[i % 3];
      adder.add_over_warp(system, kBoxSums + i, own_slot / kWarpSize, term);
    }
  }
};

}  // namespace torchff::TORCHFF_ISA
