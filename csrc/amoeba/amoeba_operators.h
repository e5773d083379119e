// The schemas of torchff_amoeba.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kInducedPairs{
    "compute_induced_pair_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor induced, Tensor? moments, Tensor volumes, "
    "Tensor thole, float coulomb_constant, float cutoff, float ewald_alpha=0.0, Tensor? "
    "scales=None, Tensor? shifts=None, bool mutual=True"};

// For the CPU alone, and without derivatives. `any_distance` is for pairs that may be very close.
inline constexpr Operator kDipoleTensors{
    "_dipole_tensors",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor volumes, Tensor thole, float cutoff, float "
    "ewald_alpha, bool any_distance, Tensor? shifts, Tensor? offsets"};

// The field of each set of dipoles on itself.
inline constexpr Operator kDipoleFields{"_dipole_fields",
                                        "Tensor induced, Tensor pairs, Tensor tensors"};

}  // namespace torchff::TORCHFF_ISA
