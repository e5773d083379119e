// The kernels of torchff_ewald, on the device whose drivers were included before this.
#pragma once

#include "ewald/ewald_operators.h"
#include "pme/coulomb_sum.h"

namespace torchff::TORCHFF_ISA {

template <class T>
void coulomb_over_waves(const Call& call, Results& results) {
  const CoulombSum<T> sum(finite_number(call, "coulomb_constant"),
                          positive_finite_number(call, "alpha"));
  with_number<T>(results, [&](auto number) { over_waves<decltype(number)>(call, results, sum); });
}

void register_kernels(Library& library) {
  implement(library, kEwald, [](auto real, const Call& call, Results& results) {
    coulomb_over_waves<decltype(real)>(call, results);
  });
  implement(library, kMultipoleEwald, [](auto real, const Call& call, Results& results) {
    coulomb_over_waves<decltype(real)>(call, results);
  });
}

}  // namespace torchff::TORCHFF_ISA
