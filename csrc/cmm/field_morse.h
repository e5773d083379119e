// A Morse bond whose rest length and stiffness follow the electric field along it.
#pragma once

#include "bond/morse_bond.h"

namespace torchff::TORCHFF_ISA {

// Parameters: req_0, kb_0, D, the two dipole derivatives, and the field's three components.
struct FieldMorseBond {
  static constexpr int kAtoms = 2, kParameters = 8;
  static constexpr bool kAllowsPadding = false;
  static constexpr double kSoftest = 0.4;  // the floor of the stiffness, as a share of kb_0

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>* links, const N* p, Vec3<N>* d_links, N* dp) const {
    const N k0 = p[1], depth = p[2], first = p[3], second = p[4];
    const auto [r, axis] = polar(links[0]);
    const Vec3<N> field{p[5], p[6], p[7]};
    const N along = dot(field, axis), softened = k0 - along * second, compliance = N(1) / softened;
    const N shift = along * first * compliance;
    const N rate = N(3) * sqrt(k0 / (N(2) * depth)), loss = rate * k0 * shift;
    const N floor = N(Real<N>(kSoftest)) * k0;
    const auto floored = softened - loss < floor;

    const N morse[] = {p[0] + shift, select(floored, floor, softened - loss), depth};
    N d_morse[3];
    const Response<N> response = Morse()(r, morse, d_morse);

    const N d_floor = keep(floored, d_morse[1]), d_free = d_morse[1] - d_floor;
    const N d_shift = d_morse[0] - d_free * rate * k0;
    const N d_softened = d_free - d_shift * shift * compliance;
    const N d_along = d_shift * first * compliance - d_softened * second;
    dp[0] = d_morse[0];
    dp[1] = d_softened - N(1.5) * d_free * rate * shift + N(Real<N>(kSoftest)) * d_floor;
    dp[2] = d_morse[2] + d_free * loss / (N(2) * depth);
    dp[3] = d_shift * (along * compliance);
    dp[4] = -d_softened * along;
    (axis * d_along).store(dp + 5);
    d_links[0] =
        axis * response.derivative + (field - axis * along) * (d_along * inverse_or_zero(r));
    return response.energy;
  }
};

}  // namespace torchff::TORCHFF_ISA
