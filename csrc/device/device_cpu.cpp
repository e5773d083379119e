#include "device/device_operators.h"

namespace torchff::TORCHFF_ISA {

void register_kernels(Library& library) {
  // The CPU's kernels raise at once.
  implement(library, kCheckDevice, [](const Call&) { return std::vector<Tensor>(); });
}

}  // namespace torchff::TORCHFF_ISA
