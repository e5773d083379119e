// The kernels of torchff_torsion, on the device whose drivers were included before this.
#pragma once

#include "torsion/cmap.h"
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
    const HarmonicTorsion term{{call.number("wrap") != 0}};
    listed<decltype(real)>(call, results, term, "torsions", {"psi0", "k"});
  });
  implement(library, kRBTorsion, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, RBTorsion(), "torsions",
                           {"c0", "c1", "c2", "c3", "c4", "c5"});
  });
  implement(library, kCmap, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    listed<T>(call, results, Cmap<T>(), "torsion_pairs", {"energies"});
  });
}

}  // namespace torchff::TORCHFF_ISA
