// LibTorch's stable ABI. Include torch's headers only through this one.
#pragma once

#include <torch/csrc/inductor/aoti_torch/c/macros.h>

// With weak references a module also loads beside a torch that is too old, and can then say so.
#if defined(__ELF__)
#undef AOTI_TORCH_EXPORT
#define AOTI_TORCH_EXPORT __attribute__((visibility("default"), weak))
#endif

#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>
