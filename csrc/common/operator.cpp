#include "common/operator.h"

#include "common/direct.h"

namespace torchff {

using torch::stable::detail::from;
using torch::stable::detail::to;

void define(Library& library, const Operator& op) {
  library.def((std::string(op.name) + "(" + op.arguments + ") -> " + op.returns).c_str());
}

static std::string twin_name(const EnergyOperator& op) {
  return std::string(op.name) + "_and_gradients";
}

static std::string tangents_name(const EnergyOperator& op) {
  return std::string(op.name) + "_tangents";
}

static std::string adder_name(const EnergyOperator& op) {
  return "_" + std::string(op.name) + "_add_gradient";
}

static bool takes_coords(const EnergyOperator& op) {
  return parse_arguments(op.arguments)[0].name == "coords";
}

static std::string with_offsets(const char* arguments) {
  const std::string text = arguments, offsets = "Tensor? offsets=None";
  return text.find(offsets) == text.npos ? text + ", " + offsets : text;
}

void define(Library& library, const EnergyOperator& op) {
  const auto add = [&](const std::string& name, const char* before, const char* arguments,
                       const char* returns) {
    define(library, Operator{name.c_str(), (before + with_offsets(arguments)).c_str(), returns});
  };
  add(op.name, "", op.arguments, "Tensor");
  add(twin_name(op), "int wanted, ", op.arguments, "Tensor[]");
  add(tangents_name(op), "int wanted, int varied, Tensor[] tangents, ", op.arguments, "Tensor[]");
  if (takes_coords(op)) add(adder_name(op), "Tensor(a!) total, ", op.arguments, "()");
  if (op.companion.name) add(op.companion.name, "", op.companion.arguments, op.companion.returns);
  announce_direct(op.name);
}

bool is_single_precision(const Call& call) {
  const ScalarType type = call.first().scalar_type();
  if (type != ScalarType::Float && type != ScalarType::Double)
    refuse(call.name(0), " must be float32 or float64, got ", dtype_name(type));
  return type == ScalarType::Float;
}

void register_boxed(Library& library, const std::string& name, BoxedKernel kernel) {
  library.impl(name.c_str(), kernel);
}

void leave_results(const Tensor* results, size_t count, StableIValue* stack) {
  for (size_t i = 0; i < count; ++i) stack[i] = from(results[i]);
}

EnergyForms::EnergyForms(const EnergyOperator& op, Kernel kernel)
    : op_(op),
      kernel_(kernel),
      text_(with_offsets(op.arguments)),
      companion_text_(op.companion.name ? with_offsets(op.companion.arguments) : ""),
      arguments_(parse_arguments(text_)),
      companion_arguments_(parse_arguments(companion_text_)) {}

EnergyForms::~EnergyForms() = default;

static void add_gradient(EnergyForms::Kernel kernel, const Call& call, const Tensor& total) {
  ResultTensors results(call, 1);
  results.add_to(total);
  kernel(call, std::move(results));
}

void EnergyForms::implement(Library& library, const BoxedKernel (&boxed)[kCount]) const {
  register_boxed(library, op_.name, boxed[kEnergy]);
  register_boxed(library, twin_name(op_), boxed[kTwin]);
  register_boxed(library, tangents_name(op_), boxed[kTangents]);
  if (takes_coords(op_)) register_boxed(library, adder_name(op_), boxed[kAdder]);
  if (op_.companion.name) register_boxed(library, op_.companion.name, boxed[kCompanion]);
  const auto twin = [this](const Call& call, int64_t wanted, const std::vector<Tensor>& spare) {
    return kernel_(call, {call, wanted, spare});
  };
  DirectKernel direct{arguments_, true, twin};
  if (takes_coords(op_))
    direct.add = [this](const Call& call, const Tensor& total) {
      add_gradient(kernel_, call, total);
    };
  offer_direct(op_.name, std::move(direct));
}

void EnergyForms::run(Form form, StableIValue* stack) const {
  if (form == kEnergy) {
    const Call call(arguments_, stack);
    stack[0] = from(torch::stable::to(kernel_(call, {call, 0})[0], call.first().scalar_type()));
  } else if (form == kTwin) {
    const Call call(arguments_, stack + 1);
    stack[0] = from(kernel_(call, {call, to<int64_t>(stack[0])}));
  } else if (form == kTangents) {
    const Call call(arguments_, stack + 3);
    const auto tangents = to<std::vector<Tensor>>(stack[2]);
    ResultTensors results(call, to<int64_t>(stack[0]));
    results.set_direction(to<int64_t>(stack[1]), tangents);
    stack[0] = from(kernel_(call, std::move(results)));
  } else if (form == kAdder) {
    const Call call(arguments_, stack + 1);
    add_gradient(kernel_, call, to<Tensor>(stack[0]));
  } else {
    const Call call(companion_arguments_, stack);
    if (call.has("forces")) return add_forces(call);
    stack[0] = from(measure_rows(call));
  }
}

void EnergyForms::add_forces(const Call& call) const {
  with_precision(call, [&](auto real) {
    using T = decltype(real);
    const auto system = baseline::checked_system<T>(call);
    if (frame_count(call)) checked<T>(call, "forces", {system.frames, system.frame_atoms, 3});
    if (!frame_count(call)) checked<T>(call, "forces", {system.atoms, 3});
  });
  Tensor forces = call.tensor("forces");
  check_writable(call, "forces");
  torch::stable::copy_(forces, torch::stable::subtract(forces, kernel_(call, {call, 1})[1]));
}

// The value of each row is the gradient of a weighted sum for its weight, whatever the weights are.
Tensor EnergyForms::measure_rows(const Call& call) const {
  const Tensor& rows = call.tensor(call.name(1));
  std::vector<int64_t> shape{rows.dim() ? rows.size(0) : 0};
  if (const Copies frames = frame_count(call)) shape.insert(shape.begin(), *frames);
  const Tensor weights = torch::stable::new_zeros(call.first(), shape);
  const StableIValue stack[] = {from(call.first()), from(rows), from(weights),
                                from(call.optional_tensor("box")),
                                from(call.optional_tensor("offsets"))};
  const Call sum(arguments_, stack);
  return kernel_(sum, {sum, 0b100})[1];
}

}  // namespace torchff
