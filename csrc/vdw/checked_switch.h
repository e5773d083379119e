// The switch that a call asks for.
#pragma once

#include "common/checks.h"
#include "vdw/lennard_jones.h"

namespace torchff::TORCHFF_ISA {

template <class T>
Switch<T> checked_switch(const Call& call) {
  if (!call.has("switch_distance")) return {};
  const double start = call.number("switch_distance"),
               cutoff = positive_finite_number(call, "cutoff");
  if (!(start > 0 && start < cutoff)) {
    refuse("switch_distance must be between 0 and the cutoff, ", cutoff, ", got ", start);
  }
  return {T(start), T(1 / (cutoff - start))};
}

}  // namespace torchff::TORCHFF_ISA
