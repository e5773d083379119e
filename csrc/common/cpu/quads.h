// Moves runs of four lanes, each one value for the four atoms of a cluster, in and out of packs.
#pragma once

#include "common/cpu/simd.h"

namespace torchff::TORCHFF_ISA {

// Joins L / 4 runs, which start at `base + offsets[n]`.
template <int L, class T>
TORCHFF_INLINE Pack<T, L> load_quads(const T* base, const int64_t* offsets) {
  using Result = Pack<T, L>;
  Result pack;
  if constexpr (Result::kWidth <= 4) {
    TORCHFF_UNROLL
    for (int n = 0; n < L / 4; ++n) pack.set_part(n, Pack<T, 4>::load(base + offsets[n]));
  } else {
    TORCHFF_UNROLL
    for (int r = 0; r < Result::kRegisters; ++r) {
      const int64_t* own = offsets + r * (Result::kWidth / 4);
      constexpr int kHalf = Result::kWidth / 2;
      const auto low = load_quads<kHalf>(base, own).v[0];
      const auto high = load_quads<kHalf>(base, own + kHalf / 4).v[0];
#if defined(__AVX512F__)
      if constexpr (sizeof low == 32) {
        pack.v[r] = typename Result::Register(
            _mm512_insertf32x8(_mm512_castps256_ps512(__m256(low)), __m256(high), 1));
        continue;
      }
#endif
#if defined(__AVX2__)
      if constexpr (sizeof low == 16) {
        pack.v[r] = _mm256_insertf128_ps(_mm256_castps128_ps256(low), high, 1);
        continue;
      }
#endif
      const decltype(low) halves[] = {low, high};
      std::memcpy(&pack.v[r], halves, sizeof halves);
    }
  }
  return pack;
}

// Adds each run to memory in turn, so offsets may repeat.
template <int L, class T>
TORCHFF_INLINE void add_quads(T* base, const int64_t* offsets, const Pack<T, L>& pack) {
  if constexpr (L == 4) {
    (Pack<T, 4>::load(base + offsets[0]) + pack).store(base + offsets[0]);
  } else {
    struct Halves {
      Pack<T, L / 2> low, high;
    };
    const Halves halves = bit_cast<Halves>(pack);
    add_quads(base, offsets, halves.low);
    add_quads(base, offsets + L / 8, halves.high);
  }
}

// One run, repeated to fill the pack.
template <int L, class T>
TORCHFF_INLINE Pack<T, L> repeat_quad(const T* values) {
  using Result = Pack<T, L>;
  if constexpr (kIsSingle<T> && Result::kWidth > 4) {
    // In one load for each register, where joining runs would take shuffles.
    Result pack;
    for (auto& lanes : pack.v) {
#if defined(__AVX512F__)
      if constexpr (sizeof lanes == 64)
        lanes = _mm512_maskz_broadcast_f32x4(0xFFFF, _mm_loadu_ps(values));
#endif
#if defined(__AVX2__)
      if constexpr (sizeof lanes == 32)
        lanes = _mm256_broadcast_ps(reinterpret_cast<const __m128*>(values));
#endif
    }
    return pack;
  }
  const int64_t offsets[L / 4] = {};
  return load_quads<L>(values, offsets);
}

}  // namespace torchff::TORCHFF_ISA
