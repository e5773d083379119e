// The kernels of torchff_md, on the device whose drivers were included before this.
#pragma once

#include "md/md_operators.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  implement(library, kDrawNormals, [](const Call& call) {
    draw_normals(call);
    return std::vector<Tensor>();
  });
  implement(library, kAdvance, [](const Call& call) {
    with_precision(call, [&](auto real) { advance_atoms<decltype(real)>(call); });
    return std::vector<Tensor>();
  });
}

}  // namespace torchff::TORCHFF_ISA
