// Bonded terms: a formula of one internal coordinate.
//
// A listed term sees a row of atoms as links, the vectors from each atom to the next. It returns
// the energy, and writes the derivatives for the links and for its parameters.
#pragma once

#include "common/dual.h"

namespace torchff::TORCHFF_ISA {

// What a formula returns: its energy, and the derivative for its coordinate.
template <class N>
struct Response {
  N energy, derivative;
};

// Each coordinate returns its value, and writes its derivative for each link.
struct Length {
  static constexpr int kAtoms = 2;

  template <class N>
  static TORCHFF_INLINE N measure(const Vec3<N>* links, Vec3<N>* d_links) {
    const Polar<N> bond = polar(links[0]);
    d_links[0] = bond.direction;
    return bond.length;
  }
};

struct Angle {
  static constexpr int kAtoms = 3;

  // The angle less `origin`, which is 0 or π, whichever is nearer. That keeps a small bend precise.
  template <class N>
  static TORCHFF_INLINE N bend(const Vec3<N>* links, Vec3<N>* d_links, N& origin) {
    const auto [area, axis] = polar(cross(links[0], links[1]));
    d_links[0] = cross(axis, links[0]) * inverse_or_zero(squared_norm(links[0]));
    d_links[1] = cross(links[1], axis) * inverse_or_zero(squared_norm(links[1]));
    const N along = dot(links[0], links[1]), size = atan2(area, abs(along));
    origin = keep(along > N(0), N(Real<N>(kPi)));
    return select(along > N(0), -size, size);
  }

  template <class N>
  static TORCHFF_INLINE N measure(const Vec3<N>* links, Vec3<N>* d_links) {
    N origin;
    const N rest = bend(links, d_links, origin);
    return origin + rest;
  }
};

struct AngleCosine {
  static constexpr int kAtoms = 3;

  template <class N>
  static TORCHFF_INLINE N measure(const Vec3<N>* links, Vec3<N>* d_links) {
    const N first = inverse_or_zero(norm(links[0])), second = inverse_or_zero(norm(links[1]));
    const Vec3<N> a = links[0] * first, b = links[1] * second;
    const N cosine = -dot(a, b);
    d_links[0] = (b + a * cosine) * -first;
    d_links[1] = (a + b * cosine) * -second;
    return cosine;
  }
};

// With the IUPAC sign. Three atoms in a line give zero, with no gradient.
struct Dihedral {
  static constexpr int kAtoms = 4;

  template <class N>
  static TORCHFF_INLINE N measure(const Vec3<N>* links, Vec3<N>* d_links) {
    const Vec3<N>& axis = links[1];
    const Vec3<N> front = cross(links[0], axis), back = cross(axis, links[2]);
    const N front2 = squared_norm(front), back2 = squared_norm(back), axis2 = squared_norm(axis);
    const auto defined = (front2 > N(0)) & (back2 > N(0));
    const N length = sqrt(axis2), inverse_axis2 = inverse_or_zero(axis2);
    d_links[0] = front * keep(defined, length / front2);
    d_links[2] = back * keep(defined, length / back2);
    d_links[1] =
        (d_links[0] * dot(links[0], axis) + d_links[2] * dot(links[2], axis)) * -inverse_axis2;
    return keep(defined, atan2(length * dot(front, links[2]), dot(front, back)));
  }
};

// Turns the coordinate's derivatives into the energy's, and returns the energy.
template <int kAtoms, class N>
TORCHFF_INLINE N chain_links(const Response<N>& response, Vec3<N>* d_links) {
  TORCHFF_UNROLL
  for (int k = 0; k + 1 < kAtoms; ++k) d_links[k] = d_links[k] * response.derivative;
  return response.energy;
}

template <class Coordinate, class Formula>
struct Bonded {
  static constexpr int kAtoms = Coordinate::kAtoms;
  static constexpr int kParameters = Formula::kParameters;
  static constexpr bool kAllowsPadding = false;

  Formula formula;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp) const {
    return chain_links<kAtoms>(formula(Coordinate::measure(links, d_links), p, dp), d_links);
  }
};

}  // namespace torchff::TORCHFF_ISA
