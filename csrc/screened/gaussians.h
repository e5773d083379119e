// Gaussian sources in real space: (erf(βr) − erf(αr))/r, where 1/(2β²) is the sum of the variances.
//
// Far apart beside their widths, two Gaussians are points. That choice also takes in a sum of zero,
// for which all else here is infinite.
#pragma once

#include "multipoles/damping.h"

namespace torchff::TORCHFF_ISA {

template <class N>
TORCHFF_INLINE Separation<N> scaled_by(const Separation<N>& s, const N& beta, const N& inverse) {
  return {s.r * beta, s.r2 * square(beta), s.inverse_r * inverse, s.inverse_r2 * square(inverse)};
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
    const N beta = inverse_sqrt(N(4) * p[1]), cube = beta * square(beta);
    const Separation<N> scaled = scaled_by(s, beta, N(4) * p[1] * beta);
    const auto overlap = scaled.r2 < N(2 / unit.scale);
    const Radial<N> near = unit.template at<false>(scaled);
    const N bare = N(unit.constant) * s.inverse_r;
    N slope = select(overlap, cube * near.slope, -bare * s.inverse_r2);
    dp[0] = select(overlap, beta * near.energy, bare);
    dp[1] = keep(overlap, N(-2) * p[0] * cube * (near.energy + scaled.r2 * near.slope));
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
    const Separation<N> scaled = scaled_by(s, beta, spread * beta);
    const auto overlap = scaled.r2 < N(kIsSingle<T> ? 32 : 60);
    const N constant(unit.potential.constant), beta2 = square(beta);
    const Radials<N> near = unit(scaled), bare = bare_radials(s, constant), mesh = smooth(s);
    Radials<N> f, by_variance;
    // By the heat equation, a variance changes the potential by −2π times the density.
    N power = beta, density = constant * N(T(-kTwoOverRootPi)) * beta * beta2 * exp(-scaled.r2);
    TORCHFF_UNROLL
    for (int n = 0; n < Radials<N>::kCount; ++n) {
      f.f[n] = select(overlap, near[n] * power, bare[n]) - mesh[n];
      by_variance.f[n] = keep(overlap, density);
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
