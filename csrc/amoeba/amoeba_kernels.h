// The kernels of torchff_amoeba, on the device whose drivers were included before this.
#pragma once

#include "amoeba/amoeba_operators.h"
#include "amoeba/induced.h"
#include "multipoles/ewald_inputs.h"

namespace torchff::TORCHFF_ISA {

inline void register_induced_pairs(Library& library) {
  implement(library, kInducedPairs, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const int sets = checked_width(call, "induced", {3, 6}) / 3;
    const bool scaled = call.has("scales"), mutual = call.number("mutual");
    const SmoothRadials<T> smooth =
        checked_smooth_radials<T>(call, finite_number(call, "coulomb_constant") / sets, scaled);
    const std::initializer_list<Values> values{
        {"induced", kInduced, 3 * sets},
        {"moments", kPermanent, checked_width(call, "moments", {1, 4, 10})},
        {"volumes", kVolume},
        {"thole", kThole},
        of_rows("scales", 0, sets)};
    const bool permanent = call.has("moments");
    if (results.wants_only("induced") && !results.has_direction()) {
      const InducedDipoles<T, true> fields{smooth, sets, scaled, permanent, mutual};
      return run_pairs<T>(call, results, fields, values);
    }
    const InducedDipoles<T, false> formula{smooth, sets, scaled, permanent, mutual};
    paired<T>(call, results, formula, values);
  });
}

}  // namespace torchff::TORCHFF_ISA
