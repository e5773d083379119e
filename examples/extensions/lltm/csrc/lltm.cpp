// An LLTM cell: an LSTM with no forget gate, and an ELU in place of the candidate's tanh.
//
//   a, b, c = split([input, hidden] Wᵀ + bias)
//   i = σ(a), o = σ(b), z = ELU(c)
//   new cell = cell + i z
//   new hidden = o tanh(new cell)
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>
#include <torch/extension.h>

namespace {

using torch::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using TwoTensors = std::tuple<Tensor, Tensor>;

// Autocast would lower the precision of the matrix products alone.
struct NoAutocast {
  c10::impl::ExcludeDispatchKeyGuard guard{c10::autocast_dispatch_keyset};
};

// Sizes are symbolic here and below, so that torch.compile can trace for any batch.
void check_like(const char* name, const Tensor& tensor, const Tensor& like,
                c10::SymIntArrayRef shape) {
  TORCH_CHECK_VALUE(tensor.dtype() == like.dtype(), name, " must be ", like.dtype(), ", got ",
                    tensor.dtype());
  TORCH_CHECK_VALUE(tensor.device() == like.device(), name, " must be on ", like.device(), ", got ",
                    tensor.device());
  TORCH_CHECK_VALUE(tensor.sym_sizes() == shape, name, " must have shape ", shape, ", got ",
                    tensor.sym_sizes());
}

void check_matrix(const char* name, const Tensor& tensor) {
  TORCH_CHECK_VALUE(tensor.dim() == 2, name, " must have two axes, got ", tensor.sym_sizes());
  TORCH_CHECK_VALUE(tensor.dtype() == torch::kFloat || tensor.dtype() == torch::kDouble, name,
                    " must be float or double, got ", tensor.dtype());
  TORCH_CHECK_VALUE(tensor.is_cpu() || tensor.is_meta(), name, " must be on the CPU, got ",
                    tensor.device());
}

struct Step {
  Tensor hidden, cell;
  Tensor joined, gates, squashed;  // for backward: [input, hidden], [i, o, z] and tanh(cell)
};

// Made of ATen's operators, whose exp and tanh are already vectorised.
Step take_step(const Tensor& input, const Tensor& hidden, const Tensor& cell, const Tensor& weight,
               const Tensor& bias) {
  check_matrix("input", input);
  check_matrix("hidden", hidden);
  const c10::SymInt batch = input.sym_size(0), size = hidden.sym_size(1);
  check_like("hidden", hidden, input, {batch, size});
  check_like("cell", cell, input, {batch, size});
  check_like("weight", weight, input, {3 * size, input.sym_size(1) + size});
  check_like("bias", bias, input, {3 * size});

  const NoAutocast no_autocast;
  Step step;
  step.joined = torch::cat({input, hidden}, 1);
  step.gates = torch::addmm(bias, step.joined, weight.t());
  step.gates.narrow_symint(1, 0, 2 * size).sigmoid_();
  Tensor candidate = step.gates.narrow_symint(1, 2 * size, size);
  torch::elu_(candidate);
  step.cell = torch::addcmul(cell, step.gates.narrow_symint(1, 0, size), candidate);
  step.squashed = step.cell.tanh();
  step.hidden = step.squashed * step.gates.narrow_symint(1, size, size);
  return step;
}

// Checks the arguments of `gate_gradients` and makes its results, which is all that tracing needs.
TwoTensors empty_gate_gradients(const Tensor& d_hidden, const Tensor& d_cell, const Tensor& gates,
                                const Tensor& squashed) {
  check_matrix("squashed", squashed);
  check_like("d_hidden", d_hidden, squashed, squashed.sym_sizes());
  check_like("d_cell", d_cell, squashed, squashed.sym_sizes());
  check_like("gates", gates, squashed, {squashed.sym_size(0), 3 * squashed.sym_size(1)});
  return {gates.new_empty_symint(gates.sym_sizes()), gates.new_empty_symint(squashed.sym_sizes())};
}

template <class T>
void row_gradients(int64_t size, const T* d_hidden, const T* d_cell, const T* gates,
                   const T* squashed, T* __restrict d_gates, T* __restrict d_old_cell) {
  for (int64_t n = 0; n < size; ++n) {
    const T i = gates[n], o = gates[size + n], z = gates[2 * size + n], t = squashed[n];
    const T d_new_cell = d_cell[n] + d_hidden[n] * o * (1 - t * t);
    d_old_cell[n] = d_new_cell;
    d_gates[n] = d_new_cell * z * i * (1 - i);
    d_gates[size + n] = d_hidden[n] * t * o * (1 - o);
    d_gates[2 * size + n] = d_new_cell * i * (1 + std::min(z, T(0)));
  }
}

// The gradients for [a, b, c] and the old cell. Each activation's slope follows from its value, so
// one pass of plain arithmetic does what takes autograd a dozen.
TwoTensors gate_gradients(const Tensor& d_hidden, const Tensor& d_cell, const Tensor& gates,
                          const Tensor& squashed) {
  const TwoTensors results = empty_gate_gradients(d_hidden, d_cell, gates, squashed);
  const Tensor dense[] = {d_hidden.contiguous(), d_cell.contiguous(), gates.contiguous(),
                          squashed.contiguous()};
  const int64_t size = squashed.size(1);
  AT_DISPATCH_FLOATING_TYPES(gates.scalar_type(), "gate_gradients", [&] {
    for (int64_t row = 0; row < squashed.size(0); ++row) {
      const auto row_of = [=](const Tensor& matrix) {
        return matrix.data_ptr<scalar_t>() + row * matrix.size(1);
      };
      row_gradients(size, row_of(dense[0]), row_of(dense[1]), row_of(dense[2]), row_of(dense[3]),
                    row_of(std::get<0>(results)), row_of(std::get<1>(results)));
    }
  });
  return results;
}

struct CellFunction : torch::autograd::Function<CellFunction> {
  enum Argument { kInput, kHidden, kCell, kWeight, kBias, kCount };

