// The schemas of torchff_nonbonded.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kNonbondedPairs{
    "compute_nonbonded_energy_from_atom_pairs",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor sigma, Tensor epsilon, Tensor charges, float "
    "coul_constant, float cutoff, bool do_shift, Tensor? atom_types=None, Tensor? shifts=None, "
    "float lj_scale=1.0, bool geometric=False",
    {"compute_nonbonded_forces_from_atom_pairs",
     "Tensor coords, Tensor pairs, Tensor? box, Tensor sigma, Tensor epsilon, Tensor charges, "
     "float coul_constant, float cutoff, Tensor(a!) forces, Tensor? atom_types=None, Tensor? "
     "shifts=None, float lj_scale=1.0, bool geometric=False",
     "()"}};

inline constexpr EnergyOperator kNonbondedExceptions{
    "compute_nonbonded_exception_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor sigma, Tensor epsilon, Tensor "
    "charge_products, float coulomb_constant"};

inline constexpr EnergyOperator kNonbondedClusters{
    "compute_nonbonded_energy_from_clusters",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor sigma, Tensor epsilon, Tensor charges, "
    "float coulomb_constant, float cutoff, Tensor? atom_types=None, float? switch_distance=None, "
    "float? ewald_alpha=None, float? dielectric=None, bool geometric=False, float? "
    "dispersion_alpha=None"};

}  // namespace torchff::TORCHFF_ISA
