// The moments of a site, up to quadrupoles. Those that a site lacks are Nothing, so that one text
// serves every rank and each pays only for its own terms.
#pragma once

#include "common/jet.h"

namespace torchff::TORCHFF_ISA {

// A zero that is known when compiling.
struct Nothing {};

template <class A, class B>
using IfNothing = std::enable_if_t<std::is_same_v<A, Nothing> || std::is_same_v<B, Nothing>, int>;

TORCHFF_INLINE Nothing operator-(Nothing) { return {}; }

template <class A, class B, IfNothing<A, B> = 0>
TORCHFF_INLINE auto operator+(const A& a, const B& b) {
  if constexpr (std::is_same_v<A, Nothing>) {
    return b;
  } else {
    return a;
  }
}
template <class A, class B, IfNothing<A, B> = 0>
TORCHFF_INLINE auto operator-(const A& a, const B& b) {
  return a + -b;
}
template <class A, class B, IfNothing<A, B> = 0>
TORCHFF_INLINE Nothing operator*(const A&, const B&) {
  return {};
}
template <class A, class B, IfNothing<A, B> = 0>
TORCHFF_INLINE Nothing dot(const A&, const B&) {
  return {};
}
template <class A, class B, IfNothing<A, B> = 0>
TORCHFF_INLINE Nothing symmetric_product(const A&, const B&) {
  return {};
}

template <class X>
TORCHFF_INLINE X twice(const X& x) {
  return x + x;
}

template <class N>
struct Symmetric {
  N xx, xy, xz, yy, yz, zz;

  friend TORCHFF_INLINE Symmetric operator+(const Symmetric& a, const Symmetric& b) {
    return {a.xx + b.xx, a.xy + b.xy, a.xz + b.xz, a.yy + b.yy, a.yz + b.yz, a.zz + b.zz};
  }
  friend TORCHFF_INLINE Symmetric operator*(const Symmetric& a, const N& s) {
    return {a.xx * s, a.xy * s, a.xz * s, a.yy * s, a.yz * s, a.zz * s};
  }
  friend TORCHFF_INLINE Vec3<N> operator*(const Symmetric& a, const Vec3<N>& v) {
    return {a.xx * v.x + a.xy * v.y + a.xz * v.z, a.xy * v.x + a.yy * v.y + a.yz * v.z,
            a.xz * v.x + a.yz * v.y + a.zz * v.z};
  }
  friend TORCHFF_INLINE N dot(const Symmetric& a, const Symmetric& b) {
    return a.xx * b.xx + a.yy * b.yy + a.zz * b.zz + twice(a.xy * b.xy + a.xz * b.xz + a.yz * b.yz);
  }

  TORCHFF_INLINE Symmetric traceless() const {
    const N mean = (xx + yy + zz) * N(Real<N>(1.0 / 3));
    return {xx - mean, xy, xz, yy - mean, yz, zz - mean};
  }
};

// (a⊗b + b⊗a) / 2.
template <class N>
TORCHFF_INLINE Symmetric<N> symmetric_product(const Vec3<N>& a, const Vec3<N>& b) {
  const Vec3<N> half = a * N(0.5);
  return {a.x * b.x, half.x * b.y + half.y * b.x, half.x * b.z + half.z * b.x,
          a.y * b.y, half.y * b.z + half.z * b.y, a.z * b.z};
}

// It also holds the gradient for a site's moments.
template <class Charge, class Dipole, class Quadrupole>
struct Moments {
  Charge charge;
  Dipole dipole;
  Quadrupole quadrupole;

  template <class Other>
  TORCHFF_INLINE void operator+=(const Other& other) {
    charge = charge + other.charge, dipole = dipole + other.dipole;
    quadrupole = quadrupole + other.quadrupole;
  }
};

template <class C, class D, class Q>
TORCHFF_INLINE Moments<C, D, Q> moments_of(const C& charge, const D& dipole, const Q& quadrupole) {
  return {charge, dipole, quadrupole};
}

template <class N>
using Multipole = Moments<N, Vec3<N>, Symmetric<N>>;

// From q, px, py, pz, Qxx, 2Qxy, 2Qxz, Qyy, 2Qyz, Qzz.
template <class N>
TORCHFF_INLINE Multipole<N> load_multipole(const N* m) {
  const N half(0.5);
  const Symmetric<N> quadrupole{m[4], m[5] * half, m[6] * half, m[7], m[8] * half, m[9]};
  return {m[0], Vec3<N>::load(m + 1), quadrupole.traceless()};
}

template <class N>
TORCHFF_INLINE void store_gradient(const Multipole<N>& gradient, N* d) {
  const Symmetric<N> q = gradient.quadrupole.traceless();
  d[0] = gradient.charge, gradient.dipole.store(d + 1);
  d[4] = q.xx, d[5] = q.xy, d[6] = q.xz, d[7] = q.yy, d[8] = q.yz, d[9] = q.zz;
}

template <class N>
TORCHFF_INLINE auto load_dipole(const N* values) {
  return moments_of(Nothing(), Vec3<N>::load(values), Nothing());
}

}  // namespace torchff::TORCHFF_ISA
