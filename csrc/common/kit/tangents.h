// The derivatives of a number for each of K inputs, of which most are known to be zero.
//
// Without -ffast-math a compiler keeps every product with zero, and zero times infinity would be
// NaN. So a bit says which derivatives are live. Inlining makes the bits constants, which leaves
// the arithmetic that one would write by hand.
#pragma once

#include <utility>

#include "common/number.h"

namespace torchff::TORCHFF_ISA::kit {

template <class N, int K>
struct Tangents {
  static_assert(K <= 64);

  uint64_t live;
  N values[K];

  TORCHFF_INLINE bool has(int k) const { return live >> k & 1; }
  // The compiler drops an addition of minus zero, but not of plus zero.
  TORCHFF_INLINE N operator[](int k) const { return has(k) ? values[k] : N(-0.0); }

  // From `get(k)`, for each k that is live.
  template <class Get>
  static TORCHFF_INLINE Tangents of(uint64_t live, const Get& get) {
    return of(live, get, std::make_integer_sequence<int, K>());
  }
  static TORCHFF_INLINE Tangents none() { return {}; }
  static TORCHFF_INLINE Tangents of_input(int input) {
    return of(uint64_t(1) << input, [](int) TORCHFF_LAMBDA { return N(1); });
  }

  TORCHFF_INLINE Tangents operator*(const N& slope) const {
    return of(live, [&](int k) TORCHFF_LAMBDA { return values[k] * slope; });
  }
  TORCHFF_INLINE Tangents operator-() const {
    return of(live, [&](int k) TORCHFF_LAMBDA { return -values[k]; });
  }
  TORCHFF_INLINE Tangents operator+(const Tangents& other) const {
    return of(live | other.live, [&](int k) TORCHFF_LAMBDA { return (*this)[k] + other[k]; });
  }

  template <class M>
  static TORCHFF_INLINE Tangents chosen(const M& mask, const Tangents& yes, const Tangents& no) {
    return of(yes.live | no.live,
              [&](int k) TORCHFF_LAMBDA { return select(mask, yes[k], no[k]); });
  }

 private:
  template <class Get, int... k>
  static TORCHFF_INLINE Tangents of(uint64_t live, const Get& get,
                                    std::integer_sequence<int, k...>) {
    return {live, {(live >> k & 1 ? get(k) : N{})...}};
  }
};

// For formulas with derivatives of their own. It is empty, so that there is nothing to copy.
template <class N>
struct Tangents<N, 0> {
  TORCHFF_INLINE bool has(int) const { return false; }
  static TORCHFF_INLINE Tangents none() { return {}; }
  TORCHFF_INLINE Tangents operator*(const N&) const { return {}; }
  TORCHFF_INLINE Tangents operator-() const { return {}; }
  TORCHFF_INLINE Tangents operator+(const Tangents&) const { return {}; }
  template <class M>
  static TORCHFF_INLINE Tangents chosen(const M&, const Tangents&, const Tangents&) {
    return {};
  }
};

}  // namespace torchff::TORCHFF_ISA::kit
