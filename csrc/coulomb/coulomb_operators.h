// The schemas of torchff_coulomb.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kCoulomb{
    "compute_coulomb_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor charges, float coulomb_constant, float "
    "cutoff, bool do_shift, Tensor? shifts=None"};

inline constexpr EnergyOperator kEwaldExclusion{
    "compute_ewald_exclusion_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor charges, float coulomb_constant, float "
    "ewald_alpha"};

}  // namespace torchff::TORCHFF_ISA
