// Constraints of a rigid water in closed form. Atom 0 is the apex, and the other two are alike.
#pragma once

#include "common/vec3.h"

namespace torchff::TORCHFF_ISA {

// Removes the velocities along the three edges. `w` holds the inverse masses.
template <class N>
TORCHFF_INLINE void settle_velocities(const Vec3<N>* x, const N* w, Vec3<N>* v) {
  Vec3<N> edges[3], rates;
  TORCHFF_UNROLL
  for (int k = 0; k < 3; ++k) edges[k] = x[(k + 1) % 3] - x[k];
  Mat3<N> coupling;
  TORCHFF_UNROLL
  for (int k = 0; k < 3; ++k) {
    const int next = (k + 1) % 3;
    rates[k] = dot(edges[k], v[next] - v[k]);
    coupling[k][k] = (w[k] + w[next]) * squared_norm(edges[k]);
    coupling[k][next] = coupling[next][k] = -w[next] * dot(edges[k], edges[next]);
  }
  const Vec3<N> impulses = rates * inverse(coupling);
  TORCHFF_UNROLL
  for (int k = 0; k < 3; ++k) {
    const int last = (k + 2) % 3;
    v[k] += (edges[k] * impulses[k] - edges[last] * impulses[last]) * w[k];
  }
}

// SETTLE (Miyamoto and Kollman, 1992): restores the shape of `x` by forces along the edges of
// `old`. If no such forces exist, the result is NaN.
template <class N>
TORCHFF_INLINE void settle_positions(const Vec3<N>* old, const N* w, const N& side, const N& base,
                                     Vec3<N>* x) {
  const auto unit = [](const Vec3<N>& v) TORCHFF_LAMBDA { return v * inverse_sqrt(dot(v, v)); };
  const auto cosine = [](const N& sine) TORCHFF_LAMBDA { return sqrt(N(1) - sine * sine); };

  // The ideal triangle about its centre of mass.
  const N light_share = w[0] / (w[1] + N(2) * w[0]);
  const N half_base = base * N(0.5), height = sqrt(side * side - half_base * half_base);
  const N above = N(2) * light_share * height, below = height - above;

  // A frame whose z axis is normal to the old plane, with the new apex in its y-z plane.
  const Vec3<N> centre = x[0] + (x[1] - x[0] + (x[2] - x[0])) * light_share;
  Mat3<N> axes;
  axes[2] = unit(cross(old[1] - old[0], old[2] - old[0]));
  axes[0] = unit(cross(x[0] - centre, axes[2]));
  axes[1] = cross(axes[2], axes[0]);
  const Mat3<N> to_frame = transpose(axes);
  Vec3<N> moved[3], edges[3];
  TORCHFF_UNROLL
  for (int k = 0; k < 3; ++k)
    moved[k] = (x[k] - centre) * to_frame, edges[k] = (old[k] - old[0]) * to_frame;

  // The forces lie in the old plane, so the heights above it fix two tilts.
  const N sin_pitch = moved[0].z / above, cos_pitch = cosine(sin_pitch);
  const N sin_roll = (moved[1].z - moved[2].z) / (base * cos_pitch);
  const N across = half_base * cosine(sin_roll), lean = half_base * sin_roll * sin_pitch;
  const Vec3<N> tilted[3] = {{N(0), above * cos_pitch, moved[0].z},
                             {-across, -below * cos_pitch - lean, moved[1].z},
                             {across, -below * cos_pitch + lean, moved[2].z}};

  // They exert no torque about z, which fixes the turn: along·sin + turned·cos = given.
  N along(0), turned(0), given(0);
  TORCHFF_UNROLL
  for (int k = 1; k < 3; ++k) {
    along += edges[k].x * tilted[k].x + edges[k].y * tilted[k].y;
    turned += cross(edges[k], tilted[k]).z;
    given += cross(edges[k], moved[k]).z;
  }
  const N size = along * along + turned * turned;
  const N sin_turn = (along * given - turned * sqrt(size - given * given)) / size;
  const N cos_turn = cosine(sin_turn);
  TORCHFF_UNROLL
  for (int k = 0; k < 3; ++k) {
    const Vec3<N>& p = tilted[k];
    x[k] = centre +
           Vec3<N>{p.x * cos_turn - p.y * sin_turn, p.x * sin_turn + p.y * cos_turn, p.z} * axes;
  }
}

}  // namespace torchff::TORCHFF_ISA
