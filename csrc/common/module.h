// Makes a directory a Python module, and registers the kernels of CUDA and of one instruction set.
// Each *_interface.cpp includes this once, and ends with TORCHFF_MODULE(directory).
#pragma once

#include <Python.h>

#include <cstdlib>

#include "common/operator.h"

namespace torchff {

using baseline::Library;

// Each compilation of a directory's *_cpu.cpp or *_cuda.cu defines one of these.
namespace baseline {
void register_kernels(Library& library);
}
namespace avx2 {
void register_kernels(Library& library);
}
namespace avx512 {
void register_kernels(Library& library);
}
namespace cuda {
void register_kernels(Library& library);
}

struct SimdLevel {
  std::string name;
  void (*register_kernels)(Library&);
};

// Those that this processor can run, in rising order.
inline std::vector<SimdLevel> simd_levels() {
#if defined(__x86_64__)
  std::vector<SimdLevel> levels{{"sse2", baseline::register_kernels}};
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return levels;
  levels.push_back({"avx2", avx2::register_kernels});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    levels.push_back({"avx512", avx512::register_kernels});
  }
  return levels;
#elif defined(__aarch64__)
  return {{"neon", baseline::register_kernels}};
#else
  return {{"generic", baseline::register_kernels}};
#endif
}

inline int load_module(PyObject* module) {
  const std::vector<SimdLevel> levels = simd_levels();
  const char* forced = std::getenv("TORCHFF_SIMD");
  const SimdLevel* chosen = nullptr;
  std::string names;
  for (const SimdLevel& level : levels) {
    if (!forced || !*forced || level.name == forced) chosen = &level;
    names += (names.empty() ? "" : ", ") + level.name;
  }
  if (!chosen) {
    PyErr_Format(PyExc_ImportError, "TORCHFF_SIMD must be one of %s on this processor, got '%s'",
                 names.c_str(), forced);
    return -1;
  }

  // Once for the process, however often the module is imported.
  static const std::string kLevel = [&] {
    static Library kernels(Library::Kind::IMPL, "torchff", "CPU", __FILE__, __LINE__);
    chosen->register_kernels(kernels);
#if defined(TORCHFF_WITH_CUDA)
    static Library cuda_kernels(Library::Kind::IMPL, "torchff", "CUDA", __FILE__, __LINE__);
    cuda::register_kernels(cuda_kernels);
#endif
    return chosen->name;
  }();
  if (PyModule_AddStringConstant(module, "simd_level", kLevel.c_str()) < 0) return -1;
  if (PyModule_AddStringConstant(module, "simd_levels", names.c_str()) < 0) return -1;

  // The autograd rules are in Python, and importing this module alone must bring them in.
  PyObject* rules = PyImport_ImportModule("torchff.ops");
  Py_XDECREF(rules);
  return rules ? 0 : -1;
}

}  // namespace torchff

#define TORCHFF_MODULE(directory)                                                    \
  PyMODINIT_FUNC PyInit_torchff_##directory() {                                      \
    static PyModuleDef_Slot slots[] = {                                              \
        {Py_mod_exec, reinterpret_cast<void*>(torchff::load_module)}, {0, nullptr}}; \
    static PyModuleDef definition = {                                                \
        PyModuleDef_HEAD_INIT, "torchff_" #directory, nullptr, 0, nullptr, slots};   \
    return PyModuleDef_Init(&definition);                                            \
  }
