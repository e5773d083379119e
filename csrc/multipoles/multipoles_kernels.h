// The kernels of torchff_multipoles, on the device whose drivers were included before this.
#pragma once

#include "multipoles/ewald_inputs.h"
#include "multipoles/multipoles_operators.h"
#include "multipoles/permanent.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kMultipolePairs, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const bool scaled = call.has("scales");
    const double constant = finite_number(call, "coulomb_constant");
    const PermanentMultipoles<T> formula{checked_smooth_radials<T>(call, constant, scaled), scaled};
    paired<T>(call, results, formula,
              {{"moments", 0, checked_width(call, "moments", {1, 4, 10})}, of_rows("scales", 0)});
  });
}

}  // namespace torchff::TORCHFF_ISA
