// Makes a directory a Python module, and registers the kernels of CUDA and of one instruction set.
// Each *_interface.cpp includes this once, and defines its schemas in TORCHFF_MODULE(directory).
#pragma once

#include <Python.h>

#include <cstdlib>

#include "common/operator.h"
#include "common/python_errors.h"

// Every reference to Python is weak, so that a C++ program with no Python can load a module too.
#if !defined(_WIN32)
#pragma weak Py_DecRef
#pragma weak PyExc_ImportError
#pragma weak PyImport_ImportModule
#pragma weak PyModule_AddStringConstant
#pragma weak PyModuleDef_Init
#endif

namespace torchff {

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

// A bit for each level that the module holds, from the lowest.
#ifndef TORCHFF_BUILT_LEVELS
#define TORCHFF_BUILT_LEVELS 7
#endif

// Those that this processor can run, in rising order.
inline std::vector<SimdLevel> simd_levels() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  std::vector<SimdLevel> levels;
  if constexpr (TORCHFF_BUILT_LEVELS & 1) levels.push_back({"sse2", baseline::register_kernels});
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return levels;
  if constexpr ((TORCHFF_BUILT_LEVELS & 2) != 0) levels.push_back({"avx2", avx2::register_kernels});
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl")) {
    return levels;
  }
  if constexpr ((TORCHFF_BUILT_LEVELS & 4) != 0)
    levels.push_back({"avx512", avx512::register_kernels});
  return levels;
#elif defined(__aarch64__)
  return {{"neon", baseline::register_kernels}};
#else
  return {{"generic", baseline::register_kernels}};
#endif
}

inline bool torch_is_new_enough() {
  uint64_t (*const volatile version)() = aoti_torch_abi_version;  // null if torch predates it
  return version && version() >= TORCH_TARGET_VERSION;
}

// Made when the library loads, so that torch.ops.load_library also gives working operators.
struct Registration {
  std::string level, levels, problem;

  explicit Registration(void (*define_schemas)(Library&)) {
    const char* forced = std::getenv("TORCHFF_SIMD");
    void (*register_kernels)(Library&) = nullptr;
    for (const SimdLevel& each : simd_levels()) {
      levels += (levels.empty() ? "" : ", ") + each.name;
      if (forced && *forced && each.name != forced) continue;
      level = each.name, register_kernels = each.register_kernels;
    }
    if (levels.empty()) {
      problem = "this build of torchff has only instructions that the processor lacks";
    } else if (!register_kernels) {
      problem =
          "TORCHFF_SIMD must be one of " + levels + " on this processor, got '" + forced + "'";
    }
    if (!torch_is_new_enough()) problem = "torchff needs torch 2.10 or later, got an older one";
    if (!problem.empty()) return;

    static Library schemas(Library::Kind::FRAGMENT, "torchff", nullptr, __FILE__, __LINE__);
    define_schemas(schemas);
    static Library kernels(Library::Kind::IMPL, "torchff", "CPU", __FILE__, __LINE__);
    register_kernels(kernels);
#if defined(TORCHFF_WITH_CUDA)
    static Library cuda_kernels(Library::Kind::IMPL, "torchff", "CUDA", __FILE__, __LINE__);
    cuda::register_kernels(cuda_kernels);
#endif
  }
};

namespace baseline {
static void define_schemas(Library& library);
}
static const Registration kRegistration(baseline::define_schemas);

static int load_module(PyObject* module) {
  const auto& [level, levels, problem] = kRegistration;
  if (!problem.empty()) return PyErr_SetString(PyExc_ImportError, problem.c_str()), -1;
  if (PyModule_AddStringConstant(module, "simd_level", level.c_str()) < 0) return -1;
  if (PyModule_AddStringConstant(module, "simd_levels", levels.c_str()) < 0) return -1;

  // The autograd rules are in Python, and importing this module alone must bring them in.
  PyObject* rules = PyImport_ImportModule("torchff.ops");
  Py_DecRef(rules);
  return rules ? 0 : -1;
}

}  // namespace torchff

// A body follows, which defines the schemas in `library`.
#define TORCHFF_MODULE(directory)                                                    \
  PyMODINIT_FUNC PyInit_torchff_##directory() {                                      \
    static PyModuleDef_Slot slots[] = {                                              \
        {Py_mod_exec, reinterpret_cast<void*>(torchff::load_module)}, {0, nullptr}}; \
    static PyModuleDef definition = {                                                \
        PyModuleDef_HEAD_INIT, "torchff_" #directory, nullptr, 0, nullptr, slots};   \
    return PyModuleDef_Init(&definition);                                            \
  }                                                                                  \
  void torchff::baseline::define_schemas(Library& library)
