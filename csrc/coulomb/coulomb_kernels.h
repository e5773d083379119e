// The kernels of torchff_coulomb, on the device whose drivers were included before this.
#pragma once

#include "coulomb/coulomb.h"
#include "coulomb/coulomb_operators.h"
#include "coulomb/ewald_fit.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kCoulomb, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const auto formula = Coulomb<T>::plain(finite_number(call, "coulomb_constant"),
                                           call.number("cutoff"), call.number("do_shift"));
    listed_pairs<T>(call, results, formula, {Parameter("charges", Source::kProduct)});
  });
  implement(library, kEwaldExclusion, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const EwaldExclusion<T> formula{
        fit_smooth_potential<T>(finite_number(call, "coulomb_constant"),
                                positive_finite_number(call, "ewald_alpha"), kInfinity)};
    listed_pairs<T>(call, results, formula, {Parameter("charges", Source::kProduct)});
  });
}

}  // namespace torchff::TORCHFF_ISA
