// Makes the formulas that the drivers take out of what a user has written. Nothing here needs
// torch, so a header's errors are found in a moment.
#pragma once

#include "common/bonded.h"
#include "common/kit/number.h"
#include "common/pair.h"

namespace torchff::TORCHFF_ISA::kit {

template <int kCount>
using Indices = std::make_integer_sequence<int, kCount>;

// A bond's, angle's or torsion's formula, from `Energy()(x, parameters...)`.
template <class Energy, int kCount>
struct Derived {
  static constexpr int kParameters = kCount;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& x, const N* p, N* dp) const {
    return run(x, p, dp, Indices<kCount>());
  }

 private:
  template <class N, int... k>
  static TORCHFF_INLINE Response<N> run(const N& x, const N* p, N* dp,
                                        std::integer_sequence<int, k...>) {
    using X = Number<N, 1 + kCount>;
    const X energy = Energy()(X::input(x, 0), X::input(p[k], 1 + k)...);
    ((dp[k] = energy.tangents[1 + k]), ...);
    return {energy.value, energy.tangents[0]};
  }
};

// A pair's formula, from the same.
template <class Energy, int kCount>
struct DerivedPair {
  static constexpr int kParameters = kCount;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const Response<N> response = Derived<Energy, kCount>()(s.r, p, dp);
    return {response.energy, keep(s.r2 > N(0), response.derivative * s.inverse_r)};
  }

  // Two atoms in one place feel no force, but a smooth energy has second derivatives there: the
  // slope tends to d²E/dr². A pass of its own finds that, in a loop so as to be compiled once.
  template <class P>
  TORCHFF_INLINE Radial<Dual<P>> operator()(const Separation<Dual<P>>& s, const Dual<P>* p,
                                            Dual<P>* dp) const {
    using N = Dual<P>;
    const auto coincide = s.r2 <= N(0);
    Response<N> response;
    P curvature(0);
    TORCHFF_KEEP_LOOP
    for (int probes = any(coincide); probes >= 0; --probes) {
      N given[kCount];
      TORCHFF_UNROLL
      for (int k = 0; k < kCount; ++k) given[k] = {p[k].value, probes ? P(0) : p[k].tangent};
      response = Derived<Energy, kCount>()(N(s.r.value, probes ? P(1) : s.r.tangent), given, dp);
      if (probes) curvature = response.derivative.tangent;
    }
    return {response.energy, select(coincide, N(curvature), response.derivative * s.inverse_r)};
  }
};

// A listed term, from `Energy()(links..., parameters...)`.
template <class Energy, int kRowAtoms, int kCount>
struct DerivedLinks {
  static constexpr int kAtoms = kRowAtoms, kParameters = kCount;
  static constexpr bool kAllowsPadding = false;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp) const {
    return run(links, p, d_links, dp, Indices<kAtoms - 1>(), Indices<kCount>());
  }

 private:
  template <class N, int... link, int... k>
  static TORCHFF_INLINE N run(const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp,
                              std::integer_sequence<int, link...>,
                              std::integer_sequence<int, k...>) {
    constexpr int kFirst = 3 * (kAtoms - 1);
    using X = Number<N, kFirst + kCount>;
    const X energy =
        Energy()(Vec3<X>{X::input(links[link].x, 3 * link), X::input(links[link].y, 3 * link + 1),
                         X::input(links[link].z, 3 * link + 2)}...,
                 X::input(p[k], kFirst + k)...);
    const auto& slopes = energy.tangents;
    ((d_links[link] = {slopes[3 * link], slopes[3 * link + 1], slopes[3 * link + 2]}), ...);
    ((dp[k] = slopes[kFirst + k]), ...);
    return energy.value;
  }
};

// A formula with derivatives of its own. It too gets a Number, for the sake of the functions.
template <class Formula, int kCount, int kRowAtoms>
struct Written {
  static_assert(Formula::kParameters == kCount,
                "kParameters must be the count of the numbers that `parameters` gives the formula");
  static constexpr int kAtoms = kRowAtoms, kParameters = kCount;
  static constexpr bool kAllowsPadding = false;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& x, const N* p, N* dp) const {
    const Response<X<N>> response = run(X<N>::constant(x), p, dp);
    return {response.energy.value, response.derivative.value};
  }

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const Separation<X<N>> given{X<N>::constant(s.r), X<N>::constant(s.r2),
                                 X<N>::constant(s.inverse_r), X<N>::constant(s.inverse_r2)};
    const Radial<X<N>> radial = run(given, p, dp);
    return {radial.energy.value, radial.slope.value};
  }

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp) const {
    Vec3<X<N>> given[kAtoms - 1], found[kAtoms - 1];
    each(Indices<3 * (kAtoms - 1)>(),
         [&](int i) TORCHFF_LAMBDA { given[i / 3][i % 3].value = links[i / 3][i % 3]; });
    const X<N> energy = run(+given, p, dp, +found);
    each(Indices<3 * (kAtoms - 1)>(),
         [&](int i) TORCHFF_LAMBDA { d_links[i / 3][i % 3] = found[i / 3][i % 3].value; });
    return energy.value;
  }

 private:
  template <class N>
  using X = Number<N, 0>;

  template <int... k, class Body>
  static TORCHFF_INLINE void each(std::integer_sequence<int, k...>, const Body& body) {
    (body(k), ...);
  }

  template <class Geometry, class N, class... Links>
  static TORCHFF_INLINE auto run(const Geometry& geometry, const N* p, N* dp, Links... d_links) {
    X<N> given[kCount], found[kCount];
    each(Indices<kCount>(), [&](int k) TORCHFF_LAMBDA { given[k].value = p[k]; });
    const auto result = Formula()(geometry, +given, d_links..., +found);
    each(Indices<kCount>(), [&](int k) TORCHFF_LAMBDA { dp[k] = found[k].value; });
    return result;
  }
};

// Instantiates a listed term, so that the compiler checks it.
template <class Term>
double try_out(const Vec3<double>* links, const double* p, Vec3<double>* d_links, double* dp) {
  return Term()(links, p, d_links, dp);
}

}  // namespace torchff::TORCHFF_ISA::kit
