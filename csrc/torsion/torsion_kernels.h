// The kernels of torchff_torsion, on the device whose drivers were included before this.
#pragma once

#include "torsion/torsion_operators.h"
#include "torsion/torsions.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kTorsionSum, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, Bonded<Dihedral, Weighted>(), "torsions", {"weights"});
  });
  implement(library, kPeriodicTorsion, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, PeriodicTorsion(), "torsions",
                           {"fc", Parameter("per", Source::kIntegerRow), "phase"});
  });
  implement(library, kHarmonicTorsion, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, HarmonicTorsion(), "torsions", {"psi0", "k"});
  });
}

}  // namespace torchff::TORCHFF_ISA
