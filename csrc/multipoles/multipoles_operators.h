// The schemas of torchff_multipoles.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kMultipolePairs{
    "compute_multipole_pair_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor moments, float coulomb_constant, float "
    "cutoff, float ewald_alpha=0.0, Tensor? scales=None, Tensor? shifts=None"};

}  // namespace torchff::TORCHFF_ISA
