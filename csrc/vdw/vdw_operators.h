// The schemas of torchff_vdw.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kLennardJones{
    "compute_lennard_jones_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor sigma, Tensor epsilon, float cutoff, Tensor? "
    "atom_types=None, Tensor? shifts=None"};

inline constexpr EnergyOperator kBuffered147{
    "compute_vdw_14_7_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor radius, Tensor epsilon, float cutoff, "
    "Tensor? atom_types=None, Tensor? shifts=None"};

inline constexpr EnergyOperator kBuffered147Clusters{
    "compute_vdw_14_7_energy_from_clusters",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor radius, Tensor epsilon, float cutoff, "
    "Tensor atom_types, float? switch_distance=None"};

inline constexpr EnergyOperator kLennardJonesTail{
    "compute_lennard_jones_tail_energy",
    "Tensor box, Tensor sigma, Tensor epsilon, float cutoff, Tensor? atom_types=None, float? "
    "switch_distance=None, bool geometric=False"};

inline constexpr EnergyOperator kLennardJones1264Clusters{
    "compute_lennard_jones_12_6_4_energy_from_clusters",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor c12, Tensor c6, Tensor c4, float cutoff, "
    "Tensor atom_types, float? switch_distance=None"};

inline constexpr EnergyOperator kLennardJones1264Tail{
    "compute_lennard_jones_12_6_4_tail_energy",
    "Tensor box, Tensor c12, Tensor c6, Tensor c4, float cutoff, Tensor atom_types, float? "
    "switch_distance=None"};

}  // namespace torchff::TORCHFF_ISA
