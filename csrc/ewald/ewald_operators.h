// The schemas of torchff_ewald.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kEwald{
    "compute_ewald_energy",
    "Tensor coords, Tensor box, Tensor charges, int[] waves, float alpha, "
    "float coulomb_constant=1.0"};

inline constexpr EnergyOperator kMultipoleEwald{
    "compute_multipole_ewald_energy",
    "Tensor coords, Tensor box, Tensor moments, int[] waves, float alpha, "
    "float coulomb_constant=1.0"};

}  // namespace torchff::TORCHFF_ISA
