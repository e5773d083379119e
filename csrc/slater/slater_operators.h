// The schemas of torchff_slater.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kSlater{
    "compute_slater_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor A, Tensor B, float cutoff, Tensor? "
    "atom_types=None, Tensor? shifts=None"};

inline constexpr EnergyOperator kSlaterClusters{
    "compute_slater_energy_from_clusters",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor A, Tensor B, float cutoff, Tensor "
    "atom_types"};

}  // namespace torchff::TORCHFF_ISA
