// What a site adds to its weighted average, from two more weighted sums of its parents, a and b.
#pragma once

#include "common/vec3.h"

namespace torchff::TORCHFF_ISA {

enum SiteKind : int64_t { kAverage, kOutOfPlane, kLocalFrame };

template <class N>
struct TwoVectors {
  Vec3<N> a, b;
};

// x lies along a, and z along a × b. An axis that has no direction is zero.
template <class N>
struct LocalFrame {
  Vec3<N> x, z;
  N x_scale, z_scale;

  TORCHFF_INLINE explicit LocalFrame(const TwoVectors<N>& v) : x(v.a), z(cross(v.a, v.b)) {
    x_scale = inverse_or_zero(norm(x)), z_scale = inverse_or_zero(norm(z));
    x = x * x_scale, z = z * z_scale;
  }
};

template <class N>
TORCHFF_INLINE Vec3<N> site_offset(int64_t kind, const TwoVectors<N>& v, const Vec3<N>& position) {
  if (kind == kOutOfPlane) return cross(v.a, v.b) * position.z;
  const LocalFrame<N> frame(v);
  return frame.x * position.x + cross(frame.z, frame.x) * position.y + frame.z * position.z;
}

// The gradients for a and b, from that for the site.
template <class N>
TORCHFF_INLINE TwoVectors<N> site_offset_gradients(int64_t kind, const TwoVectors<N>& v,
                                                   const Vec3<N>& position, const Vec3<N>& g) {
  Vec3<N> of_a{}, of_normal = g * position.z;
  if (kind != kOutOfPlane) {
    const LocalFrame<N> frame(v);
    const Vec3<N> of_x = g * position.x + cross(g, frame.z) * position.y;
    const Vec3<N> of_z = of_normal + cross(frame.x, g) * position.y;
    of_a = (of_x - frame.x * dot(frame.x, of_x)) * frame.x_scale;
    of_normal = (of_z - frame.z * dot(frame.z, of_z)) * frame.z_scale;
  }
  return {of_a + cross(v.b, of_normal), cross(of_normal, v.a)};
}

}  // namespace torchff::TORCHFF_ISA
