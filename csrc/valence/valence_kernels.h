// The kernels of torchff_valence, on the device whose drivers were included before this.
#pragma once

#include "valence/four_atoms.h"
#include "valence/torsion_torsion.h"
#include "valence/valence_operators.h"

namespace torchff::TORCHFF_ISA {

template <class T>
FourAtomTerm<T> anharmonic_bend(FourAtomForm form, const Call& call) {
  const auto get = [&](const char* name) { return T(finite_number(call, name)); };
  return {form, {{get("cubic"), get("quartic"), get("pentic"), get("sextic")}}};
}

// Returns how far the grids reach on either side of zero.
inline double checked_grids(const Call& call) {
  const auto sizes = call.tensor("energies").sizes();
  const int64_t values = sizes.empty() ? 0 : sizes[sizes.size() - 1];
  const int64_t side = std::llround(std::sqrt(double(values / kKnotValues)));
  const int fewest = call.has("limit") ? 2 : 1;
  if (sizes.size() < 2 || side < fewest || side * side * kKnotValues != values) {
    refuse("energies must have shape (K, n·n·4), for K grids of side n ≥ ", fewest, ", got ",
           shape_text(sizes));
  }
  return call.has("limit") ? positive_finite_number(call, "limit") : kPi;
}

void register_kernels(Library& library) {
  implement(library, kInPlaneAngle, [](auto real, const Call& call, Results& results) {
    const auto term = anharmonic_bend<decltype(real)>(FourAtomForm::kInPlane, call);
    term.run(call, results, "angles", {"theta0", "k"});
  });
  implement(library, kOutOfPlaneBend, [](auto real, const Call& call, Results& results) {
    const auto term = anharmonic_bend<decltype(real)>(FourAtomForm::kOutOfPlane, call);
    term.run(call, results, "angles", {"k"});
  });
  implement(library, kStretchBend, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, StretchBend(), "angles",
                           {"k1", "k2", "b1", "b2", "theta0"});
  });
  implement(library, kStretchTorsion, [](auto real, const Call& call, Results& results) {
    const FourAtomTerm<decltype(real)> term{FourAtomForm::kStretchTorsion};
    term.run(call, results, "torsions",
             {"k1", "k2", "k3", "b1", "b2", "b3", Parameter("per", Source::kIntegerRow), "phase"});
  });
  implement(library, kAngleTorsion, [](auto real, const Call& call, Results& results) {
    const FourAtomTerm<decltype(real)> term{FourAtomForm::kAngleTorsion};
    term.run(call, results, "torsions",
             {"k1", "k2", "theta1", "theta2", Parameter("per", Source::kIntegerRow), "phase"});
  });
  implement(library, kPiTorsion, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, PiTorsion(), "torsions", {"k"});
  });
  implement(library, kTorsionTorsion, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const TorsionTorsion<T> term{T(checked_grids(call)), !call.has("limit")};
    listed<T>(call, results, term, "torsion_pairs", {"energies"});
  });
}

}  // namespace torchff::TORCHFF_ISA
