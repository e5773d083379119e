// The schemas of torchff_amoeba.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kInducedPairs{
    "compute_induced_pair_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor induced, Tensor? moments, Tensor volumes, "
    "Tensor thole, float coulomb_constant, float cutoff, float ewald_alpha=0.0, Tensor? "
    "scales=None, Tensor? shifts=None, bool mutual=True"};

}  // namespace torchff::TORCHFF_ISA
