// Ewald's split, from a call's `ewald_alpha` and `cutoff`.
#pragma once

#include "common/checks.h"
#include "coulomb/ewald_fit.h"
#include "multipoles/damping.h"

namespace torchff::TORCHFF_ISA {

template <class T>
SmoothRadials<T> checked_smooth_radials(const Call& call, double constant, bool for_exclusions) {
  const double alpha = finite_number(call, "ewald_alpha");
  if (alpha < 0) refuse("ewald_alpha must be zero or positive, got ", alpha);
  if (alpha == 0) return {{T(constant)}, 0, for_exclusions};
  return {fit_smooth_potential<T>(constant, alpha, positive_number(call, "cutoff")), T(alpha),
          for_exclusions};
}

}  // namespace torchff::TORCHFF_ISA
