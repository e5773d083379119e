// The interaction of two sites' moments, under any damping.
#pragma once

#include "multipoles/moments.h"

namespace torchff::TORCHFF_ISA {

// Functions of the distance, each −(1/r)·d/dr of the one before. That is all that the tensor knows
// of a damping family. Two quadrupoles need five for their energy, and the sixth for their force.
// Whatever is not read is never computed.
template <class N>
struct Radials {
  static constexpr int kCount = 6;

  N f[kCount];

  template <class Get>
  static TORCHFF_INLINE Radials from(const Get& get) {
    return {{get(0), get(1), get(2), get(3), get(4), get(5)}};
  }
  TORCHFF_INLINE const N& operator[](int n) const { return f[n]; }

  friend TORCHFF_INLINE Radials operator+(const Radials& a, const Radials& b) {
    return from([&](int n) TORCHFF_LAMBDA { return a[n] + b[n]; });
  }
  friend TORCHFF_INLINE Radials operator-(const Radials& a, const Radials& b) {
    return from([&](int n) TORCHFF_LAMBDA { return a[n] - b[n]; });
  }
  friend TORCHFF_INLINE Radials operator*(const Radials& a, const N& scale) {
    return from([&](int n) TORCHFF_LAMBDA { return a[n] * scale; });
  }
};

// A site's moments, and their products with the vector to the other site.
template <class N, class Site>
struct Facing : Site {
  decltype(Site::quadrupole * Vec3<N>()) v;
  decltype(dot(Site::dipole, Vec3<N>())) d;
  decltype(dot(v, Vec3<N>())) s;

  TORCHFF_INLINE Facing(const Site& site, const Vec3<N>& toward)
      : Site(site), v(site.quadrupole * toward), d(dot(site.dipole, toward)), s(dot(v, toward)) {}

  // With n = 0, the site's potential. Differentiating that gives the rest.
  TORCHFF_INLINE auto scalar(const Radials<N>& f, int n) const {
    return this->charge * f[n] + d * f[n + 1] + s * f[n + 2];
  }
  TORCHFF_INLINE auto vector(const Radials<N>& f, int n) const {
    return this->dipole * f[n] + v * twice(f[n + 1]);
  }

  // The energy's gradient for the moments of whatever lies at the end of `toward`.
  TORCHFF_INLINE auto potentials(const Vec3<N>& toward, const Radials<N>& f) const {
    const auto curvature = symmetric_product(toward, toward * scalar(f, 2) - twice(vector(f, 2)));
    return moments_of(scalar(f, 0), vector(f, 1) - toward * scalar(f, 1),
                      curvature + this->quadrupole * twice(f[2]));
  }
};

// Everything here is linear in the radial functions. So `energy` of their derivatives for a damping
// parameter is the energy's derivative for it.
template <class N, class A, class B>
class Interaction {
 public:
  // `r` leads from a to b.
  TORCHFF_INLINE Interaction(const Vec3<N>& r, const A& a, const B& b)
      : r_(r), a_(a, r), b_(b, -r) {}

  TORCHFF_INLINE auto energy(const Radials<N>& f) const { return contracted(f.f); }
  TORCHFF_INLINE auto for_first(const Radials<N>& f) const { return b_.potentials(-r_, f); }
  TORCHFF_INLINE auto for_second(const Radials<N>& f) const { return a_.potentials(r_, f); }
  TORCHFF_INLINE Vec3<N> for_vector(const Radials<N>& f) const {
    return turning(a_, b_, f) - turning(b_, a_, f) - r_ * contracted(f.f + 1);
  }

 private:
  Vec3<N> r_;
  Facing<N, A> a_;
  Facing<N, B> b_;

  TORCHFF_INLINE auto contracted(const N* f) const {
    const auto& a = a_;
    const auto& b = b_;
    const auto mixed = dot(a.dipole, b.v) + dot(b.dipole, a.v) + dot(a.quadrupole, b.quadrupole);
    return a.charge * b.charge * f[0] +
           (a.charge * b.d + b.charge * a.d + dot(a.dipole, b.dipole)) * f[1] +
           (a.charge * b.s + b.charge * a.s + a.d * b.d + twice(mixed)) * f[2] +
           (a.d * b.s + b.d * a.s + twice(twice(dot(a.v, b.v)))) * f[3] + a.s * b.s * f[4];
  }

  // The gradient through one site's own products with the vector.
  template <class Own, class Other>
  static TORCHFF_INLINE auto turning(const Own& own, const Other& other, const Radials<N>& f) {
    return own.dipole * other.scalar(f, 1) +
           twice(own.v * other.scalar(f, 2) + own.quadrupole * other.vector(f, 2));
  }
};

template <class N, class A, class B>
TORCHFF_INLINE Interaction<N, A, B> interaction_of(const Vec3<N>& r, const A& a, const B& b) {
  return {r, a, b};
}

}  // namespace torchff::TORCHFF_ISA
