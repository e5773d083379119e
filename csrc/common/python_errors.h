// Makes bad input a ValueError in Python, on every version of torch. Part of module.h.
//
// The stable ABI has no exception types. Older versions of torch turn std::invalid_argument into
// ValueError, and newer ones into RuntimeError. All of them let pybind11's exceptions choose their
// own type, and a handler matches a class by its name. Should torch drop pybind11, this is a
// std::runtime_error like any other.
#pragma once

#include <Python.h>

#include <stdexcept>
#include <string>

// Weak, as in module.h. Only torch's Python bindings call set_error.
#if !defined(_WIN32)
#pragma weak PyErr_SetString
#pragma weak PyExc_ValueError
#endif

namespace pybind11 {
class
#if defined(__APPLE__)
    __attribute__((visibility("default")))
#endif
    builtin_exception : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  virtual void set_error() const = 0;
};
}  // namespace pybind11

namespace torchff {

struct BadInput : pybind11::builtin_exception {
  using builtin_exception::builtin_exception;
  void set_error() const override { PyErr_SetString(PyExc_ValueError, what()); }
};

[[noreturn]] void throw_bad_input(const std::string& message) { throw BadInput(message); }

}  // namespace torchff
