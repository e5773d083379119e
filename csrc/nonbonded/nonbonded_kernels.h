// The kernels of torchff_nonbonded, on the device whose drivers were included before this.
#pragma once

#include "coulomb/coulomb.h"
#include "coulomb/ewald_fit.h"
#include "dispersion/ewald.h"
#include "nonbonded/nonbonded_operators.h"
#include "vdw/checked_switch.h"

namespace torchff::TORCHFF_ISA {

template <class T>
using CoulombAndLennardJones = Sum<T, Coulomb<T>, LennardJones>;

template <class T, class Electrostatics>
void with_lennard_jones(const Call& call, Results& results, const Electrostatics& electrostatics) {
  const auto charges = interaction<Source::kProduct>(electrostatics, {"charges"});
  const Switched<T, LennardJones> formula{{}, checked_switch<T>(call)};
  const std::array<const char*, 2> names{"sigma", "epsilon"};
  if (call.has("atom_types")) {
    clustered<T>(call, results, charges,
                 interaction<Source::kTable, Source::kTable>(formula, names));
  } else {
    clustered<T>(call, results, charges,
                 interaction<Source::kEitherMean, Source::kGeometricMean>(formula, names));
  }
}

// The commonest call has a kernel of its own, without the others' branches. False if this is not
// it.
template <class T>
bool usual_pme(const Call& call, Results& results, const SmoothPotential<T>& smooth) {
  if constexpr (kIsSingle<T>) {
    if (smooth.is_usual() && !call.has("atom_types") && !call.has("switch_distance") &&
        !call.number("geometric") && !results.has_direction()) {
      run_clusters<T>(
          call, results, interaction<Source::kProduct>(EwaldDirect<T, true>{smooth}, {"charges"}),
          interaction<Source::kMean, Source::kGeometricMean>(LennardJones(), {"sigma", "epsilon"}));
      return true;
    }
  }
  return false;
}

// LJPME: both the charges and the dispersion have their long-range parts on a mesh.
template <class T>
void with_dispersion_mesh(const Call& call, Results& results, const EwaldDirect<T>& charges) {
  if (call.has("atom_types"))
    refuse("atom_types must be None when dispersion_alpha is given, got a tensor");
  if (const Switch<double> fade = checked_switch<double>(call); fade.inverse_width != 0)
    refuse("switch_distance must be None when dispersion_alpha is given, got ", fade.start);
  const LennardJonesDirect<T> formula(positive_finite_number(call, "dispersion_alpha"),
                                      positive_finite_number(call, "cutoff"),
                                      call.number("geometric"));
  clustered<T>(call, results, interaction<Source::kProduct>(charges, {"charges"}),
               interaction<Source::kOwnAtom, Source::kOtherAtom, Source::kGeometricMean>(
                   formula, {"sigma", "sigma", "epsilon"}));
}

template <class T>
void nonbonded_clusters(const Call& call, Results& results) {
  const double constant = finite_number(call, "coulomb_constant"),
               cutoff = positive_number(call, "cutoff");
  if (call.has("dispersion_alpha") && !call.has("ewald_alpha"))
    refuse("ewald_alpha must be a number when dispersion_alpha is given, got None");
  if (call.has("ewald_alpha")) {
    if (call.has("dielectric"))
      refuse("dielectric must be None when ewald_alpha is given, got ", call.number("dielectric"));
    const double alpha = positive_finite_number(call, "ewald_alpha");
    const SmoothPotential<T> smooth = fit_smooth_potential<T>(constant, alpha, cutoff);
    if (call.has("dispersion_alpha"))
      return with_dispersion_mesh<T>(call, results, EwaldDirect<T>{smooth});
    if (!usual_pme(call, results, smooth))
      with_lennard_jones<T>(call, results, EwaldDirect<T>{smooth});
  } else if (call.has("dielectric")) {
    with_lennard_jones<T>(
        call, results,
        Coulomb<T>::reaction_field(constant, cutoff, positive_number(call, "dielectric")));
  } else {
    with_lennard_jones<T>(call, results, Coulomb<T>{T(constant)});
  }
}

void register_kernels(Library& library) {
  implement(library, kNonbondedPairs, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const auto coulomb =
        Coulomb<T>::plain(finite_number(call, "coul_constant"), call.number("cutoff"),
                          call.number_or("do_shift", 0) != 0);
    const Source mean = call.number("geometric") ? Source::kGeometricMean : Source::kMean;
    listed_pairs<T>(call, results,
                    CoulombAndLennardJones<T>{coulomb, {}, T(finite_number(call, "lj_scale"))},
                    {Parameter("charges", Source::kProduct), typed("sigma", mean),
                     typed("epsilon", Source::kGeometricMean)});
  });
  implement(library, kNonbondedExceptions, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const CoulombAndLennardJones<T> formula{{T(finite_number(call, "coulomb_constant"))}, {}, 1};
    listed_pairs<T>(call, results, formula, {"charge_products", "sigma", "epsilon"});
  });
  implement(library, kNonbondedClusters, [](auto real, const Call& call, Results& results) {
    nonbonded_clusters<decltype(real)>(call, results);
  });
}

}  // namespace torchff::TORCHFF_ISA