  static variable_list forward(AutogradContext* context, const Tensor& input, const Tensor& hidden,
                               const Tensor& cell, const Tensor& weight, const Tensor& bias) {
    const Step step = take_step(input, hidden, cell, weight, bias);
    context->save_for_backward({step.joined, step.gates, step.squashed, weight});
    return {step.hidden, step.cell};
  }

  static variable_list backward(AutogradContext* context, const variable_list& d_outputs) {
    // What forward saved has no history, so a graph built here would give wrong results in silence.
    TORCH_CHECK(!at::GradMode::is_enabled(),
                "lltm::cell has no second derivatives, so it refuses create_graph=True");
    const NoAutocast no_autocast;
    const variable_list saved = context->get_saved_variables();
    const Tensor &joined = saved[0], &gates = saved[1], &squashed = saved[2], &weight = saved[3];
    // Through the dispatcher, because the tensors of a trace have no memory to loop over.
    static const auto kGateGradients = c10::Dispatcher::singleton()
                                           .findSchemaOrThrow("lltm::gate_gradients", "")
                                           .typed<decltype(gate_gradients)>();
    const auto [d_gates, d_cell] = kGateGradients.call(d_outputs[0], d_outputs[1], gates, squashed);

    const c10::SymInt size = squashed.sym_size(1), features = joined.sym_size(1) - size;
    const auto wanted = [=](Argument argument) { return context->needs_input_grad(argument); };
    variable_list gradients(kCount);
    if (wanted(kInput)) gradients[kInput] = d_gates.mm(weight.narrow_symint(1, 0, features));
    if (wanted(kHidden)) gradients[kHidden] = d_gates.mm(weight.narrow_symint(1, features, size));
    if (wanted(kCell)) gradients[kCell] = d_cell;
    if (wanted(kWeight)) gradients[kWeight] = d_gates.t().mm(joined);
    if (wanted(kBias)) gradients[kBias] = d_gates.sum(0);
    return gradients;
  }
};

TwoTensors cell_with_autograd(const Tensor& input, const Tensor& hidden, const Tensor& cell,
                              const Tensor& weight, const Tensor& bias) {
  const variable_list state = CellFunction::apply(input, hidden, cell, weight, bias);
  return {state[0], state[1]};
}

// For inference mode, which skips the Autograd key.
TwoTensors cell_alone(const Tensor& input, const Tensor& hidden, const Tensor& cell,
                      const Tensor& weight, const Tensor& bias) {
  const Step step = take_step(input, hidden, cell, weight, bias);
  return {step.hidden, step.cell};
}

}  // namespace

TORCH_LIBRARY(lltm, library) {
  library.def(
      "cell(Tensor input, Tensor hidden, Tensor cell, Tensor weight, Tensor bias)"
      " -> (Tensor, Tensor)");
  library.def(
      "gate_gradients(Tensor d_hidden, Tensor d_cell, Tensor gates, Tensor squashed)"
      " -> (Tensor, Tensor)");
}

TORCH_LIBRARY_IMPL(lltm, Autograd, library) {
  library.impl("cell", cell_with_autograd);
  // Without a rule, PyTorch would treat the results as constants. This one raises.
  library.impl("gate_gradients", torch::autograd::autogradNotImplementedFallback());
}

TORCH_LIBRARY_IMPL(lltm, CPU, library) {
  library.impl("cell", cell_alone);
  library.impl("gate_gradients", gate_gradients);
}

TORCH_LIBRARY_IMPL(lltm, Meta, library) {
  library.impl("cell", cell_alone);
  library.impl("gate_gradients", empty_gate_gradients);
}

// Empty: importing it loads this library, and that runs the registrations above.
PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {}
