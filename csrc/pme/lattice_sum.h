// The sums that the mesh serves. They are one type, so that the driver is compiled once.
#pragma once

#include "pme/coulomb_sum.h"
#include "pme/dispersion_sum.h"

namespace torchff::TORCHFF_ISA {

template <class T>
struct CoulombOrDispersion {
  SelfTerms self;
  bool is_dispersion;
  CoulombSum<T> coulomb;
  DispersionSum<T> dispersion;

  static CoulombOrDispersion of_charges(double constant, double alpha) {
    const CoulombSum<T> sum(constant, alpha);
    return {sum.self, false, sum, {}};
  }
  static CoulombOrDispersion of_dispersion(double alpha) {
    return {{{std::pow(alpha, 6) / 12}, 0}, true, CoulombSum<T>(0, alpha), DispersionSum<T>(alpha)};
  }

  // Sums with the same values here have the same kernel.
  Vec3<double> identity() const { return {coulomb.strength, coulomb.width, dispersion.strength}; }

  template <class N>
  TORCHFF_INLINE N operator()(const N& m2, N& slope) const {
    return is_dispersion ? dispersion(m2, slope) : coulomb(m2, slope);
  }
};

}  // namespace torchff::TORCHFF_ISA
