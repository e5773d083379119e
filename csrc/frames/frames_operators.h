// The schemas of torchff_frames.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

// Σ weights·moments, whose gradient for the weights is the moments in the global frame.
inline constexpr EnergyOperator kRotatedMomentSum{
    "compute_rotated_moment_sum",
    "Tensor coords, Tensor frames, Tensor local, Tensor weights, Tensor? box=None"};

}  // namespace torchff::TORCHFF_ISA
