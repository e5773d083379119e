#include "common/results.h"

#include "common/addresses.h"

namespace torchff {

static std::vector<int64_t> energy_shape(const Call& call) {
  const Copies systems = batch_size(call);
  return systems ? std::vector{*systems} : std::vector<int64_t>();
}

static Tensor sum_copies(const Tensor& copies) {
  const int64_t axis = 0;
  return torch::stable::sum(copies, torch::headeronly::IntHeaderOnlyArrayRef(&axis, 1));
}

static const Tensor& checked_like(const Call& call, std::string_view name,
                                  std::string_view given_name, const Tensor& given) {
  const Tensor& argument = call.tensor(name);
  const auto describe = [](const Tensor& tensor) {
    return dtype_name(tensor.scalar_type()) + " of shape " + shape_text(tensor.sizes()) + " on " +
           device_name(tensor);
  };
  check_defined(given_name, given);
  if (given.scalar_type() != argument.scalar_type() || !given.sizes().equals(argument.sizes()) ||
      given.get_device_index() != argument.get_device_index()) {
    refuse(given_name, " must be ", describe(argument), ", got ", describe(given));
  }
  return given;
}

static Tensor checked_tangent(const Call& call, std::string_view name, const Tensor& tangent) {
  const std::optional<Tensor>& argument = call.optional_tensor(name);
  if (!argument || argument->scalar_type() != call.first().scalar_type()) {
    refuse(name, " has no gradient, but a tangent was given");
  }
  const std::string own_name = "the tangent of " + std::string(name);
  return readable(own_name, checked_like(call, name, own_name, tangent));
}

static Tensor energy_tensor(const Call& call, const std::vector<Tensor>& spare) {
  const std::vector<int64_t> shape = energy_shape(call);
  const bool fits = !spare.empty() && spare[0].sizes().equals(shape);
  return fits ? spare[0] : empty_beside<double>(call.first(), shape);
}

ResultTensors::ResultTensors(const Call& call, int64_t wanted) : ResultTensors(call, wanted, {}) {}

ResultTensors::ResultTensors(const Call& call, int64_t wanted, const std::vector<Tensor>& spare)
    : call_(call), wanted_(wanted), energy_(energy_tensor(call, spare)), gradients_(call.size()) {
  if (wanted < 0 || wanted >> call.size()) {
    refuse("wanted must hold one bit for each of ", call.size(), " arguments, got ", wanted);
  }
  // A kernel may repeat another first argument for each frame, and then needs more room.
  if (spare.size() > 1 && wanted & 1 && call.name(0) == "coords" &&
      spare[1].scalar_type() == call.first().scalar_type() &&
      spare[1].sizes().equals(call.first().sizes())) {
    gradients_[0] = spare[1];
  }
}

ResultTensors::ResultTensors(ResultTensors&&) = default;
ResultTensors::~ResultTensors() = default;

void ResultTensors::add_to(const Tensor& total) {
  gradients_[0] = checked_like(call_, call_.name(0), "total", total);
  if (!total.is_contiguous()) refuse("total must be contiguous, got a strided tensor");
  check_apart(call_, "total", total);
  adds_ = true;
}

void ResultTensors::set_direction(int64_t varied, const std::vector<Tensor>& tangents) {
  if (varied < 0 || varied >> call_.size() ||
      size_t(__builtin_popcountll(varied)) != tangents.size()) {
    refuse("varied must hold a bit for each of the ", tangents.size(), " tangents, got ", varied);
  }
  tangents_.resize(call_.size());
  for (int i = 0, next = 0; i < call_.size(); ++i) {
    if (varied >> i & 1) tangents_[i] = checked_tangent(call_, call_.name(i), tangents[next++]);
  }
}

bool ResultTensors::wants(std::string_view name) const {
  return call_.has(name) && wanted_ >> call_.position(name) & 1;
}

const void* ResultTensors::value_memory(std::string_view name) const {
  return call_.has(name) ? memory_of(call_.working(name)) : nullptr;
}

const void* ResultTensors::tangent_memory(std::string_view name) {
  if (!call_.has(name)) return nullptr;
  const Tensor& argument = call_.working(name);
  std::optional<Tensor>& tangent = tangents_[call_.position(name)];
  if (!tangent) tangent = torch::stable::new_zeros(argument, argument.sizes());
  if (tangent->dim() < argument.dim()) tangent = repeated(*tangent, argument.size(0));
  return memory_of(*tangent);
}

void* ResultTensors::gradient_memory(std::string_view name) {
  if (!wants(name)) return nullptr;
  std::optional<Tensor>& gradient = gradients_[call_.position(name)];
  const Tensor& argument = call_.working(name);
  const auto shape = argument.sizes();
  if (!gradient)
    gradient = empty_beside(argument, {shape.begin(), shape.end()}, argument.scalar_type());
  return memory_of(*gradient);
}

std::vector<Tensor> ResultTensors::tensors() const {
  std::vector<Tensor> tensors;
  tensors.reserve(1 + __builtin_popcountll(wanted_));
  tensors.push_back(energy_);
  for (int i = 0; i < call_.size(); ++i) {
    if (!(wanted_ >> i & 1)) continue;
    if (!gradients_[i]) refuse(call_.name(i), " has no gradient, but one was wanted");
    const bool shared = call_.is_repeated(call_.name(i));
    tensors.push_back(shared ? sum_copies(*gradients_[i]) : *gradients_[i]);
  }
  return tensors;
}

}  // namespace torchff
