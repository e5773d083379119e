// The kernels of torchff_bond, on the device whose drivers were included before this.
#pragma once

#include "bond/bond_operators.h"
#include "bond/harmonic_bond.h"
#include "bond/morse_bond.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kHarmonicBond, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, HarmonicBond(), "pairs", {"b0", "k"});
  });
  implement(library, kAmoebaBond, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const AmoebaBond<T> term{
        {{T(finite_number(call, "cubic")), T(finite_number(call, "quartic"))}}};
    listed<T>(call, results, term, "pairs", {"b0", "k"});
  });
  implement(library, kMorseBond, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, MorseBond(), "pairs", {"b0", "k", "d"});
  });
}

}  // namespace torchff::TORCHFF_ISA
