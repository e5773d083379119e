// The long-range part of the Ewald sum for −c6/r⁶, where c6 is the product of two atoms' sources.
#pragma once

#include "common/number.h"

namespace torchff::TORCHFF_ISA {

template <class T>
struct DispersionSum {
  // erfc(b) is the midpoint rule on (2b/π)·∫ exp(−b² − t²)/(b² + t²) dt, plus a term for the poles.
  // That errs by exp(−π²/step²), and beyond b = π/step the whole kernel is as small.
  static constexpr double kStep = kIsSingle<T> ? 2.0 / 3 : 0.5, kReach = kPi / kStep;
  static constexpr int kNodes = kIsSingle<T> ? 7 : 12;

  T strength = 0, width = 0, weights[kNodes]{};

  DispersionSum() = default;
  explicit DispersionSum(double alpha)
      : strength(T(std::pow(sqrt(kPi) * alpha, 3))), width(T(square(kPi / alpha))) {
    for (int n = 0; n < kNodes; ++n)
      weights[n] = T(kStep * kTwoOverRootPi * exp(-square((n + 0.5) * kStep)));
  }

  // −(√π·α)³·((1 − 2b²)·exp(−b²) + 2√π·b³·erfc(b))/3, with b = πm/α. It counts at m = 0 too.
  template <class N>
  TORCHFF_INLINE N operator()(const N& m2, N& slope) const {
    const auto counts = N(width) * m2 < N(T(kReach * kReach));
    const N b2 = keep(counts, N(width) * m2), b = sqrt(b2), decay = exp(-b2);
    N integral(0);
    TORCHFF_UNROLL
    for (int n = 0; n < kNodes; ++n)
      integral += N(weights[n]) / (b2 + N(T(square((n + 0.5) * kStep))));
    const N poles = N(T(4 / kTwoOverRootPi)) / (N(1) + exp(N(T(2 * kReach)) * b));
    const N gap = decay - b * (b * decay * integral + poles);  // exp(−b²) − √π·b·erfc(b)
    slope = keep(counts, N(strength * width) * gap);
    return keep(counts, N(strength / 3) * (N(2) * b2 * gap - decay));
  }
};

}  // namespace torchff::TORCHFF_ISA
