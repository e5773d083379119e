// What a call to an energy operator asks for, and the tensors that answer it.
#pragma once

#include "common/batch.h"
#include "common/dual.h"

namespace torchff {

// The energy of each system, and a gradient for each argument whose bit is set in `wanted`.
class ResultTensors {
 public:
  ResultTensors(const Call& call, int64_t wanted);
  // Overwrites `spare`, an earlier call's energy and first gradient, where those fit.
  ResultTensors(const Call& call, int64_t wanted, const std::vector<Tensor>& spare);
  ResultTensors(ResultTensors&& other);
  ~ResultTensors();

  // Makes the call add the gradient for the coordinates to `total`. It then needs no energy.
  void add_to(const Tensor& total);
  bool adds() const { return adds_; }

  // Makes the results the derivatives of the energy and the gradients, as each argument whose bit
  // is set in `varied` moves along its tangent.
  void set_direction(int64_t varied, const std::vector<Tensor>& tangents);
  bool has_direction() const { return !tangents_.empty(); }

  double* energy() const { return data_of<double>(energy_); }

  bool wants(std::string_view name) const;
  bool wants_only(std::string_view name) const {
    return wanted_ == int64_t(1) << call_.position(name);
  }

  // Uninitialised memory for an argument that has been checked, or null if its gradient is not
  // wanted. If the call `adds`, it holds the total so far.
  template <class T>
  T* gradient(std::string_view name) {
    return static_cast<T*>(gradient_memory(name));
  }

  // The energy, then the gradients in the order of the arguments.
  std::vector<Tensor> tensors() const;

 protected:
  // Null if the argument is None.
  const void* value_memory(std::string_view name) const;
  const void* tangent_memory(std::string_view name);

 private:
  const Call& call_;
  int64_t wanted_;
  bool adds_ = false;
  Tensor energy_;
  std::vector<std::optional<Tensor>> gradients_, tangents_;

  void* gradient_memory(std::string_view name);
};

}  // namespace torchff

namespace torchff::TORCHFF_ISA {

// The same, with the number types of one instruction set.
class Results : public ResultTensors {
 public:
  using ResultTensors::ResultTensors;
  explicit Results(ResultTensors&& tensors) : ResultTensors(std::move(tensors)) {}

  // An argument that has been checked, with its tangent if S is dual. Null if it is None.
  template <class S>
  Reals<S> reals(std::string_view name) {
    Reals<S> reals{{static_cast<const Real<S>*>(value_memory(name))}};
    if constexpr (kIsDual<S>) reals.parts[1] = static_cast<const Real<S>*>(tangent_memory(name));
    return reals;
  }
};

// Calls `body(S())`, where S is T, or Dual<T> if the results are derivatives along a direction.
template <class T, class Body>
void with_number(const Results& results, const Body& body) {
  if (results.has_direction()) return body(Dual<T>());
  body(T());
}

}  // namespace torchff::TORCHFF_ISA
