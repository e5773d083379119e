// What a call to an energy operator asks for, and the tensors that answer it.
#pragma once

#include "common/batch.h"
#include "common/dual.h"

namespace torchff::TORCHFF_ISA {

// The energy of each system, and a gradient for each argument whose bit is set in `wanted`.
class Results {
 public:
  Results(const Call& call, int64_t wanted)
      : call_(call),
        wanted_(wanted),
        energy_(empty_beside<double>(call.first(), energy_shape(call))),
        gradients_(call.size()) {
    if (wanted < 0 || wanted >> call.size()) {
      refuse("wanted must hold one bit for each of ", call.size(), " arguments, got ", wanted);
    }
  }

  // For a call that adds the gradient for the coordinates to `total`, and needs no energy.
  static Results adding_to(const Call& call, const Tensor& total) {
    Results results(call, 1);
    results.gradients_[0] = checked_like(call, call.name(0), "total", total);
    if (!total.is_contiguous()) refuse("total must be contiguous, got a strided tensor");
    results.adds_ = true;
    return results;
  }
  bool adds() const { return adds_; }

  // Makes the results the derivatives of the energy and the gradients, as each argument whose bit
  // is set in `varied` moves along its tangent.
  void set_direction(int64_t varied, const std::vector<Tensor>& tangents) {
    if (varied < 0 || varied >> call_.size() ||
        size_t(__builtin_popcountll(varied)) != tangents.size()) {
      refuse("varied must hold a bit for each of the ", tangents.size(), " tangents, got ", varied);
    }
    tangents_.resize(call_.size());
    for (int i = 0, next = 0; i < call_.size(); ++i) {
      if (varied >> i & 1) tangents_[i] = checked_tangent(call_.name(i), tangents[next++]);
    }
  }
  bool has_direction() const { return !tangents_.empty(); }

  // An argument that has been checked, with its tangent if S is dual. Null if it is None.
  template <class S>
  Reals<S> reals(std::string_view name) {
    Reals<S> reals{};
    if (!call_.has(name)) return reals;
    const Tensor& argument = call_.working(name);
    reals.parts[0] = data_of<Real<S>>(argument);
    if constexpr (kIsDual<S>) {
      std::optional<Tensor>& tangent = tangents_[call_.position(name)];
      if (!tangent) tangent = torch::stable::new_zeros(argument, argument.sizes());
      if (tangent->dim() < argument.dim()) tangent = repeated(*tangent, argument.size(0));
      reals.parts[1] = data_of<Real<S>>(*tangent);
    }
    return reals;
  }

  double* energy() const { return data_of<double>(energy_); }

  bool wants(std::string_view name) const {
    return call_.has(name) && wanted_ >> call_.position(name) & 1;
  }
  bool wants_only(std::string_view name) const {
    return wanted_ == int64_t(1) << call_.position(name);
  }

  // Uninitialised memory for an argument that has been checked, or null if its gradient is not
  // wanted. If the call `adds`, it holds the total so far.
  template <class T>
  T* gradient(std::string_view name) {
    if (!wants(name)) return nullptr;
    std::optional<Tensor>& gradient = gradients_[call_.position(name)];
    const Tensor& argument = call_.working(name);
    if (!gradient) gradient = torch::stable::new_empty(argument, argument.sizes());
    return data_of<T>(*gradient);
  }

  // The energy, then the gradients in the order of the arguments.
  std::vector<Tensor> tensors() const {
    std::vector<Tensor> tensors{energy_};
    for (int i = 0; i < call_.size(); ++i) {
      if (!(wanted_ >> i & 1)) continue;
      if (!gradients_[i]) refuse(call_.name(i), " has no gradient, but one was wanted");
      const bool shared = call_.is_repeated(call_.name(i));
      tensors.push_back(shared ? sum_copies(*gradients_[i]) : *gradients_[i]);
    }
    return tensors;
  }

 private:
  const Call& call_;
  int64_t wanted_;
  bool adds_ = false;
  Tensor energy_;
  std::vector<std::optional<Tensor>> gradients_, tangents_;

  static std::vector<int64_t> energy_shape(const Call& call) {
    const Copies systems = batch_size(call);
    return systems ? std::vector{*systems} : std::vector<int64_t>();
  }

  static Tensor sum_copies(const Tensor& copies) {
    const int64_t axis = 0;
    return torch::stable::sum(copies, torch::headeronly::IntHeaderOnlyArrayRef(&axis, 1));
  }

  Tensor checked_tangent(std::string_view name, const Tensor& tangent) const {
    const std::optional<Tensor>& argument = call_.optional_tensor(name);
    if (!argument || argument->scalar_type() != call_.first().scalar_type()) {
      refuse(name, " has no gradient, but a tangent was given");
    }
    checked_like(call_, name, "the tangent of " + std::string(name), tangent);
    return tangent.is_contiguous() ? tangent : torch::stable::contiguous(tangent);
  }

  static const Tensor& checked_like(const Call& call, std::string_view name,
                                    std::string_view given_name, const Tensor& given) {
    const Tensor& argument = call.tensor(name);
    const auto describe = [](const Tensor& tensor) {
      return dtype_name(tensor.scalar_type()) + " of shape " + shape_text(tensor.sizes()) + " on " +
             device_name(tensor);
    };
    if (given.scalar_type() != argument.scalar_type() || !given.sizes().equals(argument.sizes()) ||
        given.get_device_index() != argument.get_device_index()) {
      refuse(given_name, " must be ", describe(argument), ", got ", describe(given));
    }
    return given;
  }
};

// Calls `body(S())`, where S is T, or Dual<T> if the results are derivatives along a direction.
template <class T, class Body>
void with_number(const Results& results, const Body& body) {
  if (results.has_direction()) return body(Dual<T>());
  body(T());
}

}  // namespace torchff::TORCHFF_ISA
