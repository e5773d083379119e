// The real-space parts of the Ewald sum for −c6/r⁶, where c6 is the product of two atoms' roots.
#pragma once

#include "common/pair.h"

namespace torchff::TORCHFF_ISA {

// The part of 1/r⁶ that the mesh holds: (1 − exp(−x)·(1 + x + x²/2))/r⁶, with x = α²r².
template <class T>
struct SmoothDispersion {
  T alpha2, alpha6;

  explicit SmoothDispersion(double alpha)
      : alpha2(T(square(alpha))), alpha6(T(std::pow(alpha, 6))) {}

  // Its rounding error is that of 1/r⁶, which does no harm beside the bare term.
  template <class N>
  TORCHFF_INLINE Radial<N> beside_bare(const Separation<N>& s) const {
    const N x = N(alpha2) * s.r2, decay = exp(-x), bare = square(s.inverse_r2) * s.inverse_r2;
    const N value = bare * (N(1) - decay * (N(1) + x * (N(1) + N(0.5) * x)));
    return {value, (N(alpha6) * decay - N(6) * value) * s.inverse_r2};
  }

  // Near zero the difference cancels, so there the rest of the exponential's series is summed.
  template <class N>
  TORCHFF_INLINE Radial<N> alone(const Separation<N>& s) const {
    const N x = N(alpha2) * s.r2, first = exp(-x) * N(alpha6 / 6);
    N series(1);
    for (int k = kIsSingle<T> ? 16 : 26; k > 4; --k) series = N(1) + series * x * N(T(1) / k);
    const N rest = first * series * N(0.25);
    const auto small = x < N(2.5);
    const Radial<N> far = beside_bare(s);
    return {select(small, first + x * rest, far.energy),
            select(small, rest * N(-6 * alpha2), far.slope)};
  }
};

// What takes a pair that should not interact out of the mesh. Parameter: c6.
template <class T>
struct DispersionExclusion {
  static constexpr int kParameters = 1;

  SmoothDispersion<T> smooth;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const Radial<N> mesh = smooth.alone(s);
    dp[0] = mesh.energy;
    return {p[0] * mesh.energy, p[0] * mesh.slope};
  }
};

// Lennard-Jones less what the mesh holds of it, shifted to zero at the cutoff. Whichever mean the
// pair's σ is, the mesh has c6 = 4ε·(σi·σj)³. Parameters: σi, σj, epsilon.
template <class T>
struct LennardJonesDirect {
  static constexpr int kParameters = 3;

  SmoothDispersion<T> smooth;
  T inverse_cutoff6, smooth_at_cutoff;
  bool geometric;

  LennardJonesDirect(double alpha, double cutoff, bool geometric)
      : smooth(alpha),
        inverse_cutoff6(T(std::pow(cutoff, -6))),
        smooth_at_cutoff(T(SmoothDispersion<double>(alpha)
                               .alone(Separation<double>::from_squared(square(cutoff)))
                               .energy)),
        geometric(geometric) {}

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    // In σ², neither rule needs a root.
    const N product = p[0] * p[1], mean = (p[0] + p[1]) * N(0.5);
    const N sigma2 = geometric ? product : square(mean), sigma6 = square(sigma2) * sigma2;
    const N here = sigma6 * square(s.inverse_r2) * s.inverse_r2,
            there = sigma6 * N(inverse_cutoff6);
    const N span = square(s.inverse_r2) * s.inverse_r2 - N(inverse_cutoff6);
    const Radial<N> mesh = smooth.beside_bare(s);
    const N held = mesh.energy - N(smooth_at_cutoff), cube = square(product) * product;

    const N strength = N(4) * p[2], shape = sigma6 * span * (here + there - N(1)) + cube * held;
    const N by_sigma2 = N(3) * strength * square(sigma2) * span * (N(2) * (here + there) - N(1));
    const N by_product = N(3) * strength * square(product) * held;
    dp[0] = by_sigma2 * (geometric ? p[1] : mean) + by_product * p[1];
    dp[1] = by_sigma2 * (geometric ? p[0] : mean) + by_product * p[0];
    dp[2] = N(4) * shape;
    return {strength * shape,
            strength * (s.inverse_r2 * here * (N(6) - N(12) * here) + cube * mesh.slope)};
  }
};

}  // namespace torchff::TORCHFF_ISA
