// The schemas of torchff_cmm.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kLengthSum{
    "compute_length_sum",
    "Tensor coords, Tensor pairs, Tensor weights, Tensor? box=None",
    {"compute_lengths", "Tensor coords, Tensor pairs, Tensor? box=None"}};

inline constexpr EnergyOperator kFieldMorseBond{
    "compute_cmm_bond_energy",
    "Tensor coords, Tensor pairs, Tensor req_0, Tensor kb_0, Tensor D, Tensor dipole_deriv_1, "
    "Tensor dipole_deriv_2, Tensor field_x, Tensor field_y, Tensor field_z, Tensor? box=None"};

inline constexpr EnergyOperator kCoupledAngle{
    "compute_cmm_angle_energy",
    "Tensor coords, Tensor angles, Tensor theta_0, Tensor k_theta, Tensor r_eq_1, Tensor r_eq_2, "
    "Tensor k_bb, Tensor k_ba_1, Tensor k_ba_2, float ene_coupling_min, Tensor? box=None"};

inline constexpr EnergyOperator kOverlap{
    "compute_cmm_overlap_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor moments, Tensor? partners, Tensor b, float "
    "cutoff, float switch_width, Tensor? shifts=None"};

inline constexpr EnergyOperator kPenetration{
    "compute_cmm_penetration_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor shells, Tensor probes, Tensor cores, Tensor "
    "b, float cutoff, float switch_width, Tensor? shifts=None"};

inline constexpr EnergyOperator kInducedMoments{
    "compute_cmm_induced_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor induced, Tensor b, float cutoff, float "
    "damping_cutoff, float ewald_alpha, Tensor? shifts=None"};

inline constexpr EnergyOperator kTransferSum{
    "compute_cmm_transfer_sum",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor weights, Tensor donors, Tensor acceptors, "
    "Tensor b, Tensor eps, float cutoff, float switch_width, Tensor? shifts=None"};

inline constexpr EnergyOperator kSwitchedDispersion{
    "compute_cmm_dispersion_energy",
    "Tensor coords, Tensor pairs, Tensor? box, Tensor c6, Tensor b, float cutoff, float "
    "switch_width, Tensor? shifts=None"};

}  // namespace torchff::TORCHFF_ISA
