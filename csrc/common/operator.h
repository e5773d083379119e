// Schemas and kernels for an operator, from one description of its arguments.
#pragma once

#include "common/results.h"

namespace torchff {

using Library = torch::stable::detail::StableLibrary;

struct Operator {
  const char* name = nullptr;
  const char* arguments = nullptr;
  const char* returns = "Tensor";
};

// Gives `name(args) -> energy`, and `name_and_gradients(wanted, args)`, which returns the energy in
// float64 and then the gradient for each argument whose bit is set. `name_tangents(wanted, varied,
// tangents, args)` returns the derivatives of those along a direction. For dynamics,
// `_name_add_gradient(total, args)` adds the gradient for the coordinates in place. `companion`, if
// any, is another operator that the same kernel serves: one that adds forces in place, or that
// measures each row. All of them take `offsets` after the arguments that are given here,
// unless those name it: a released operator gains options only after it.
struct EnergyOperator {
  const char* name;
  const char* arguments;
  Operator companion{};
};

void define(Library& library, const Operator& op);
void define(Library& library, const EnergyOperator& op);

// Whether the first argument is float32. It must be that or float64.
bool is_single_precision(const Call& call);

// Calls `body(T())`, with T the scalar type of the first argument.
template <class Body>
auto with_precision(const Call& call, const Body& body) {
  if (is_single_precision(call)) return body(float());
  return body(double());
}

// The stable ABI takes bare function pointers. So what a kernel needs is kept in statics, and each
// registration needs a type of its own.
using BoxedKernel = void (*)(StableIValue* stack, uint64_t, uint64_t);

void register_boxed(Library& library, const std::string& name, BoxedKernel kernel);

// Puts an operator's tensors on the stack.
void leave_results(const Tensor* results, size_t count, StableIValue* stack);

// The operators that one energy kernel serves.
class EnergyForms {
 public:
  enum Form { kEnergy, kTwin, kTangents, kAdder, kCompanion, kCount };
  using Kernel = std::vector<Tensor> (*)(const Call& call, ResultTensors&& results);

  EnergyForms(const EnergyOperator& op, Kernel kernel);
  ~EnergyForms();

  // Each of `boxed` must call `run` with its own form.
  void implement(Library& library, const BoxedKernel (&boxed)[kCount]) const;
  void run(Form form, StableIValue* stack) const;

 private:
  const EnergyOperator op_;
  const Kernel kernel_;
  const std::string text_, companion_text_;
  const std::vector<Argument> arguments_, companion_arguments_;

  void add_forces(const Call& call) const;
  Tensor measure_rows(const Call& call) const;
};

}  // namespace torchff

namespace torchff::TORCHFF_ISA {

// Registers `body(call, stack)`, which leaves its results on the stack.
template <class Body>
void implement_boxed(Library& library, const Operator& op, const Body& body) {
  static const std::vector<Argument> kArguments = parse_arguments(op.arguments);
  static const Body kBody = body;
  register_boxed(library, op.name, [](StableIValue* stack, uint64_t, uint64_t) {
    kBody(Call(kArguments, stack), stack);
  });
}

// `kernel(call)` returns the operator's tensors.
template <class Kernel>
void implement(Library& library, const Operator& op, Kernel kernel) {
  implement_boxed(library, op, [=](const Call& call, StableIValue* stack) {
    const auto results = kernel(call);
    leave_results(std::data(results), std::size(results), stack);
  });
}

// `kernel(T(), call, results)` fills in the results.
template <class Kernel>
void implement(Library& library, const EnergyOperator& op, Kernel kernel) {
  static const Kernel kKernel = kernel;
  static const EnergyForms kForms(op, [](const Call& call, ResultTensors&& tensors) {
    Results results(std::move(tensors));
    with_precision(call, [&](auto real) { kKernel(real, call, results); });
    return results.tensors();
  });
  kForms.implement(
      library,
      {[](StableIValue* stack, uint64_t, uint64_t) { kForms.run(kForms.kEnergy, stack); },
       [](StableIValue* stack, uint64_t, uint64_t) { kForms.run(kForms.kTwin, stack); },
       [](StableIValue* stack, uint64_t, uint64_t) { kForms.run(kForms.kTangents, stack); },
       [](StableIValue* stack, uint64_t, uint64_t) { kForms.run(kForms.kAdder, stack); },
       [](StableIValue* stack, uint64_t, uint64_t) { kForms.run(kForms.kCompanion, stack); }});
}

}  // namespace torchff::TORCHFF_ISA
