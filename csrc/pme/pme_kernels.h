// The kernels of torchff_pme, on the device whose drivers were included before this.
#pragma once

#include "pme/lattice_sum.h"
#include "pme/pme_operators.h"

namespace torchff::TORCHFF_ISA {

template <class T>
void coulomb_on_mesh(const Call& call, Results& results) {
  const auto sum = CoulombOrDispersion<T>::of_charges(finite_number(call, "coulomb_constant"),
                                                      positive_finite_number(call, "alpha"));
  with_number<T>(results, [&](auto number) { on_mesh<decltype(number)>(call, results, sum); });
}

void register_kernels(Library& library) {
  implement(library, kPme, [](auto real, const Call& call, Results& results) {
    coulomb_on_mesh<decltype(real)>(call, results);
  });
  implement(library, kMultipolePme, [](auto real, const Call& call, Results& results) {
    coulomb_on_mesh<decltype(real)>(call, results);
  });
  implement(library, kDispersionPme, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const auto sum = CoulombOrDispersion<T>::of_dispersion(positive_finite_number(call, "alpha"));
    with_number<T>(results, [&](auto number) { on_mesh<decltype(number)>(call, results, sum); });
  });
}

}  // namespace torchff::TORCHFF_ISA
