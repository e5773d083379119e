// An atom's local axes, from its links to a z, an x and a y atom, and its moments turned by them.
#pragma once

#include "common/dual.h"
#include "common/jet.h"

namespace torchff::TORCHFF_ISA {

// What sets the axis types apart, each 0 or 1. Besides, the link to an atom that a type does not
// use is zero.
template <class N>
struct AxisRule {
  N bisects_z, bisects_x, chiral;
};

// Zero for a vector that is too short to have a direction.
template <class N>
struct Direction {
  Vec3<N> unit;
  N inverse_length;

  static TORCHFF_INLINE Direction of(const Vec3<N>& v, Real<N> shortest = 0) {
    const N length2 = squared_norm(v);
    const N inverse = keep(length2 > N(square(shortest)), inverse_sqrt(length2));
    return {v * inverse, inverse};
  }
  TORCHFF_INLINE auto exists() const { return inverse_length > N(0); }
  TORCHFF_INLINE Vec3<N> pull_back(const Vec3<N>& d_unit) const {
    return (d_unit - unit * dot(unit, d_unit)) * inverse_length;
  }
};

// A primary vector gives the z axis, and a secondary one the plane of the x axis. Without the
// first, z is the global z. Without the second, the frame is Z-only. So the axes are always
// orthonormal.
template <class N>
class LocalFrame {
 public:
  Mat3<N> axes;  // as rows

  TORCHFF_INLINE LocalFrame(const AxisRule<N>& rule, const Vec3<N>* links) : rule_(rule) {
    // A sum or product of unit vectors that is below this holds only rounding errors.
    constexpr Real<N> kShortest = kIsSingle<N> ? 1e-5 : 1e-12;
    const N zero(0), one(1);
    TORCHFF_UNROLL
    for (int k = 0; k < 3; ++k) links_[k] = Direction<N>::of(links[k]);
    const Vec3<N>&z = links_[0].unit, &x = links_[1].unit, &y = links_[2].unit;

    const auto primary = Direction<N>::of(z + (x + y) * rule.bisects_z, kShortest);
    axes[2] = select(primary.exists(), primary.unit, Vec3<N>{zero, zero, one});
    inverse_primary_ = primary.inverse_length;

    const Vec3<N> given = x + y * rule.bisects_x;
    const N along_x = keep(abs(axes[2].x) < N(Real<N>(0.866)), one);
    const auto has_secondary = squared_norm(cross(axes[2], given)) > N(square(kShortest));
    const Vec3<N> secondary = select(has_secondary, given, Vec3<N>{along_x, one - along_x, zero});
    const auto normal = Direction<N>::of(cross(axes[2], secondary));
    normal_ = normal.unit;
    inverse_secondary_ = keep(has_secondary, normal.inverse_length);
    slope_ = dot(secondary, axes[2]) * normal.inverse_length;

    axes[0] = cross(normal_, axes[2]);
    axes[1] = select(dot(normal_, y) * rule.chiral > zero, -normal_, normal_);
  }

  // From the derivative for a small rotation of the axes.
  TORCHFF_INLINE void pull_back(const Vec3<N>& torque, Vec3<N>* d_links) const {
    const N twist = dot(torque, axes[2]), tilt = dot(torque, axes[0]) + twist * slope_;
    const Vec3<N> d_primary = (axes[0] * dot(torque, normal_) - normal_ * tilt) * inverse_primary_;
    const Vec3<N> d_secondary = normal_ * (twist * inverse_secondary_);
    const Vec3<N> shared = d_primary * rule_.bisects_z;
    d_links[0] = links_[0].pull_back(d_primary);
    d_links[1] = links_[1].pull_back(shared + d_secondary);
    d_links[2] = links_[2].pull_back(shared + d_secondary * rule_.bisects_x);
  }

 private:
  AxisRule<N> rule_;
  Direction<N> links_[3];
  Vec3<N> normal_;  // the y axis, before any reflection
  N inverse_primary_, inverse_secondary_, slope_;
};

// Packed moments hold each off-diagonal element twice over, and their weights hold it once.
inline constexpr int kMomentsOffDiagonal = 2, kWeightsOffDiagonal = 1;

template <class N>
struct CartesianMoments {
  N charge;
  Vec3<N> dipole;
  Mat3<N> quadrupole;  // traceless

  template <int kOffDiagonal>
  static TORCHFF_INLINE CartesianMoments unpack(const N* m) {
    const N share(Real<N>(1) / kOffDiagonal), mean = (m[4] + m[7] + m[9]) * N(Real<N>(1) / 3);
    const N xy = m[5] * share, xz = m[6] * share, yz = m[8] * share;
    return {m[0],
            {m[1], m[2], m[3]},
            {{{m[4] - mean, xy, xz}, {xy, m[7] - mean, yz}, {xz, yz, m[9] - mean}}}};
  }

  template <int kOffDiagonal>
  TORCHFF_INLINE void pack(N* m) const {
    const N times{Real<N>(kOffDiagonal)};
    const Mat3<N>& q = quadrupole;
    m[0] = charge, m[1] = dipole.x, m[2] = dipole.y, m[3] = dipole.z;
    m[4] = q[0].x, m[5] = q[0].y * times, m[6] = q[0].z * times;
    m[7] = q[1].y, m[8] = q[1].z * times, m[9] = q[2].z;
  }

  // These, if they are components along the rows of `axes`.
  TORCHFF_INLINE CartesianMoments along(const Mat3<N>& axes) const {
    return {charge, dipole * axes, transpose(axes) * (quadrupole * axes)};
  }
};

// Returns weights·moments. It replaces `local` and `weights` with their derivatives, the first only
// if `with_local`, and the links with theirs if `with_links`.
template <class N>
TORCHFF_INLINE N weigh_rotated_moments(const AxisRule<N>& rule, Vec3<N>* links, N* local,
                                       N* weights, bool with_links, bool with_local) {
  using Moments = CartesianMoments<N>;
  const LocalFrame<N> frame(rule, links);
  const Moments field = Moments::template unpack<kWeightsOffDiagonal>(weights);
  N packed[kPackedMoments], total(0);
  Moments::template unpack<kMomentsOffDiagonal>(local)
      .along(frame.axes)
      .template pack<kMomentsOffDiagonal>(packed);
  TORCHFF_UNROLL
  for (int k = 0; k < kPackedMoments; ++k) total += weights[k] * packed[k], weights[k] = packed[k];
  if (with_links) {
    const Moments global = Moments::template unpack<kMomentsOffDiagonal>(packed);
    Vec3<N> torque = cross(global.dipole, field.dipole);
    TORCHFF_UNROLL
    for (int k = 0; k < 3; ++k) torque += cross(global.quadrupole[k], field.quadrupole[k]) * N(2);
    frame.pull_back(torque, links);
  }
  if (with_local) field.along(transpose(frame.axes)).template pack<kWeightsOffDiagonal>(local);
  return total;
}

}  // namespace torchff::TORCHFF_ISA
