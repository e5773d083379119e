// The kernels of torchff_slater, on the device whose drivers were included before this.
#pragma once

#include "slater/slater.h"
#include "slater/slater_operators.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kSlater, [](auto real, const Call& call, Results& results) {
    listed_pairs<decltype(real)>(call, results, Slater(), {typed("A"), typed("B")});
  });
  implement(library, kSlaterClusters, [](auto real, const Call& call, Results& results) {
    clustered<decltype(real)>(call, results,
                              interaction<Source::kTable, Source::kTable>(Slater(), {"A", "B"}));
  });
}

}  // namespace torchff::TORCHFF_ISA
