// Lets one module run another's CPU kernels without a trip through the dispatcher.
//
// Modules share no symbols. So for each such operator, `torchff_direct::<name>()` gives the address
// of its module's `FindKernel`.
#pragma once

#include <functional>

#include "common/operator.h"

namespace torchff {

inline constexpr const char* kDirectLibrary = "torchff_direct";

struct DirectKernel {
  std::vector<Argument> arguments;
  bool is_energy;  // then it gives the twin's results
  // `spare` holds earlier results, which it may overwrite.
  std::function<std::vector<Tensor>(const Call&, int64_t wanted, const std::vector<Tensor>& spare)>
      run;
  // Adds the gradient for the coordinates to `total`. Empty if the operator has no such form.
  std::function<void(const Call&, const Tensor& total)> add = {};
};

// Null if the module has no such kernel.
using FindKernel = const DirectKernel* (*)(const char* name);

// Defines an operator in `kDirectLibrary`.
void define_direct(const Operator& op);

// Beside an operator's schema.
void announce_direct(const char* name);

// Beside its kernel. The CPU's is registered first, and stays.
void offer_direct(const char* name, DirectKernel kernel);

}  // namespace torchff
