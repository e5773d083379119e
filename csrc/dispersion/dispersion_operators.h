// The schemas of torchff_dispersion.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kTangToennies{
    "compute_tang_tonnies_dispersion_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor c6, Tensor b, float cutoff, Tensor? "
    "atom_types=None, Tensor? shifts=None"};

inline constexpr EnergyOperator kTangToenniesClusters{
    "compute_tang_tonnies_dispersion_energy_from_clusters",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor c6, Tensor b, float cutoff, Tensor "
    "atom_types"};

inline constexpr EnergyOperator kDispersionExclusion{
    "compute_dispersion_exclusion_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor c6_roots, float alpha"};

}  // namespace torchff::TORCHFF_ISA
