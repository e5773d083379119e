// The schemas of torchff_pme.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

inline constexpr EnergyOperator kPme{
    "compute_pme_energy",
    "Tensor coords, Tensor box, Tensor charges, int[] mesh, float "
    "alpha, int order=5, float coulomb_constant=1.0, float? max_spacing=None"};

inline constexpr EnergyOperator kMultipolePme{
    "compute_multipole_pme_energy",
    "Tensor coords, Tensor box, Tensor moments, int[] mesh, float alpha, int order=5, float "
    "coulomb_constant=1.0, float? max_spacing=None, bool amoeba_mesh=True"};

inline constexpr EnergyOperator kDispersionPme{
    "compute_dispersion_pme_energy",
    "Tensor coords, Tensor box, Tensor c6_roots, int[] mesh, float alpha, int order=5, float? "
    "max_spacing=None"};

}  // namespace torchff::TORCHFF_ISA
