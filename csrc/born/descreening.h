// The integrals behind the Born radii: how much of the solvent around one atom another displaces.
#pragma once

#include "common/pair.h"

// The rarer path is compiled once for all of a CPU's loops, which halves the build.
#ifdef __CUDACC__
#define TORCHFF_NEAR_PATH TORCHFF_INLINE
#else
#define TORCHFF_NEAR_PATH __attribute__((noinline))
#endif

namespace torchff::TORCHFF_ISA {

// One atom's integral over another, with its derivatives.
template <class N>
struct Integral {
  N value, by_r, by_radius, by_scaled;
};

// ∫ dV / 4πx⁴ over the other atom's scaled sphere, outside the atom's own radius (Hawkins, Cramer
// and Truhlar). Only `engulfed` counts the whole shells around an atom that lies inside the other.
template <class N>
TORCHFF_NEAR_PATH Integral<N> near_integral(const N& r, const N& inverse_r, const N& radius,
                                            const N& scaled, bool engulfed) {
  const N upper = r + scaled, gap = abs(r - scaled);
  const auto overlaps = gap < radius;
  const N lower = select(radius <= gap, gap, radius), l = N(1) / lower, u = N(1) / upper;
  const N squares = u * u - l * l, logarithm = log(lower * u) * inverse_r, x = scaled * inverse_r;
  Integral<N> sum{
      N(0.5) * (l - u) + N(0.125) * (r - scaled * x) * squares + N(0.25) * logarithm,
      N(0.125) * (N(1) + x * x) * squares - N(0.25) * logarithm * inverse_r,
      keep(overlaps, (square(r - lower) - scaled * scaled) * N(0.25) * inverse_r * l * l * l),
      N(-0.25) * x * squares};
  const auto inside = radius <= scaled - r;
  if (engulfed) {
    const N own = N(1) / radius;
    sum.value += keep(inside, own - l), sum.by_radius += keep(inside, -own * own);
  } else {
    sum.by_r += keep(inside, l * l), sum.by_scaled += keep(inside, -l * l);
  }
  const auto misses = upper < radius;
  const auto counted = [&](const N& part) TORCHFF_LAMBDA { return select(misses, N(0), part); };
  return {counted(sum.value), counted(sum.by_r), counted(sum.by_radius), counted(sum.by_scaled)};
}

// The same as a series in x = scaled/r, for spheres that are apart and x² up to kFarRatio. It needs
// no logarithm and no division, and does not cancel as the closed form does.
inline constexpr double kFarRatio = 0.05;

template <class N>
TORCHFF_INLINE Integral<N> far_integral(const Separation<N>& s, const N& scaled) {
  using T = Real<N>;
  constexpr int kTerms = kIsSingle<N> ? 5 : 13;
  const N x = scaled * s.inverse_r, x2 = x * x;
  N series(T(kTerms) / T(2 * kTerms + 1)), slope = N(T(kTerms));
  TORCHFF_UNROLL
  for (int k = kTerms - 1; k > 0; --k)
    series = series * x2 + N(T(k) / T(2 * k + 1)), slope = slope * x2 + N(T(k));
  const N common = x2 * s.inverse_r2;
  return {series * common * scaled, -(series + slope) * common * x, N(0), slope * common};
}

// The sum of both atoms' weighted integrals. Parameters: weight, radius and scaled radius, each of
// the one atom and then of the other.
template <class T>
struct Descreening {
  static constexpr int kParameters = 6;

  bool engulfed;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    // Below the limit, both series converge, and neither sphere reaches the other atom's radius.
    const N size = square(p[4]) + square(p[5]) + square(p[2] + p[3]) * N(T(1) / 12);
    const bool near = any(size > s.r2 * N(T(kFarRatio)));
    Integral<N> sums[2];
    if (near) {
      for (int own = 0; own < 2; ++own) {
        const N r = s.r, inverse_r = s.inverse_r, radius = p[2 + own], scaled = p[5 - own];
        sums[own] = near_integral(r, inverse_r, radius, scaled, engulfed);
      }
    } else {
      sums[0] = far_integral(s, p[5]), sums[1] = far_integral(s, p[4]);
    }
    TORCHFF_UNROLL
    for (int own = 0; own < 2; ++own) {
      dp[own] = sums[own].value;
      dp[2 + own] = p[own] * sums[own].by_radius;
      dp[5 - own] = p[own] * sums[own].by_scaled;
    }
    // The series does not read the radii, and one that is NaN must show all the same.
    const N nothing = size * N(0);
    return {nothing + p[0] * dp[0] + p[1] * dp[1],
            (nothing + p[0] * sums[0].by_r + p[1] * sums[1].by_r) * s.inverse_r};
  }
};

// That, with the neck of solvent that two nearby spheres shut out (Mongan and others):
// m0 / (1 + δ² + 0.3·δ⁶), with δ = (r − d0)/width. Further parameters: d0 and m0, for each atom.
template <class T>
struct DescreeningWithNeck {
  static constexpr int kParameters = 10;

  Descreening<T> spheres;
  T reach, inverse_width;  // the neck ends where the gap between the radii passes `reach`

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    Radial<N> total = spheres(s, p, dp);
    TORCHFF_UNROLL
    for (int k = 6; k < kParameters; ++k) dp[k] = N(0);
    const auto joined = s.r <= p[2] + p[3] + N(reach);
    if (!any(joined)) return total;
    TORCHFF_UNROLL
    for (int own = 0; own < 2; ++own) {
      const N delta = keep(joined, (s.r - p[6 + own]) * N(inverse_width));
      const N second = delta * delta, fourth = second * second;
      const N shape = keep(joined, N(1) / (N(1) + second + N(T(0.3)) * second * fourth));
      const N neck = p[8 + own] * shape;
      dp[own] += neck;
      dp[6 + own] = p[own] * neck * shape * delta * (N(2) + N(T(1.8)) * fourth) * N(inverse_width);
      dp[8 + own] = p[own] * shape;
      total = {total.energy + p[own] * neck, total.slope - dp[6 + own] * s.inverse_r};
    }
    return total;
  }
};

}  // namespace torchff::TORCHFF_ISA
