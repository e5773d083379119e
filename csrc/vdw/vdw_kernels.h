// The kernels of torchff_vdw, on the device whose drivers were included before this.
#pragma once

#include "vdw/buffered_14_7.h"
#include "vdw/checked_switch.h"
#include "vdw/inverse_powers.h"
#include "vdw/vdw_operators.h"

namespace torchff::TORCHFF_ISA {

template <class T>
void tail_of_call(const Call& call, Results& results) {
  with_number<T>(results,
                 [&](auto number) { lennard_jones_tail<decltype(number)>(call, results); });
}

void register_kernels(Library& library) {
  implement(library, kLennardJones, [](auto real, const Call& call, Results& results) {
    listed_pairs<decltype(real)>(call, results, LennardJones(), {typed("sigma"), typed("epsilon")});
  });
  implement(library, kBuffered147, [](auto real, const Call& call, Results& results) {
    listed_pairs<decltype(real)>(call, results, Buffered147(), {typed("radius"), typed("epsilon")});
  });
  implement(library, kBuffered147Clusters, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const Switched<T, Buffered147> formula{{}, checked_switch<T>(call)};
    clustered<T>(call, results,
                 interaction<Source::kTable, Source::kTable>(formula, {"radius", "epsilon"}));
  });
  implement(library, kLennardJonesTail, [](auto real, const Call& call, Results& results) {
    tail_of_call<decltype(real)>(call, results);
  });
  implement(library, kLennardJones1264Clusters, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const Switched<T, LennardJones1264> formula{{}, checked_switch<T>(call)};
    clustered<T>(
        call, results,
        interaction<Source::kTable, Source::kTable, Source::kTable>(formula, {"c12", "c6", "c4"}));
  });
  implement(library, kLennardJones1264Tail, [](auto real, const Call& call, Results& results) {
    tail_of_call<decltype(real)>(call, results);
  });
}

}  // namespace torchff::TORCHFF_ISA
