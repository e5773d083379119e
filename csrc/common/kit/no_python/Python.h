// All that python_errors.h needs of Python, whose headers many systems lack.
#pragma once

extern "C" {
struct PyObject;
extern PyObject* PyExc_ValueError;
void PyErr_SetString(PyObject* type, const char* message);
}
