// The kernels of torchff_angle, on the device whose drivers were included before this.
#pragma once

#include "angle/angle_operators.h"
#include "angle/angles.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kAngleSum, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, Bonded<Angle, Weighted>(), "angles", {"weights"});
  });
  implement(library, kHarmonicAngle, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, HarmonicAngle(), "angles", {"theta0", "k"});
  });
  implement(library, kAmoebaAngle, [](auto real, const Call& call, Results& results) {
    using T = decltype(real);
    const auto get = [&](const char* name) { return T(finite_number(call, name)); };
    const AmoebaAngle<T> term{{{get("cubic"), get("quartic"), get("pentic"), get("sextic")}}};
    listed<T>(call, results, term, "angles", {"theta0", "k"});
  });
  implement(library, kCosineAngle, [](auto real, const Call& call, Results& results) {
    listed<decltype(real)>(call, results, CosineAngle(), "angles", {"theta0", "k"});
  });
}

}  // namespace torchff::TORCHFF_ISA
