// The operator of a user's term. Include it after the drivers of one device.
//
// A `Description` has the operator's `kOperator`, and `sum<T>(call, results)`, which calls a
// driver.
#pragma once

#include "common/operator.h"

namespace torchff::TORCHFF_ISA::kit {

// Not inline, so that each precision can be compiled in a file of its own.
template <class Description, class T>
void sum_in(const Call& call, Results& results) {
  Description::template sum<T>(call, results);
}

template <class Description>
void register_on(const char* device) {
  static Library kernels(Library::Kind::IMPL, "torchff", device, __FILE__, __LINE__);
  implement(kernels, Description::kOperator, [](auto real, const Call& call, Results& results) {
    sum_in<Description, decltype(real)>(call, results);
  });
}

// The dispatcher takes kernels and schemas in either order.
template <class Description>
void register_schemas() {
  static Library schemas(Library::Kind::FRAGMENT, "torchff", nullptr, __FILE__, __LINE__);
  define(schemas, Description::kOperator);
}

}  // namespace torchff::TORCHFF_ISA::kit
