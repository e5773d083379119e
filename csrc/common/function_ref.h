// A callable that is borrowed for the length of a call. A function that takes one in place of a
// template parameter is compiled once for all its callers.
#pragma once

#include <utility>

#include "common/number.h"

namespace torchff::TORCHFF_ISA {

template <class Signature>
class FunctionRef;

template <class Result, class... Parameters>
class FunctionRef<Result(Parameters...)> {
 public:
  template <class Body>
  FunctionRef(const Body& body) : body_(&body), call_(&call<Body>) {}

  Result operator()(Parameters... values) const {
    return call_(body_, std::forward<Parameters>(values)...);
  }

 private:
  const void* body_;
  Result (*call_)(const void*, Parameters...);

  template <class Body>
  static Result call(const void* body, Parameters... values) {
    return static_cast<Result>(
        (*static_cast<const Body*>(body))(std::forward<Parameters>(values)...));
  }
};

}  // namespace torchff::TORCHFF_ISA
