#include "common/cpu/paired.h"
// The drivers come first.
#include "amoeba/amoeba_kernels.h"
#include "amoeba/cpu/dipole_tensors.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  register_induced_pairs(library);
  register_dipole_tensors(library);
}

}  // namespace torchff::TORCHFF_ISA
