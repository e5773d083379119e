// The kernels of torchff_dispersion, on the device whose drivers were included before this.
#pragma once

#include "dispersion/dispersion_operators.h"
#include "dispersion/ewald.h"
#include "dispersion/tang_toennies.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kTangToennies, [](auto real, const Call& call, Results& results) {
    listed_pairs<decltype(real)>(call, results, TangToennies(), {typed("c6"), typed("b")});
  });
  implement(library, kTangToenniesClusters, [](auto real, const Call& call, Results& results) {
    clustered<decltype(real)>(
        call, results, interaction<Source::kTable, Source::kTable>(TangToennies(), {"c6", "b"}));
  });
  implement(library, kDispersionExclusion, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const SmoothDispersion<T> smooth(positive_finite_number(call, "alpha"));
    listed_pairs<T>(call, results, DispersionExclusion<T>{smooth},
                    {Parameter("c6_roots", Source::kProduct)});
  });
}

}  // namespace torchff::TORCHFF_ISA
