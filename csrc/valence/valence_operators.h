// The schemas of torchff_valence.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kInPlaneAngle{
    "compute_in_plane_angle_energy",
    "Tensor coords, Tensor angles, Tensor theta0, Tensor k, float cubic=-0.8021409131831525, float "
    "quartic=0.18383715560065766, float pentic=-0.13166366417009362, float "
    "sextic=0.23708998569690343, Tensor? box=None"};

inline constexpr EnergyOperator kOutOfPlaneBend{
    "compute_out_of_plane_bend_energy",
    "Tensor coords, Tensor angles, Tensor k, float cubic=-0.8021409131831525, float "
    "quartic=0.18383715560065766, float pentic=-0.13166366417009362, float "
    "sextic=0.23708998569690343, Tensor? box=None"};

inline constexpr EnergyOperator kStretchBend{
    "compute_stretch_bend_energy",
    "Tensor coords, Tensor angles, Tensor k1, Tensor k2, Tensor b1, Tensor b2, Tensor theta0, "
    "Tensor? box=None"};

inline constexpr EnergyOperator kStretchTorsion{
    "compute_stretch_torsion_energy",
    "Tensor coords, Tensor torsions, Tensor k1, Tensor k2, Tensor k3, Tensor b1, Tensor b2, "
    "Tensor b3, Tensor per, Tensor phase, Tensor? box=None"};

inline constexpr EnergyOperator kAngleTorsion{
    "compute_angle_torsion_energy",
    "Tensor coords, Tensor torsions, Tensor k1, Tensor k2, Tensor theta1, Tensor theta2, "
    "Tensor per, Tensor phase, Tensor? box=None"};

inline constexpr EnergyOperator kPiTorsion{
    "compute_pi_torsion_energy", "Tensor coords, Tensor torsions, Tensor k, Tensor? box=None"};

inline constexpr EnergyOperator kTorsionTorsion{
    "compute_torsion_torsion_energy",
    "Tensor coords, Tensor torsion_pairs, Tensor maps, Tensor energies, Tensor? box=None, "
    "float? limit=None"};

}  // namespace torchff::TORCHFF_ISA
