#include "common/cuda/paired.h"
// The drivers come first.
#include "amoeba/amoeba_kernels.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) { register_induced_pairs(library); }

}  // namespace torchff::TORCHFF_ISA
