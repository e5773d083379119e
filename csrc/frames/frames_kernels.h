// The kernels of torchff_frames, on the device whose driver was included before this.
#pragma once

#include "frames/frames_operators.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kRotatedMomentSum, [](auto real, const Call& call, Results& results) {
    with_number<decltype(real)>(results,
                                [&](auto number) { run_frames<decltype(number)>(call, results); });
  });
}

}  // namespace torchff::TORCHFF_ISA
