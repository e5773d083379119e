// Moves runs of four lanes, each one value for the four atoms of a cluster, in and out of packs.
#pragma once

#include <array>

#include "common/cpu/simd.h"
#include "common/vec3.h"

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

// Whether a register holds four runs, so that moving several of a record's at once saves shuffles.
template <class T, int L>
inline constexpr bool kMovesRecords = kIsSingle<T> && L == 16 && kNativeLanes<T> == 16;

// `load_quads` for one of the runs of each record. It may read the run after that one too.
template <int L, class T>
TORCHFF_INLINE Pack<T, L> load_column(const T* base, const int64_t* records, int column) {
#if defined(__AVX512F__)
  if constexpr (kMovesRecords<T, L>) {
    // The compiler shares these loads with the call for the other column of the two.
    const T* both = base + column / 2 * 8;
    const auto join = [&](int n) TORCHFF_LAMBDA {
      return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps(both + records[n])),
                                _mm256_loadu_ps(both + records[n + 1]), 1);
    };
    Pack<T, L> pack;
    pack.v[0] = column % 2 ? _mm512_maskz_shuffle_f32x4(0xFFFF, join(0), join(2), 0xDD)
                           : _mm512_maskz_shuffle_f32x4(0xFFFF, join(0), join(2), 0x88);
    return pack;
  }
#endif
  return load_quads<L>(base + 4 * column, records);
}

// `add_quads` for each record's first three runs, where `kMovesRecords`. Its fourth is spoilt.
template <int L, class T>
TORCHFF_INLINE void add_vectors(T* base, const int64_t* records, const Vec3<Pack<T, L>>& v) {
#if defined(__AVX512F__)
  if constexpr (kMovesRecords<T, L>) {
    const __m512 x = v.x.v[0], y = v.y.v[0], z = v.z.v[0];
    const __m512 low = _mm512_maskz_shuffle_f32x4(0xFFFF, x, y, 0x44),
                 high = _mm512_maskz_shuffle_f32x4(0xFFFF, x, y, 0xEE);
    const auto add = [&](int n, const __m512& runs) TORCHFF_LAMBDA {
      _mm512_storeu_ps(base + records[n], _mm512_loadu_ps(base + records[n]) + runs);
    };
    add(0, _mm512_maskz_shuffle_f32x4(0xFFFF, low, z, 0x08));
    add(1, _mm512_maskz_shuffle_f32x4(0xFFFF, low, z, 0x5D));
    add(2, _mm512_maskz_shuffle_f32x4(0xFFFF, high, z, 0xA8));
    add(3, _mm512_maskz_shuffle_f32x4(0xFFFF, high, z, 0xFD));
  }
#endif
  static_assert(kMovesRecords<T, L>);
}

// The sum of each of a pack's four equal parts.
template <int L, class T>
TORCHFF_INLINE Pack<T, 4> sums_of_quarters(const Pack<T, L>& pack) {
#if defined(__AVX2__)
  if constexpr (kIsSingle<T> && Pack<T, L>::kRegisters == 4) {
    __m256 parts[4];
    TORCHFF_UNROLL
    for (int n = 0; n < 4; ++n) {
      const auto halves = bit_cast<std::array<Pack<T, 8>, L / 32>>(pack.v[n]);
      parts[n] = L == 32 ? halves[0].v[0] : halves[0].v[0] + halves[L / 32 - 1].v[0];
    }
    const __m256 both =
        _mm256_hadd_ps(_mm256_hadd_ps(parts[0], parts[1]), _mm256_hadd_ps(parts[2], parts[3]));
    return bit_cast<Pack<T, 4>>(_mm256_castps256_ps128(both) + _mm256_extractf128_ps(both, 1));
  }
#endif
  T sums[4];
  TORCHFF_UNROLL
  for (int n = 0; n < 4; ++n) sums[n] = sum(pack.template part<L / 4>(n));
  return Pack<T, 4>::load(sums);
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

// For the 16 pairs of two clusters, whose records begin with runs of x, y and z. Lane 4i + j has
// atom i of `own_atoms`, moved by `shift`, and atom j of `other_atoms`.
template <class T>
TORCHFF_INLINE Vec3<Pack<T, 16>> own_atoms(const T* record, const Vec3<T>& shift) {
  Vec3<Pack<T, 16>> atoms;
  TORCHFF_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    T lanes[16];
    TORCHFF_UNROLL
    for (int lane = 0; lane < 16; ++lane) lanes[lane] = record[4 * axis + lane / 4];
    atoms[axis] = Pack<T, 16>::load(lanes) + Pack<T, 16>(shift[axis]);
  }
  return atoms;
}

template <class T>
TORCHFF_INLINE Vec3<Pack<T, 16>> other_atoms(const T* record) {
  return {repeat_quad<16>(record), repeat_quad<16>(record + 4), repeat_quad<16>(record + 8)};
}

}  // namespace torchff::TORCHFF_ISA
