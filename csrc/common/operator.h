// Schemas and kernels for an operator, from one description of its arguments.
#pragma once

#include "common/results.h"

namespace torchff::TORCHFF_ISA {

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
// measures each row. All of them take `offsets` after the arguments that are given here.
struct EnergyOperator {
  const char* name;
  const char* arguments;
  Operator companion{};
};

inline void define(Library& library, const Operator& op) {
  library.def((std::string(op.name) + "(" + op.arguments + ") -> " + op.returns).c_str());
}

inline std::string twin_name(const EnergyOperator& op) {
  return std::string(op.name) + "_and_gradients";
}

inline std::string tangents_name(const EnergyOperator& op) {
  return std::string(op.name) + "_tangents";
}

inline std::string adder_name(const EnergyOperator& op) {
  return "_" + std::string(op.name) + "_add_gradient";
}

inline bool takes_coords(const EnergyOperator& op) {
  return parse_arguments(op.arguments)[0].name == "coords";
}

inline std::string with_offsets(const char* arguments) {
  return std::string(arguments) + ", Tensor? offsets=None";
}

inline void define(Library& library, const EnergyOperator& op) {
  const auto add = [&](const std::string& name, const char* before, const char* arguments,
                       const char* returns) {
    define(library, Operator{name.c_str(), (before + with_offsets(arguments)).c_str(), returns});
  };
  add(op.name, "", op.arguments, "Tensor");
  add(twin_name(op), "int wanted, ", op.arguments, "Tensor[]");
  add(tangents_name(op), "int wanted, int varied, Tensor[] tangents, ", op.arguments, "Tensor[]");
  if (takes_coords(op)) add(adder_name(op), "Tensor(a!) total, ", op.arguments, "()");
  if (op.companion.name) add(op.companion.name, "", op.companion.arguments, op.companion.returns);
}

// Calls `body(T())`, with T the scalar type of the first argument.
template <class Body>
auto with_precision(const Call& call, const Body& body) {
  const ScalarType type = call.first().scalar_type();
  if (type == ScalarType::Float) return body(float());
  if (type == ScalarType::Double) return body(double());
  refuse(call.name(0), " must be float32 or float64, got ", dtype_name(type));
}

// Registers `body(call, stack)`, which leaves its results on the stack. The stable ABI takes bare
// function pointers, so the body is kept in statics: each registration needs a type of its own.
template <class Body>
void implement_boxed(Library& library, const std::string& name, const std::string& arguments,
                     int skipped, const Body& body) {
  static const std::string kText = arguments;
  static const std::vector<Argument> kArguments = parse_arguments(kText);
  static const int kSkipped = skipped;
  static const Body kBody = body;
  library.impl(name.c_str(), [](StableIValue* stack, uint64_t, uint64_t) {
    kBody(Call(kArguments, stack + kSkipped), stack);
  });
}

// `kernel(call)` returns the operator's tensors.
template <class Kernel>
void implement(Library& library, const Operator& op, Kernel kernel) {
  implement_boxed(library, op.name, op.arguments, 0, [=](const Call& call, StableIValue* stack) {
    for (const Tensor& result : kernel(call)) *stack++ = torch::stable::detail::from(result);
  });
}

template <class Kernel>
std::vector<Tensor> evaluate(const Kernel& kernel, const Call& call, Results results) {
  with_precision(call, [&](auto real) { kernel(real, call, results); });
  return results.tensors();
}

template <class Kernel>
void add_forces(const Kernel& kernel, const Call& call) {
  with_precision(call, [&](auto real) {
    using T = decltype(real);
    const System<T> system = checked_system<T>(call);
    if (frame_count(call)) checked<T>(call, "forces", {system.frames, system.frame_atoms, 3});
    if (!frame_count(call)) checked<T>(call, "forces", {system.atoms, 3});
  });
  Tensor forces = call.tensor("forces");
  check_writable(call, "forces");
  torch::stable::copy_(forces,
                       torch::stable::subtract(forces, evaluate(kernel, call, {call, 1})[1]));
}

// The value of each row is the gradient of a weighted sum for its weight, whatever the weights are.
template <class Kernel>
Tensor measure_rows(const Kernel& kernel, const Call& call, std::string_view weighted) {
  using torch::stable::detail::from;
  const Tensor& rows = call.tensor(call.name(1));
  std::vector<int64_t> shape{rows.dim() ? rows.size(0) : 0};
  if (const Copies frames = frame_count(call)) shape.insert(shape.begin(), *frames);
  const Tensor weights = torch::stable::new_zeros(call.first(), shape);
  const StableIValue stack[] = {from(call.first()), from(rows), from(weights),
                                from(call.optional_tensor("box")),
                                from(call.optional_tensor("offsets"))};
  const std::vector<Argument> arguments = parse_arguments(weighted);
  const Call sum(arguments, stack);
  return evaluate(kernel, sum, {sum, 0b100})[1];
}

// `kernel(T(), call, results)` fills in the results.
template <class Kernel>
void implement(Library& library, const EnergyOperator& op, Kernel kernel) {
  using torch::stable::detail::from;
  const std::string arguments = with_offsets(op.arguments);
  implement_boxed(library, op.name, arguments, 0, [=](const Call& call, StableIValue* stack) {
    stack[0] =
        from(torch::stable::to(evaluate(kernel, call, {call, 0})[0], call.first().scalar_type()));
  });
  implement_boxed(library, twin_name(op), arguments, 1, [=](const Call& call, StableIValue* stack) {
    const int64_t wanted = torch::stable::detail::to<int64_t>(stack[0]);
    stack[0] = from(evaluate(kernel, call, {call, wanted}));
  });
  implement_boxed(library, tangents_name(op), arguments, 3,
                  [=](const Call& call, StableIValue* stack) {
                    using torch::stable::detail::to;
                    const auto tangents = to<std::vector<Tensor>>(stack[2]);
                    Results results(call, to<int64_t>(stack[0]));
                    results.set_direction(to<int64_t>(stack[1]), tangents);
                    stack[0] = from(evaluate(kernel, call, std::move(results)));
                  });
  if (takes_coords(op)) {
    implement_boxed(library, adder_name(op), arguments, 1,
                    [=](const Call& call, StableIValue* stack) {
                      const Tensor total = torch::stable::detail::to<Tensor>(stack[0]);
                      evaluate(kernel, call, Results::adding_to(call, total));
                    });
  }
  if (!op.companion.name) return;
  implement_boxed(library, op.companion.name, with_offsets(op.companion.arguments), 0,
                  [=](const Call& call, StableIValue* stack) {
                    if (call.has("forces")) return add_forces(kernel, call);
                    stack[0] = from(measure_rows(kernel, call, arguments));
                  });
}

}  // namespace torchff::TORCHFF_ISA
