// Gaussian sources in real space: (erf(βr) − erf(αr))/r, where 1/(2β²) is the sum of the variances.
//
// Far apart beside their widths, two Gaussians are points. That choice also takes in a sum of zero,
// for which all else here is infinite.
#pragma once

#include "multipoles/damping.h"

namespace torchff::TORCHFF_ISA {

// In units of 1/β = √spread. Points get r² = 0, since their exponentials would be slow subnormals.
template <class N, class Mask>
TORCHFF_INLINE Separation<N> scaled_by(const Separation<N>& s, const N& beta, const N& spread,
                                       const Mask& points) {
  return {s.r * beta, select(points, N(0), s.r2 * square(beta)), s.inverse_r * spread * beta,
          s.inverse_r2 * spread};
}

// The potential's derivative for a variance: by the heat equation, −2π times the density.
template <class N>
TORCHFF_INLINE N variance_slope(const Separation<N>& scaled, const N& beta, const N& constant) {
  return constant * N(Real<N>(-kTwoOverRootPi)) * beta * square(beta) * exp(-scaled.r2);
}

// Parameters: the product of the charges, and the mean of the variances.
template <class T>
struct GaussianCharges {
  static constexpr int kParameters = 2;

  SmoothPotential<T> unit;  // for β = 1, fitted up to where it saturates
  SmoothPotential<T> smooth;
  bool split;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const N spread = N(4) * p[1], beta = inverse_sqrt(spread), constant(unit.constant);
    const auto points = spread * N(2 / unit.scale) <= s.r2;
    const Separation<N> scaled = scaled_by(s, beta, spread, points);
    const Radial<N> near = unit.template at<false>(scaled);
    const N bare = constant * s.inverse_r;
    N slope = select(points, -bare * s.inverse_r2, beta * square(beta) * near.slope);
    dp[0] = select(points, bare, beta * near.energy);
    dp[1] = select(points, N(0), twice(p[0]) * variance_slope(scaled, beta, constant));
    if (split) {
      const Radial<N> mesh = smooth.template at<false>(s);
      dp[0] = dp[0] - mesh.energy, slope = slope - mesh.slope;
    }
    return {p[0] * dp[0], p[0] * slope};
  }
};

// Atom values: the packed moments, and then the variance.
template <class T>
struct GaussianMultipoles {
  static constexpr int kVariance = kPackedMoments;
  static constexpr int kAtomValues = kPackedMoments + 1, kRowValues = 0;

  SmoothRadials<T> unit;  // for β = 1
  SmoothRadials<T> smooth;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>& r, const N* first, const N* second, const N*,
                              Vec3<N>& d_r, N* d_first, N* d_second, N*) const {
    const auto s = Separation<N>::from_squared(squared_norm(r));
    const N spread = twice(first[kVariance] + second[kVariance]), beta = inverse_sqrt(spread);
    const auto points = spread * N(kIsSingle<T> ? 32 : 60) <= s.r2;
    const Separation<N> scaled = scaled_by(s, beta, spread, points);
    const N constant(unit.potential.constant), beta2 = square(beta);
    const Radials<N> near = unit(scaled), bare = bare_radials(s, constant), mesh = smooth(s);
    Radials<N> f, by_variance;
    N power = beta, density = variance_slope(scaled, beta, constant);
    TORCHFF_UNROLL
    for (int n = 0; n < Radials<N>::kCount; ++n) {
      f.f[n] = select(points, bare[n], near[n] * power) - mesh[n];
      by_variance.f[n] = select(points, N(0), density);
      power = power * beta2, density = density * twice(beta2);
    }
    const auto pair = interaction_of(r, load_multipole(first), load_multipole(second));
    d_r = pair.for_vector(f);
    store_gradient(pair.for_first(f), d_first), store_gradient(pair.for_second(f), d_second);
    d_first[kVariance] = d_second[kVariance] = pair.energy(by_variance);
    return pair.energy(f);
  }
};

}  // namespace torchff::TORCHFF_ISA
