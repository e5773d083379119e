// Moves four consecutive values of each lane's record in and out of four packs.
#pragma once

#include "common/cpu/quads.h"

namespace torchff::TORCHFF_ISA {

// In each run of four lanes, picks kA and kB of `a` and then of `b`, or alternately of the two.
template <int kA, int kB, bool kAlternates, class N, size_t... kLane>
TORCHFF_INLINE N picked(const N& a, const N& b, std::index_sequence<kLane...>) {
  constexpr auto source = [](int lane) {
    const bool second = lane & (kAlternates ? 1 : 2), later = lane & (kAlternates ? 2 : 1);
    return (second ? N::kLanes : 0) + (lane & ~3) + (later ? kB : kA);
  };
  N result;
#if defined(__clang__)
  result.v[0] = __builtin_shufflevector(a.v[0], b.v[0], source(kLane)...);
#else
  result.v[0] = __builtin_shuffle(a.v[0], b.v[0], typename N::Bits{source(kLane)...});
#endif
  return result;
}

// Transposes each run of four lanes, across four packs.
template <class T, int L>
TORCHFF_INLINE void transpose_quads(Pack<T, L> (&p)[4]) {
  if constexpr (Pack<T, L>::kRegisters == 1) {
    constexpr auto kAll = std::make_index_sequence<L>();
    const auto a = picked<0, 1, true>(p[0], p[1], kAll), b = picked<2, 3, true>(p[0], p[1], kAll);
    const auto c = picked<0, 1, true>(p[2], p[3], kAll), d = picked<2, 3, true>(p[2], p[3], kAll);
    p[0] = picked<0, 1, false>(a, c, kAll), p[1] = picked<2, 3, false>(a, c, kAll);
    p[2] = picked<0, 1, false>(b, d, kAll), p[3] = picked<2, 3, false>(b, d, kAll);
  } else {
    static_assert(L == 4);
    T values[4][4];
    for (int i = 0; i < 16; ++i) values[i % 4][i / 4] = p[i / 4][i % 4];
    for (int k = 0; k < 4; ++k) p[k] = Pack<T, L>::load(values[k]);
  }
}

// Where each of L records starts. The transposition deals them out to the lanes in its own order.
template <int L>
struct RecordStarts {
  int64_t starts[L];
  bool same;

  static constexpr int record_of(int lane) { return lane % 4 * (L / 4) + lane / 4; }
  static constexpr int lane_of(int record) { return record % (L / 4) * 4 + record / (L / 4); }

  template <class T>
  static TORCHFF_INLINE Pack<T, L> in_record_order(const Pack<T, L>& pack) {
    T values[L];
    TORCHFF_UNROLL
    for (int n = 0; n < L; ++n) values[n] = pack[lane_of(n)];
    return Pack<T, L>::load(values);
  }

  template <class T>
  TORCHFF_INLINE void load(const T* base, Pack<T, L>* columns) const {
    Pack<T, L> quads[4];
    if (same) {
      TORCHFF_UNROLL
      for (int k = 0; k < 4; ++k) quads[k] = Pack<T, L>(base[starts[0] + k]);
    } else {
      TORCHFF_UNROLL
      for (int k = 0; k < 4; ++k) quads[k] = load_quads<L>(base, starts + k * L / 4);
      transpose_quads(quads);
    }
    TORCHFF_UNROLL
    for (int k = 0; k < 4; ++k) columns[k] = quads[k];
  }

  template <class T>
  TORCHFF_INLINE void add(T* base, const Pack<T, L>* columns) const {
    Pack<T, L> quads[4] = {columns[0], columns[1], columns[2], columns[3]};
    transpose_quads(quads);
    if (same) return add_quads(base, starts, (quads[0] + quads[1]) + (quads[2] + quads[3]));
    TORCHFF_UNROLL
    for (int k = 0; k < 4; ++k) add_quads(base, starts + k * L / 4, quads[k]);
  }
};

}  // namespace torchff::TORCHFF_ISA
