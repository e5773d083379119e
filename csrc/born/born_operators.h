// The schemas of torchff_born.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kBornIntegralSum{
    "compute_born_integral_sum",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor weights, Tensor radii, Tensor "
    "scaled_radii, float cutoff, bool engulfed=False, Tensor? d0=None, Tensor? m0=None, Tensor? "
    "atom_types=None, float neck_reach=0.68, float neck_width=0.1"};

inline constexpr EnergyOperator kBornPairs{
    "compute_born_pair_energy",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor charges, Tensor born_radii, float "
    "coulomb_constant, float cutoff, float solute_dielectric=1.0, float solvent_dielectric=78.5, "
    "float kappa=0.0, float shift=0.0"};

}  // namespace torchff::TORCHFF_ISA
