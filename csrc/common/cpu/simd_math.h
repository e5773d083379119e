// Elementary functions of packs, by range reduction and Taylor series, to a few units of rounding.
#pragma once

#include <array>

#include "common/cpu/simd.h"

namespace torchff::TORCHFF_ISA {

// Σ xⁿ·coefficients[n].
template <class T, int L, size_t kTerms>
TORCHFF_INLINE Pack<T, L> polynomial(const Pack<T, L>& x,
                                     const std::array<T, kTerms>& coefficients) {
  Pack<T, L> total(coefficients[kTerms - 1]);
  _Pragma("GCC unroll 32") for (int n = int(kTerms) - 2; n >= 0; --n) {
    total = total * x + Pack<T, L>(coefficients[n]);
  }
  return total;
}

// signⁿ / (first + step·n)!, or the same without the factorial.
template <class T, size_t kTerms>
constexpr std::array<T, kTerms> taylor_series(int first, int step, double sign, bool factorial) {
  std::array<T, kTerms> coefficients{};
  double power = 1;
  for (size_t n = 0; n < kTerms; ++n, power *= sign) {
    const int top = first + step * int(n);
    double divisor = factorial ? 1 : top;
    for (int k = 2; factorial && k <= top; ++k) divisor *= k;
    coefficients[n] = T(power / divisor);
  }
  return coefficients;
}

// x − n·constant. The constant's leading part has few bits, so that its multiple is exact.
template <class T, int L>
TORCHFF_INLINE Pack<T, L> reduce_by(const Pack<T, L>& x, const Pack<T, L>& n, double leading,
                                    double rest) {
  return x - n * Pack<T, L>(T(leading)) - n * Pack<T, L>(T(rest));
}

// Results too small to be normal numbers are zero.
template <class T, int L>
TORCHFF_INLINE Pack<T, L> exp(const Pack<T, L>& x) {
  using N = Pack<T, L>;
  static constexpr auto kSeries = taylor_series<T, kIsSingle<T> ? 8 : 14>(0, 1, 1, true);
  const N limit(kIsSingle<T> ? 87 : 708);
  const N n = rint(x * N(T(1.4426950408889634)));
  const N value = polynomial(reduce_by(x, n, 0.693359375, -2.121944400546905827679e-4), kSeries);
  return select(x < -limit, N(0), select(x > limit, N(T(kInfinity)), value * power_of_two(n)));
}

// For positive, normal numbers, short of the largest.
template <class T, int L>
TORCHFF_INLINE Pack<T, L> log(const Pack<T, L>& x) {
  using N = Pack<T, L>;
  static constexpr auto kSeries = taylor_series<T, kIsSingle<T> ? 5 : 11>(1, 2, 1, false);
  const N n = binary_exponent(x * N(T(1.4142135623730951))), rest = x * power_of_two(-n);
  const N ratio = (rest - N(1)) / (rest + N(1));
  return N(2) * ratio * polynomial(ratio * ratio, kSeries) + n * N(T(0.6931471805599453));
}

template <class T, int L>
TORCHFF_INLINE void sin_cos(const Pack<T, L>& x, Pack<T, L>& sine, Pack<T, L>& cosine) {
  using N = Pack<T, L>;
  static constexpr auto kSine = taylor_series<T, kIsSingle<T> ? 7 : 11>(1, 2, -1, true);
  static constexpr auto kCosine = taylor_series<T, kIsSingle<T> ? 7 : 12>(0, 2, -1, true);
  const N half_turns = rint(x * N(T(1 / kPi)));
  const N rest = reduce_by(x, half_turns, 3.140625, 9.67653589793238462643e-4);
  const N odd = abs(half_turns - N(2) * rint(half_turns * N(0.5)));
  // Where x is too large to be reduced, the series would give any number at all.
  const N sign =
      select(abs(rest) <= N(2), N(1) - N(2) * odd, N(std::numeric_limits<T>::quiet_NaN()));
  sine = sign * rest * polynomial(rest * rest, kSine);
  cosine = sign * polynomial(rest * rest, kCosine);
}

// Zero at the origin, and +π on the whole negative axis.
template <class T, int L>
TORCHFF_INLINE Pack<T, L> atan2(const Pack<T, L>& y, const Pack<T, L>& x) {
  using N = Pack<T, L>;
  static constexpr auto kSeries = taylor_series<T, kIsSingle<T> ? 9 : 21>(1, 2, -1, false);
  const auto steep = abs(y) > abs(x);
  const N low = select(steep, abs(x), abs(y)), high = select(steep, abs(y), abs(x));
  // Above tan(π/8), measure from π/4 instead.
  const auto shifted = low > high * N(T(0.41421356237309503));
  const N ratio = select(high <= N(0), N(0),
                         select(shifted, low - high, low) / select(shifted, low + high, high));
  N angle = ratio * polynomial(ratio * ratio, kSeries) + keep(shifted, N(T(kPi / 4)));
  angle = select(steep, N(T(kPi / 2)) - angle, angle);
  angle = select(x < N(0), N(T(kPi)) - angle, angle);
  return select(y < N(0), -angle, angle);
}

}  // namespace torchff::TORCHFF_ISA
