// Reads a short array at a different place for each lane.
#pragma once

#include "common/cpu/simd.h"

namespace torchff::TORCHFF_ISA {

// The places, as whole numbers in a pack. Low ones are served by a permutation of registers, which
// is many times as fast as a gather.
template <class T, int L>
class Lookup {
  using N = Pack<T, L>;
  static constexpr bool kWide = sizeof(N) == 64 && N::kRegisters == 1;
  static constexpr bool kHalfWide = sizeof(N) == 32 && N::kRegisters == 1;

 public:
  // An array must be readable this far from its start, however short it is.
  static constexpr int kReach = kWide ? 2 * L : L;

  Lookup() = default;
  TORCHFF_INLINE explicit Lookup(const N& places)
      : places_(places), all_low_(!any(places > N(kReach - 1))) {}

  TORCHFF_INLINE N operator()(const T* values) const {
    [[maybe_unused]] N found;
    [[maybe_unused]] const auto places = places_.v[0];
#if defined(__AVX512F__)
    if constexpr (kWide && kIsSingle<T>) {
      const __m512i index = _mm512_maskz_cvttps_epi32(0xFFFF, places);
      found.v[0] =
          all_low_ ? _mm512_permutex2var_ps(N::load(values).v[0], index, N::load(values + L).v[0])
                   : _mm512_mask_i32gather_ps(places, 0xFFFF, index, values, 4);
      return found;
    } else if constexpr (kWide) {
      const __m512i index = _mm512_cvttpd_epi64(places);
      found.v[0] =
          all_low_ ? _mm512_permutex2var_pd(N::load(values).v[0], index, N::load(values + L).v[0])
                   : _mm512_mask_i64gather_pd(places, 0xFF, index, values, 8);
      return found;
    }
#endif
#if defined(__AVX2__)
    if constexpr (kHalfWide && kIsSingle<T>) {
      const __m256i index = _mm256_cvttps_epi32(places);
      found.v[0] = all_low_ ? _mm256_permutevar8x32_ps(N::load(values).v[0], index)
                            : _mm256_i32gather_ps(values, index, 4);
      return found;
    }
#endif
    int64_t offsets[L];
    TORCHFF_UNROLL
    for (int lane = 0; lane < L; ++lane) offsets[lane] = int32_t(places_[lane]);
    return N::gather(values, offsets);
  }

 private:
  N places_;
  bool all_low_;
};

}  // namespace torchff::TORCHFF_ISA
