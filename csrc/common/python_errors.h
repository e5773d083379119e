// Makes bad input a ValueError in Python, on every version of torch. Part of module.h.
//
// The stable ABI has no exception types. Older versions of torch turn std::invalid_argument into
// ValueError, and newer ones into RuntimeError. All of them let pybind11's exceptions choose their
// own type, and ELF matches a class by its name. Should torch drop pybind11, this is a
// std::runtime_error like any other.
#pragma once

#include <Python.h>

#include <stdexcept>
#include <string>

#if defined(__ELF__)
namespace pybind11 {
struct builtin_exception : std::runtime_error {
  using std::runtime_error::runtime_error;
  virtual void set_error() const = 0;
};
}  // namespace pybind11

namespace torchff {
struct BadInput : pybind11::builtin_exception {
  using builtin_exception::builtin_exception;
  void set_error() const override { PyErr_SetString(PyExc_ValueError, what()); }
};
}  // namespace torchff
#else
namespace torchff {
using BadInput = std::invalid_argument;
}
#endif

namespace torchff {
[[noreturn]] void throw_bad_input(const std::string& message) { throw BadInput(message); }
}  // namespace torchff
