// The kernels of torchff_cmm, on the device whose drivers were included before this.
#pragma once

#include "cmm/cmm_operators.h"
#include "cmm/coupled_angle.h"
#include "cmm/field_morse.h"
#include "cmm/isotropic_pairs.h"
#include "cmm/multipole_pairs.h"
#include "common/springs.h"
#include "multipoles/ewald_inputs.h"

namespace torchff::TORCHFF_ISA {

// The switch that ends at the cutoff. A width of zero is none.
template <class T>
Switch<T> switch_by_width(const Call& call) {
  const double width = finite_number(call, "switch_width");
  if (width < 0) refuse("switch_width must be zero or positive, got ", width);
  if (width == 0) return {};
  return {T(positive_number(call, "cutoff") - width), T(1 / width)};
}

void register_kernels(Library& library) {
  implement(library, kLengthSum, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, Bonded<Length, Weighted>(), "pairs", {"weights"});
  });
  implement(library, kFieldMorseBond, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, FieldMorseBond(), "pairs",
                           {"req_0", "kb_0", "D", "dipole_deriv_1", "dipole_deriv_2", "field_x",
                            "field_y", "field_z"});
  });
  implement(library, kCoupledAngle, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    listed<T>(call, results, CoupledAngle<T>{T(finite_number(call, "ene_coupling_min"))}, "angles",
              {"theta_0", "k_theta", "r_eq_1", "r_eq_2", "k_bb", "k_ba_1", "k_ba_2"});
  });
  implement(library, kOverlap, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    paired<T>(call, results, Overlap<T>{switch_by_width<T>(call), 1 + call.has("partners")},
              {{"moments", 0, kPackedMoments},
               {"partners", kPackedMoments, kPackedMoments},
               of_rows("b", 0)});
  });
  implement(library, kPenetration, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    using Formula = Penetration<T>;
    paired<T>(call, results, Formula{switch_by_width<T>(call)},
              {{"shells", Formula::kShell, kPackedMoments},
               {"probes", Formula::kProbe, 4},
               {"cores", Formula::kCore},
               {"b", Formula::kExponent}});
  });
  implement(library, kInducedMoments, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const InducedMoments<T> formula{checked_smooth_radials<T>(call, 1, false),
                                    T(square(positive_number(call, "damping_cutoff")))};
    paired<T>(call, results, formula, {{"induced", 0, 4}, of_rows("b", 0)});
  });
  implement(library, kTransferSum, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    paired<T>(
        call, results, ChargeTransfer<T>{switch_by_width<T>(call)},
        {{"donors", 0}, {"acceptors", 1}, {"weights", 2}, of_rows("b", 0), of_rows("eps", 1)});
  });
  implement(library, kSwitchedDispersion, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    paired<T>(call, results, SwitchedDispersion<T>{{{}, switch_by_width<T>(call)}},
              {of_rows("c6", 0), of_rows("b", 1)});
  });
}

}  // namespace torchff::TORCHFF_ISA
