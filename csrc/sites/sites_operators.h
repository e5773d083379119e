// The schemas of torchff_sites. They serve torchff.VirtualSites, which alone makes their tables.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

#define TORCHFF_SITES                                                                         \
  "Tensor? box, Tensor? offsets, Tensor table, Tensor links, Tensor groups, Tensor weights, " \
  "Tensor positions, Tensor excess, int depth"

// Gives the coordinates with the sites in place, and the lattice vectors added to each link.
inline constexpr Operator kPlace{"_place_sites", "Tensor coords, " TORCHFF_SITES,
                                 "(Tensor, Tensor)"};

// Takes both of those. Gives the gradient with the sites' rows moved to their parents, and the
// gradient for each link.
inline constexpr Operator kSpread{"_spread_sites",
                                  "Tensor coords, Tensor shifts, Tensor gradient, " TORCHFF_SITES,
                                  "(Tensor, Tensor)"};

// For dynamics, which has checked its box.
inline constexpr Operator kPlaceInPlace{
    "_place_sites_in_place", "Tensor(a!) coords, Tensor(b!) shifts, " TORCHFF_SITES, "()"};
inline constexpr Operator kSpreadInPlace{
    "_spread_sites_in_place", "Tensor coords, Tensor shifts, Tensor(a!) gradient, " TORCHFF_SITES,
    "()"};

#undef TORCHFF_SITES

}  // namespace torchff::TORCHFF_ISA
