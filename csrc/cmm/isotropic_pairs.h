// CMM's interactions that depend on the distance alone, for the paired driver.
#pragma once

#include "cmm/families.h"
#include "dispersion/tang_toennies.h"

namespace torchff::TORCHFF_ISA {

// The charge that a pair moves from its first atom to its second, times their difference in weight.
// An atom has its donor charge, acceptor charge and weight, and a row has b and ε.
template <class T>
struct ChargeTransfer {
  static constexpr int kAtomValues = 3, kRowValues = 2;

  Switch<T> fade;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>& r, const N* first, const N* second, const N* row,
                              Vec3<N>& d_r, N* d_first, N* d_second, N* d_row) const {
    const auto s = Separation<N>::from_squared(squared_norm(r));
    const auto [f, slopes] = decaying_at<TwoCentre>(bare_radials(s, N(1)), row[0] * s.r);
    N slope;
    const N factor = fade(s.r, slope), overlap = factor * f[0];
    const N bias = second[0] * first[1] - first[0] * second[1], gain = second[2] - first[2];
    const N d_bias = row[1] * overlap * gain, d_overlap = row[1] * bias * gain;
    d_first[0] = -d_bias * second[1], d_first[1] = d_bias * second[0];
    d_second[0] = d_bias * first[1], d_second[1] = -d_bias * first[0];
    d_second[2] = row[1] * overlap * bias, d_first[2] = -d_second[2];
    d_row[0] = d_overlap * factor * slopes[0] * s.r, d_row[1] = overlap * bias * gain;
    d_r = r * (d_overlap * (slope * f[0] * s.inverse_r - factor * f[1]));
    return d_overlap * overlap;
  }
};

// A row has c6 and b.
template <class T>
struct SwitchedDispersion {
  static constexpr int kAtomValues = 1, kRowValues = 2;  // an array cannot be empty

  Switched<T, TangToennies> formula;

  template <class N>
  TORCHFF_INLINE N operator()(const Vec3<N>& r, const N*, const N*, const N* row, Vec3<N>& d_r,
                              N* d_first, N* d_second, N* d_row) const {
    const Radial<N> radial = formula(Separation<N>::from_squared(squared_norm(r)), row, d_row);
    d_r = r * radial.slope, d_first[0] = d_second[0] = N(0);
    return radial.energy;
  }
};

}  // namespace torchff::TORCHFF_ISA
