// An angle that is harmonic in its cosine, and coupled to its two bonds as they are to each other.
#pragma once

#include "common/bonded.h"

namespace torchff::TORCHFF_ISA {

// Parameters: theta_0, k_theta, r_eq_1, r_eq_2, k_bb, k_ba_1, k_ba_2.
template <class T>
struct CoupledAngle {
  static constexpr int kAtoms = 3, kParameters = 7;
  static constexpr bool kAllowsPadding = false;

  T floor;  // of each coupling

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp) const {
    const Polar<N> first = polar(links[0]), second = polar(links[1]);
    N sine, cosine;
    sin_cos(p[0], sine, cosine);
    const N bend = AngleCosine::measure(links, d_links) - cosine;
    const N stretch1 = first.length - p[2], stretch2 = second.length - p[3];

    N d_bend = p[1] * bend, d_stretch1(0), d_stretch2(0);
    dp[1] = N(0.5) * bend * bend;
    N energy = p[1] * dp[1];
    energy += coupling(p[4], stretch1, stretch2, dp[4], d_stretch1, d_stretch2);
    energy += coupling(p[5], stretch1, bend, dp[5], d_stretch1, d_bend);
    energy += coupling(p[6], stretch2, bend, dp[6], d_stretch2, d_bend);

    dp[0] = d_bend * sine, dp[2] = -d_stretch1, dp[3] = -d_stretch2;
    d_links[0] = d_links[0] * d_bend + first.direction * d_stretch1;
    d_links[1] = d_links[1] * d_bend + second.direction * d_stretch2;
    return energy;
  }

 private:
  // max(k·x·y, floor). Adds to the derivatives for x and y.
  template <class N>
  TORCHFF_INLINE N coupling(const N& k, const N& x, const N& y, N& d_k, N& d_x, N& d_y) const {
    const N energy = k * x * y;
    const auto floored = energy < N(floor);
    const N active = select(floored, N(0), k);
    d_k = select(floored, N(0), x * y);
    d_x += active * y, d_y += active * x;
    return select(floored, N(floor), energy);
  }
};

}  // namespace torchff::TORCHFF_ISA
