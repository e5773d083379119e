// Isotropic pair formulas, and how a pair gets its parameters.
//
// A pair formula takes a separation and the pair's parameters. It returns the energy and slope, and
// writes the derivatives for the parameters. The drivers apply the cutoff, so beyond it a formula
// may return anything.
#pragma once

#include "common/dual.h"

namespace torchff::TORCHFF_ISA {

// Whatever a formula does not read is never computed.
template <class N>
struct Separation {
  N r, r2, inverse_r, inverse_r2;

  static TORCHFF_INLINE Separation from_squared(const N& r2) {
    const N inverse_r = inverse_sqrt(r2);
    return {keep(r2 > N(0), r2 * inverse_r), r2, inverse_r, inverse_r * inverse_r};
  }
};

template <class N>
struct Radial {
  N energy;
  N slope;  // (dE/dr) / r
};

// first + scale·second, with the parameters of the first and then those of the second.
template <class T, class First, class Second>
struct Sum {
  static constexpr int kParameters = First::kParameters + Second::kParameters;

  First first;
  Second second;
  T scale;

  template <class N>
  TORCHFF_INLINE Radial<N> operator()(const Separation<N>& s, const N* p, N* dp) const {
    const Radial<N> a = first(s, p, dp);
    const Radial<N> b = second(s, p + First::kParameters, dp + First::kParameters);
    TORCHFF_UNROLL
    for (int k = First::kParameters; k < kParameters; ++k) dp[k] = dp[k] * N(scale);
    return {a.energy + b.energy * N(scale), a.slope + b.slope * N(scale)};
  }
};

// A pair formula as a listed term.
template <class T, class Formula>
struct ListedPair {
  static constexpr int kAtoms = 2;
  static constexpr int kParameters = Formula::kParameters;
  static constexpr bool kAllowsPadding = true;

  Formula formula;
  T cutoff2;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp) const {
    const N r2 = squared_norm(links[0]);
    const auto within = r2 <= N(cutoff2);
    const Radial<N> radial = formula(Separation<N>::from_squared(r2), p, dp);
    d_links[0] = links[0] * keep(within, radial.slope);
    TORCHFF_UNROLL
    for (int k = 0; k < kParameters; ++k) dp[k] = keep(within, dp[k]);
    return keep(within, radial.energy);
  }
};

// Where a parameter of a row comes from. Those from kProduct on are made of two atoms' values.
enum class Source {
  kRow,
  kIntegerRow,
  kTable,
  // The clustered driver alone has these two, and the last three. It reads a table at (own type,
  // other type), and the next parameter is the same table the other way round.
  kOrderedTable,
  kMirroredTable,
  kProduct,
  kMean,
  kGeometricMean,
  kEitherMean,  // geometric if the call's `geometric` is true
  // Not combined: one atom's value, and as the next parameter the other's.
  kOwnAtom,
  kOtherAtom
};

TORCHFF_INLINE constexpr bool is_per_atom(Source source) { return source >= Source::kProduct; }
TORCHFF_INLINE constexpr bool is_table(Source source) {
  return source >= Source::kTable && !is_per_atom(source);
}
// Whether it reads the argument of the parameter before it.
TORCHFF_INLINE constexpr bool is_second(Source source) {
  return source == Source::kMirroredTable || source == Source::kOtherAtom;
}

// An atom's share of a pair parameter, such that combining two shares is one operation.
template <class T>
TORCHFF_INLINE T to_share(Source source, T value) {
  if (source == Source::kGeometricMean) return sqrt(value);
  return source == Source::kMean ? value * T(0.5) : value;
}

// d(share)/d(value). The root's is infinite at zero, and is given as zero.
template <class T>
TORCHFF_INLINE T share_derivative(Source source, T share) {
  if (source == Source::kGeometricMean) return inverse_or_zero(share + share);
  return source == Source::kMean ? T(0.5) : T(1);
}

template <class N>
TORCHFF_INLINE N combine_shares(Source source, const N& own, const N& other) {
  if (source >= Source::kOwnAtom) return source == Source::kOwnAtom ? own : other;
  return source == Source::kMean ? own + other : own * other;
}

// The derivative for one atom's share, from that for the pair's parameter.
template <class N>
TORCHFF_INLINE N split_derivative(Source source, const N& derivative, const N& other_share) {
  const bool multiplies = source == Source::kProduct || source == Source::kGeometricMean;
  return multiplies ? derivative * other_share : derivative;
}

// What to sum for a share, so that the sum times its `share_derivative` is the call's result. With
// dual numbers that factor varies too, at minus the share's own relative rate for a root.
template <class N>
TORCHFF_INLINE auto share_result(Source source, const N& derivative, const N& own, const N& other) {
  const N by_share = split_derivative(source, derivative, other);
  if constexpr (kIsDual<N>) {
    if (source == Source::kGeometricMean) {
      return by_share.tangent - by_share.value * own.tangent * inverse_or_zero(own.value);
    }
  }
  return result_of(by_share);
}

}  // namespace torchff::TORCHFF_ISA
