// Coordinates and terms of atoms that have three neighbors.
#pragma once

#include "common/springs.h"

namespace torchff::TORCHFF_ISA {

// The plane through the first, third and fourth atoms of a row, and the second's height above it.
template <class N>
struct BasePlane {
  Vec3<N> across, along, normal;
  N inverse_area, height;

  TORCHFF_INLINE explicit BasePlane(const Vec3<N>* links)
      : across(links[0] + links[1]), along(links[2]) {
    const Vec3<N> area = cross(across, along);
    inverse_area = inverse_or_zero(norm(area));
    normal = area * inverse_area;
    height = dot(normal, links[0]);
  }

  // Adds what comes of a derivative for the normal, which must lie in the plane.
  TORCHFF_INLINE void chain(const Vec3<N>& d_normal, Vec3<N>* d_links) const {
    const Vec3<N> d_area = d_normal * inverse_area, d_across = cross(along, d_area);
    d_links[0] += d_across, d_links[1] += d_across, d_links[2] += cross(d_area, across);
  }
};

// The angle of the first three atoms, with its vertex projected onto the base plane.
struct InPlaneAngle {
  static constexpr int kAtoms = 4;

  template <class N>
  static TORCHFF_INLINE N measure(const Vec3<N>* links, Vec3<N>* d_links) {
    const BasePlane<N> plane(links);
    const Vec3<N> lift = plane.normal * plane.height;
    const Vec3<N> projected[] = {links[0] - lift, links[1] + lift};
    const N angle = Angle::measure(projected, d_links);
    d_links[2] = {N(0), N(0), N(0)};
    plane.chain((d_links[1] - d_links[0]) * plane.height, d_links);
    return angle;
  }
};

// Allinger's angle, between the base plane and the bond from the fourth atom to the second.
struct OutOfPlaneAngle {
  static constexpr int kAtoms = 4;

  template <class N>
  static TORCHFF_INLINE N measure(const Vec3<N>* links, Vec3<N>* d_links) {
    const BasePlane<N> plane(links);
    const Vec3<N> bond = -(links[1] + links[2]);
    const auto [reach, direction] = polar(bond - plane.normal * plane.height);
    // In the plane it counts as above, so that its square has the right second derivatives.
    const N side = select(plane.height < N(0), N(-1), N(1));
    const Vec3<N> d_bond = (plane.normal * reach - direction * plane.height) *
                           (side * inverse_or_zero(squared_norm(bond)));
    d_links[0] = {N(0), N(0), N(0)};
    d_links[1] = d_links[2] = -d_bond;
    plane.chain(direction * side, d_links);
    return atan2(side * plane.height, reach);
  }
};

// An anharmonic spring whose rest is in the plane. Parameter: k.
template <class T>
struct AnharmonicFromZero {
  static constexpr int kParameters = 1;

  Anharmonic<T, 4> series;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& x, const N* p, N* dp) const {
    N spring[] = {N(0), p[0]}, d_spring[2];
    const Response<N> response = series(x, spring, d_spring);
    dp[0] = d_spring[1];
    return response;
  }
};

// The dihedral about the bond of the third and fourth atoms, between two normals: that of the
// plane through atoms 1, 2 and 4, and that of the plane through atoms 3, 5 and 6.
struct OrbitalTwist {
  static constexpr int kAtoms = 6;

  template <class N>
  static TORCHFF_INLINE N measure(const Vec3<N>* links, Vec3<N>* d_links) {
    const Vec3<N> front = links[1] + links[2], back = links[2] + links[3];
    const Vec3<N> orbitals[] = {cross(front, links[0]), links[2], cross(back, links[4])};
    Vec3<N> d_orbitals[3];
    const N twist = Dihedral::measure(orbitals, d_orbitals);
    d_links[0] = cross(d_orbitals[0], front), d_links[1] = cross(links[0], d_orbitals[0]);
    d_links[4] = cross(d_orbitals[2], back), d_links[3] = cross(links[4], d_orbitals[2]);
    d_links[2] = d_links[1] + d_orbitals[1] + d_links[3];
    return twist;
  }
};

// k·(1 − cos 2φ), as 2·k·sin²φ, which keeps its digits near the plane. Parameter: k.
struct TwofoldBarrier {
  static constexpr int kParameters = 1;

  template <class N>
  TORCHFF_INLINE Response<N> operator()(const N& twist, const N* p, N* dp) const {
    N sine, cosine;
    sin_cos(twist, sine, cosine);
    dp[0] = N(2) * sine * sine;
    return {p[0] * dp[0], N(4) * p[0] * sine * cosine};
  }
};

template <class T>
using InPlaneBend = Bonded<InPlaneAngle, Anharmonic<T, 4>>;
template <class T>
using OutOfPlaneBend = Bonded<OutOfPlaneAngle, AnharmonicFromZero<T>>;
using PiTorsion = Bonded<OrbitalTwist, TwofoldBarrier>;

}  // namespace torchff::TORCHFF_ISA
