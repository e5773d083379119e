// The kernels of torchff_born, on the device whose drivers were included before this.
#pragma once

#include "born/born_operators.h"
#include "born/descreening.h"
#include "born/still.h"

namespace torchff::TORCHFF_ISA {

template <class T>
void born_integral_sum(const Call& call, Results& results) {
  constexpr Source kOwn = Source::kOwnAtom, kOther = Source::kOtherAtom;
  constexpr Source kOrdered = Source::kOrderedTable, kMirrored = Source::kMirroredTable;
  const Descreening<T> spheres{call.number("engulfed") != 0};
  const int given = call.has("d0") + call.has("m0") + call.has("atom_types");
  if (given == 0) {
    return clustered<T>(
        call, results,
        interaction<kOwn, kOther, kOwn, kOther, kOwn, kOther>(
            spheres, {"weights", "weights", "radii", "radii", "scaled_radii", "scaled_radii"}));
  }
  if (given < 3) refuse("d0, m0 and atom_types must be given together, got ", given, " of them");
  const DescreeningWithNeck<T> formula{spheres, T(finite_number(call, "neck_reach")),
                                       T(1 / positive_finite_number(call, "neck_width"))};
  clustered<T>(
      call, results,
      interaction<kOwn, kOther, kOwn, kOther, kOwn, kOther, kOrdered, kMirrored, kOrdered,
                  kMirrored>(formula, {"weights", "weights", "radii", "radii", "scaled_radii",
                                       "scaled_radii", "d0", "d0", "m0", "m0"}));
}

template <class T>
void born_pairs(const Call& call, Results& results) {
  const double constant = finite_number(call, "coulomb_constant"),
               kappa = finite_number(call, "kappa");
  if (kappa < 0) refuse("kappa must be zero or positive, got ", kappa);
  const Still<T> formula{T(constant / positive_number(call, "solute_dielectric")),
                         T(constant / positive_number(call, "solvent_dielectric")), T(kappa),
                         T(finite_number(call, "shift"))};
  clustered<T>(call, results,
               interaction<Source::kProduct, Source::kProduct>(formula, {"charges", "born_radii"}));
}

void register_kernels(Library& library) {
  implement(library, kBornIntegralSum, [](auto real, const Call& call, Results& results) {
    born_integral_sum<decltype(real)>(call, results);
  });
  implement(library, kBornPairs, [](auto real, const Call& call, Results& results) {
    born_pairs<decltype(real)>(call, results);
  });
}

}  // namespace torchff::TORCHFF_ISA
