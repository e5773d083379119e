// The kernels of torchff_vdw, on the device whose drivers were included before this.
#pragma once

#include "vdw/buffered_14_7.h"
#include "vdw/vdw_operators.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kLennardJones, [](auto real, const Call& call, Results& results) {
    listed_pairs<decltype(real)>(call, results, LennardJones(), {typed("sigma"), typed("epsilon")});
  });
  implement(library, kBuffered147, [](auto real, const Call& call, Results& results) {
    listed_pairs<decltype(real)>(call, results, Buffered147(), {typed("radius"), typed("epsilon")});
  });
  implement(library, kBuffered147Clusters, [](auto real, const Call& call, Results& results) {
    clustered<decltype(real)>(
        call, results,
        interaction<Source::kTable, Source::kTable>(Buffered147(), {"radius", "epsilon"}));
  });
  implement(library, kLennardJonesTail, [](auto real, const Call& call, Results& results) {
    with_number<decltype(real)>(
        results, [&](auto number) { lennard_jones_tail<decltype(number)>(call, results); });
  });
}

}  // namespace torchff::TORCHFF_ISA
