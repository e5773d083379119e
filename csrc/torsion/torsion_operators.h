// The schemas of torchff_torsion.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kTorsionSum{
    "compute_torsion_sum",
    "Tensor coords, Tensor torsions, Tensor weights, Tensor? box=None",
    {"compute_torsion", "Tensor coords, Tensor torsions, Tensor? box=None"}};

inline constexpr EnergyOperator kPeriodicTorsion{
    "compute_periodic_torsion_energy",
    "Tensor coords, Tensor torsions, Tensor fc, Tensor per, Tensor phase, Tensor? box=None",
    {"compute_periodic_torsion_forces",
     "Tensor coords, Tensor torsions, Tensor fc, Tensor per, Tensor phase, Tensor(a!) forces, "
     "Tensor? box=None",
     "()"}};

inline constexpr EnergyOperator kHarmonicTorsion{
    "compute_harmonic_torsion_energy",
    "Tensor coords, Tensor torsions, Tensor psi0, Tensor k, Tensor? box=None, bool wrap=True"};

inline constexpr EnergyOperator kRBTorsion{
    "compute_rb_torsion_energy",
    "Tensor coords, Tensor torsions, Tensor c0, Tensor c1, Tensor c2, Tensor c3, Tensor c4, "
    "Tensor c5, Tensor? box=None"};

inline constexpr EnergyOperator kCmap{
    "compute_cmap_energy",
    "Tensor coords, Tensor torsion_pairs, Tensor maps, Tensor energies, Tensor? box=None"};

}  // namespace torchff::TORCHFF_ISA
