// The schemas of torchff_screened.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kScreenedCharges{
    "compute_screened_charge_energy",
    "Tensor coords, Tensor clusters, Tensor? box, Tensor charges, float coulomb_constant, float "
    "cutoff, float ewald_alpha=0.0, Tensor? variances=None"};

inline constexpr EnergyOperator kGaussianMultipoles{
    "compute_gaussian_multipole_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor moments, Tensor variances, float "
    "coulomb_constant, float cutoff, float ewald_alpha=0.0, Tensor? shifts=None"};

}  // namespace torchff::TORCHFF_ISA
