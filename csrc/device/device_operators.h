// The schemas of torchff_device.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA {

// Waits for the tensor's device, and raises the error that a kernel there has found, if any.
inline constexpr Operator kCheckDevice{"check_device", "Tensor like", "()"};

// The address of the one mailbox that all the modules share. See common/cuda/faults.h.
inline constexpr Operator kMailbox{"_device_mailbox", "Tensor like", "int"};

}  // namespace torchff::TORCHFF_ISA
