// The schemas of torchff_bond.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kHarmonicBond{
    "compute_harmonic_bond_energy",
    "Tensor coords, Tensor pairs, Tensor b0, Tensor k, Tensor? box=None",
    {"compute_harmonic_bond_forces",
     "Tensor coords, Tensor pairs, Tensor b0, Tensor k, Tensor(a!) forces, Tensor? box=None",
     "()"}};

inline constexpr EnergyOperator kAmoebaBond{
    "compute_amoeba_bond_energy",
    "Tensor coords, Tensor pairs, Tensor b0, Tensor k, float cubic=-2.55, float quartic=3.793125, "
    "Tensor? box=None"};

inline constexpr EnergyOperator kMorseBond{
    "compute_morse_bond_energy",
    "Tensor coords, Tensor pairs, Tensor b0, Tensor k, Tensor d, Tensor? box=None",
    {"compute_morse_bond_forces",
     "Tensor coords, Tensor pairs, Tensor b0, Tensor k, Tensor d, Tensor(a!) forces, Tensor? "
     "box=None",
     "()"}};

}  // namespace torchff::TORCHFF_ISA
