// Radial functions for the interaction tensor: bare Coulomb, Ewald's split, and decaying families.
#pragma once

#include "coulomb/ewald.h"
#include "multipoles/tensor.h"

namespace torchff::TORCHFF_ISA {

// Those of constant/r.
template <class N>
TORCHFF_INLINE Radials<N> bare_radials(const Separation<N>& s, const N& constant) {
  Radials<N> bare{{constant * s.inverse_r}};
  TORCHFF_UNROLL
  for (int n = 1; n < bare.kCount; ++n) bare.f[n] = bare[n - 1] * (s.inverse_r2 * N(2 * n - 1));
  return bare;
}

// Sites whose interaction is scaled by zero may coincide, and zero times an overflow is NaN.
template <class N>
TORCHFF_INLINE Separation<N> away_from_zero(const Separation<N>& s, const N& scale) {
  const N least(Real<N>(kIsSingle<N> ? 1e-5 : 1e-40));
  const auto too_close = (s.r2 < least) & (abs(scale) <= N(0));
  return Separation<N>::from_squared(select(too_close, least, s.r2));
}

// Those of constant·erf(αr)/r, which reciprocal space accounts for. Their errors are small beside
// the bare ones. If `for_exclusions`, where nothing bare is added, they hold down to r = 0.
template <class T>
struct SmoothRadials {
  SmoothPotential<T> potential;
  T alpha;  // zero without an Ewald sum
  bool for_exclusions;

  template <class N>
  TORCHFF_INLINE Radials<N> operator()(const Separation<N>& s) const {
    constexpr int kLast = Radials<N>::kCount - 1;
    Radials<N> smooth{};
    if (alpha == 0) return smooth;
    const N x = s.r2 * N(alpha * alpha);
    N gaussians[kLast + 1]{exp(-x) * N(potential.constant * alpha * T(kTwoOverRootPi))};
    smooth.f[0] = potential.template at<false>(s).energy;
    TORCHFF_UNROLL
    for (int n = 0; n < kLast; ++n) {
      smooth.f[n + 1] = (smooth[n] * N(2 * n + 1) - gaussians[n]) * s.inverse_r2;
      gaussians[n + 1] = gaussians[n] * N(2 * alpha * alpha);
    }
    if (!for_exclusions) return smooth;
    // That recursion cancels at short range. There it is run backward, from a series for the last.
    N near(0);
    for (int k = kIsSingle<T> ? 9 : 16; k >= 0; --k)
      near = (near * twice(x) + N(1)) * N(T(1) / (2 * (kLast + k) + 1));
    near = near * gaussians[kLast];
    TORCHFF_UNROLL
    for (int n = kLast; n >= 0; --n) {
      smooth.f[n] = select(x < N(1), near, smooth[n]);
      if (n > 0) near = (near * s.r2 + gaussians[n - 1]) * N(T(1) / (2 * n - 1));
    }
    return smooth;
  }
};

// A decaying family multiplies bare function n by e⁻ᵘ·Pₙ(u), for some u that grows with r. It gives
// the coefficients, in rising powers, as `static constexpr DampingPolynomials kPolynomials`.
inline constexpr int kDampingTerms = 9;
using DampingPolynomials = double[6][kDampingTerms];

template <class Family, bool kSlope>
class DampingFactors {
 public:
  template <class N>
  static TORCHFF_INLINE Radials<N> at(const N& u) {
    return {{from<0>(u), from<1>(u), from<2>(u), from<3>(u), from<4>(u), from<5>(u)}};
  }

 private:
  // Of Pₙ, or of Pₙ′ − Pₙ.
  static constexpr double coefficient(int n, int k) {
    const double* own = Family::kPolynomials[n];
    return kSlope ? (k + 1 < kDampingTerms ? (k + 1) * own[k + 1] : 0) - own[k] : own[k];
  }
  static constexpr int degree(int n) {
    int k = kDampingTerms - 1;
    while (k > 0 && coefficient(n, k) == 0) --k;
    return k;
  }

  template <int n, int k = 0, class N>
  static TORCHFF_INLINE N from(const N& u) {
    constexpr Real<N> kOwn = Real<N>(coefficient(n, k));
    if constexpr (k == degree(n)) {
      return N(kOwn);
    } else {
      return from<n, k + 1>(u) * u + N(kOwn);
    }
  }
};

template <class N>
struct Decaying {
  Radials<N> values, slopes;  // the second are derivatives for u, with the distance held
};

// `decay` is e⁻ᵘ.
template <class Family, class N>
TORCHFF_INLINE Decaying<N> decaying(const Radials<N>& bare, const N& u, const N& decay) {
  const Radials<N> damped = bare * decay, values = DampingFactors<Family, false>::at(u),
                   slopes = DampingFactors<Family, true>::at(u);
  return {Radials<N>::from([&](int n) TORCHFF_LAMBDA { return damped[n] * values[n]; }),
          Radials<N>::from([&](int n) TORCHFF_LAMBDA { return damped[n] * slopes[n]; })};
}

}  // namespace torchff::TORCHFF_ISA
