// The kernels of torchff_screened, on the device whose drivers were included before this.
#pragma once

#include "coulomb/coulomb.h"
#include "multipoles/ewald_inputs.h"
#include "screened/gaussians.h"
#include "screened/screened_operators.h"

namespace torchff::TORCHFF_ISA {

template <class T>
void screened_charges(const Call& call, Results& results) {
  const double constant = finite_number(call, "coulomb_constant");
  const SmoothRadials<T> smooth = checked_smooth_radials<T>(call, constant, false);
  if (call.has("variances")) {
    GaussianCharges<T> formula{fit_smooth_potential<T>(constant, 1, kInfinity), smooth.potential,
                               smooth.alpha != 0};
    formula.unit.saturates = false;  // the formula sees to that
    clustered<T>(call, results,
                 interaction<Source::kProduct, Source::kMean>(formula, {"charges", "variances"}));
  } else if (smooth.alpha != 0) {
    clustered<T>(call, results,
                 interaction<Source::kProduct>(EwaldDirect<T>{smooth.potential}, {"charges"}));
  } else {
    clustered<T>(call, results,
                 interaction<Source::kProduct>(Coulomb<T>{T(constant)}, {"charges"}));
  }
}

template <class T>
void gaussian_multipoles(const Call& call, Results& results) {
  const double constant = finite_number(call, "coulomb_constant");
  const GaussianMultipoles<T> formula{{fit_smooth_potential<T>(constant, 1, kInfinity), 1, true},
                                      checked_smooth_radials<T>(call, constant, true)};
  paired<T>(call, results, formula,
            {{"moments", 0, checked_width(call, "moments", {1, 4, 10})},
             {"variances", formula.kVariance}});
}

void register_kernels(Library& library) {
  implement(library, kScreenedCharges, [](auto real, const Call& call, Results& results) {
    screened_charges<decltype(real)>(call, results);
  });
  implement(library, kGaussianMultipoles, [](auto real, const Call& call, Results& results) {
    gaussian_multipoles<decltype(real)>(call, results);
  });
}

}  // namespace torchff::TORCHFF_ISA
