// The long-range part of the Ewald sum for point multipoles, in a conducting medium.
#pragma once

#include "common/source.h"

namespace torchff::TORCHFF_ISA {

template <class T>
struct CoulombSum {
  SelfTerms self;  // its background is the uniform charge that makes the cell neutral
  T strength, width;

  CoulombSum(double constant, double alpha)
      : strength(T(constant / kPi)), width(T(square(kPi / alpha))) {
    const double of_charge = -constant * alpha * kTwoOverRootPi / 2, alpha2 = square(alpha);
    self = {{of_charge, of_charge * alpha2 * 2 / 3, of_charge * square(alpha2) * 8 / 5},
            -constant * kPi / (2 * alpha2)};
  }

  // constant·exp(−π²m²/α²)/(πm²), and nothing at m = 0.
  template <class N>
  TORCHFF_INLINE N operator()(const N& m2, N& slope) const {
    const N inverse = inverse_or_zero(m2), exponent = N(width) * m2;
    // Waves too faint to count would otherwise end as subnormal numbers, which are slow.
    const N value =
        keep(exponent < N(kIsSingle<T> ? 40 : 100), N(strength) * inverse * exp(-exponent));
    slope = -value * (N(width) + inverse);
    return value;
  }
};

}  // namespace torchff::TORCHFF_ISA
