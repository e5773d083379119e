// The schemas of torchff_angle.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kAngleSum{
    "compute_angle_sum",
    "Tensor coords, Tensor angles, Tensor weights, Tensor? box=None",
    {"compute_angles", "Tensor coords, Tensor angles, Tensor? box=None"}};

inline constexpr EnergyOperator kHarmonicAngle{
    "compute_harmonic_angle_energy",
    "Tensor coords, Tensor angles, Tensor theta0, Tensor k, Tensor? box=None",
    {"compute_harmonic_angle_forces",
     "Tensor coords, Tensor angles, Tensor theta0, Tensor k, Tensor(a!) forces, Tensor? box=None",
     "()"}};

inline constexpr EnergyOperator kAmoebaAngle{
    "compute_amoeba_angle_energy",
    "Tensor coords, Tensor angles, Tensor theta0, Tensor k, float cubic=-0.8021409131831525, float "
    "quartic=0.18383715560065766, float pentic=-0.13166366417009362, float "
    "sextic=0.23708998569690343, Tensor? box=None"};

inline constexpr EnergyOperator kCosineAngle{
    "compute_cosine_angle_energy",
    "Tensor coords, Tensor angles, Tensor theta0, Tensor k, Tensor? box=None",
    {"compute_cosine_angle_forces",
     "Tensor coords, Tensor angles, Tensor theta0, Tensor k, Tensor(a!) forces, Tensor? box=None",
     "()"}};

}  // namespace torchff::TORCHFF_ISA
