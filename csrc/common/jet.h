// Jet<N, kDepth>: a number for each partial derivative of a function of three variables.
#pragma once

#include "common/vec3.h"

namespace torchff::TORCHFF_ISA {

TORCHFF_INLINE constexpr int jet_size(int depth) {
  return (depth + 1) * (depth + 2) * (depth + 3) / 6;
}

inline constexpr int kPackedMoments = jet_size(2);  // a charge, a dipole and a quadrupole

// The terms are in the order of packed moments: 1, x, y, z, xx, xy, xz, yy, yz, zz, xxx, and so on.
template <class N, int kDepth>
struct Jet {
  static constexpr int kSize = jet_size(kDepth);

  N terms[kSize];

  // Of the derivative that is taken a, b and c times along the three axes.
  static TORCHFF_INLINE constexpr int index(int a, int b, int c) {
    return jet_size(a + b + c - 1) + (b + c) * (b + c + 1) / 2 + c;
  }
  TORCHFF_INLINE N& operator()(int a, int b, int c) { return terms[index(a, b, c)]; }
  TORCHFF_INLINE const N& operator()(int a, int b, int c) const { return terms[index(a, b, c)]; }

  // The gradient of that derivative.
  TORCHFF_INLINE Vec3<N> slope(int a, int b, int c) const {
    return {(*this)(a + 1, b, c), (*this)(a, b + 1, c), (*this)(a, b, c + 1)};
  }

  TORCHFF_INLINE Jet& operator+=(const Jet& other) {
    TORCHFF_UNROLL
    for (int k = 0; k < kSize; ++k) terms[k] += other.terms[k];
    return *this;
  }
};

// The inverse of `Jet::index`.
TORCHFF_INLINE constexpr Vec3<int> jet_powers(int index) {
  int all = 0, later = 0;
  while (jet_size(all) <= index) ++all;
  int last = index - jet_size(all - 1);
  while (last > later) last -= ++later;
  return {all - later, later - last, last};
}

// Calls `body(a, b, c)` for each term in order, unrolled.
template <int kDepth, int kIndex = 0, class Body>
TORCHFF_INLINE void each_term(const Body& body) {
  if constexpr (kIndex < jet_size(kDepth)) {
    constexpr Vec3<int> kPowers = jet_powers(kIndex);
    body(kPowers.x, kPowers.y, kPowers.z);
    each_term<kDepth, kIndex + 1>(body);
  }
}

// For a sum whose loop is unrolled: its first term costs no addition.
template <class N>
TORCHFF_INLINE void start_or_add(bool first, N& total, const N& term) {
  total = first ? term : total + term;
}

}  // namespace torchff::TORCHFF_ISA
