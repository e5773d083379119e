// What the standard library gives a scalar, and simd_math.h lacks, for packs.
#pragma once

#include "common/cpu/simd_math.h"

namespace torchff::TORCHFF_ISA {

// For any number: `log` itself takes only the positive, normal ones.
template <class T, int L>
TORCHFF_INLINE Pack<T, L> full_log(const Pack<T, L>& x) {
  using N = Pack<T, L>;
  const auto tiny = x<N(T(0x1p-100)), huge = x> N(T(0x1p100));
  const N exponent = select(tiny, N(-64), keep(huge, N(64)));
  const N value = log(x * power_of_two(-exponent)) + exponent * N(T(0.6931471805599453));
  const N edge = select(abs(x) <= N(0), N(T(-kInfinity)), keep(x < N(0), N(T(NAN))) + x);
  return select((x > N(0)) & (x < N(T(kInfinity))), value, edge);
}

template <class T, int L>
TORCHFF_INLINE Pack<T, L> floor(const Pack<T, L>& x) {
  using N = Pack<T, L>;
  const N nearest = rint(x), all_whole(1 / std::numeric_limits<T>::epsilon());
  return select(abs(x) < all_whole, nearest - keep(nearest > x, N(1)), x);
}

template <class T, int L>
TORCHFF_INLINE Pack<T, L> pow(const Pack<T, L>& x, const Pack<T, L>& y) {
  using N = Pack<T, L>;
  const N size = exp(y * full_log(abs(x))), half = y * N(0.5);
  const N sign = select(floor(y) < y, N(T(NAN)), select(floor(half) < half, N(-1), N(1)));
  return select(abs(y) <= N(0), N(1), select(x < N(0), sign * size, size));
}

template <class T, int L>
TORCHFF_INLINE Pack<T, L> cosh(const Pack<T, L>& x) {
  using N = Pack<T, L>;
  const N rise = exp(abs(x));
  return (rise + N(1) / rise) * N(0.5);
}

// For |x| < 1, where a difference of exponentials would cancel.
template <class T, int L>
TORCHFF_INLINE Pack<T, L> small_sinh(const Pack<T, L>& x) {
  static constexpr auto kSeries = taylor_series<T, kIsSingle<T> ? 5 : 9>(1, 2, 1, true);
  return x * polynomial(x * x, kSeries);
}

template <class T, int L>
TORCHFF_INLINE Pack<T, L> sinh(const Pack<T, L>& x) {
  using N = Pack<T, L>;
  const N rise = exp(abs(x)), size = (rise - N(1) / rise) * N(0.5);
  return select(abs(x) < N(1), small_sinh(x), select(x < N(0), -size, size));
}

template <class T, int L>
TORCHFF_INLINE Pack<T, L> tanh(const Pack<T, L>& x) {
  using N = Pack<T, L>;
  const N decay = exp(-abs(x)), size = N(1) - decay * decay;
  const N top = select(abs(x) < N(1), N(2) * decay * small_sinh(x), select(x < N(0), -size, size));
  return top / (N(1) + decay * decay);
}

// For x ≥ 0. The polynomials in t = (x − 3)/(x + 3) interpolate (x + 3)·exp(x²)·erfc(x) at the
// Chebyshev nodes of −1 ≤ t ≤ 0.82. Beyond those, the exponential is zero.
template <class T, int L>
TORCHFF_INLINE Pack<T, L> erfc_tail(const Pack<T, L>& given) {
  using N = Pack<T, L>;
  const N x = select(given > N(30), N(30), given), inverse = N(1) / (x + N(3));
  const N t = (x - N(3)) * inverse, scale = exp(-x * x) * inverse;
  if constexpr (kIsSingle<T>) {
    static constexpr std::array<T, 11> kFit{1.07400692f,      -0.883394394f,  0.59022762f,
                                            -0.310468667f,    0.11953663f,    -0.0268171441f,
                                            -0.0012505609f,   0.00300207575f, -0.000476912719f,
                                            -0.000228688449f, 4.9501121e-05f};
    return scale * polynomial(t, kFit);
  } else {
    static constexpr std::array<T, 24> kFit{
        1.0740069070883398,     -0.8833944531698836,    0.5902283571041004,
        -0.3104672619005725,    0.11952776128737838,    -0.02682723462432878,
        -0.001212416629277505,  0.0030340619990426635,  -0.0005483096671199066,
        -0.0002767778281035577, 0.00010756131845761918, 3.0398062191942625e-05,
        -1.746986646965125e-05, -4.748838484427507e-06, 2.7635722037909426e-06,
        9.978638477883567e-07,  -4.05040110754748e-07,  -2.3164613649009787e-07,
        4.3318690753838755e-08, 4.835685272511889e-08,  2.21149778984032e-10,
        -6.762813184352639e-09, -9.365099921777826e-10, 2.5921998121610907e-10};
    return scale * polynomial(t, kFit);
  }
}

template <class T, int L>
TORCHFF_INLINE Pack<T, L> erfc(const Pack<T, L>& x) {
  using N = Pack<T, L>;
  const N tail = erfc_tail(abs(x));
  return select(x < N(0), N(2) - tail, tail);
}

// Of erf(x)/x, in x².
template <class T, size_t kTerms>
constexpr std::array<T, kTerms> erf_series() {
  const auto exponential = taylor_series<double, kTerms>(0, 1, -1, true);
  std::array<T, kTerms> coefficients{};
  for (size_t n = 0; n < kTerms; ++n)
    coefficients[n] = T(kTwoOverRootPi * exponential[n] / (2 * n + 1));
  return coefficients;
}

template <class T, int L>
TORCHFF_INLINE Pack<T, L> erf(const Pack<T, L>& x) {
  using N = Pack<T, L>;
  static constexpr auto kSeries = erf_series<T, kIsSingle<T> ? 8 : 15>();
  const N size = N(1) - erfc_tail(abs(x));
  return select(abs(x) < N(0.75), x * polynomial(x * x, kSeries), select(x < N(0), -size, size));
}

}  // namespace torchff::TORCHFF_ISA
