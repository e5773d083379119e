// The kernels of torchff_pme, on the device whose drivers were included before this.
#pragma once

#include "pme/lattice_sum.h"
#include "pme/pme_operators.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kPme, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const auto sum = CoulombOrDispersion<T>::of_charges(finite_number(call, "coulomb_constant"),
                                                        positive_finite_number(call, "alpha"));
    on_mesh<T>(call, results, sum, "charges");
  });
  implement(library, kDispersionPme, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const auto sum = CoulombOrDispersion<T>::of_dispersion(positive_finite_number(call, "alpha"));
    on_mesh<T>(call, results, sum, "c6_roots");
  });
}

}  // namespace torchff::TORCHFF_ISA
