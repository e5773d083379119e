// Runs several energy operators on the CPU and sums their results, in one call from Python.
//
// torchff/ops/programs.py writes the program, as 64-bit words. Each step is: its `Step`;
// `wanted` (0 or 1), or the place of the list that a search replaces; the length of the operator's
// name; the name, in whole words; and the arguments. Runs share nothing but the kernels' addresses.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>
#include <utility>

#include "common/addresses.h"
#include "common/direct.h"

namespace torchff::TORCHFF_ISA {

using torch::stable::detail::from;
using torch::stable::detail::to;

// `goal` is one of `Goal`.
inline constexpr Operator kRunProgram{"run_program", "Tensor program, Tensor[] tensors, int goal",
                                      "Tensor[]"};

// For dynamics. It takes a program of energy operators alone, and runs their in-place forms.
inline constexpr Operator kAddGradients{"add_gradients",
                                        "Tensor(a!) total, Tensor program, Tensor[] tensors", "()"};

enum Goal { kEnergyAlone, kEnergyAndGradient, kEnergyAndForces };
enum Step { kRestOfTerm, kFirstOfTerm, kSearch };

inline const DirectKernel& kernel_named(std::string_view name) {
  thread_local std::map<std::string, const DirectKernel*, std::less<>> known;
  if (const auto found = known.find(name); found != known.end()) return *found->second;
  const std::string own(name), qualified = kDirectLibrary + ("::" + own);
  StableIValue address = 0;
  const bool is_known = own.c_str() != std::string_view(kRunProgram.name) &&
                        own.c_str() != std::string_view(kAddGradients.name) &&
                        !torch_call_dispatcher(qualified.c_str(), "", &address, TORCH_ABI_VERSION);
  const DirectKernel* kernel =
      is_known ? reinterpret_cast<FindKernel>(to<int64_t>(address))(own.c_str()) : nullptr;
  if (!kernel) refuse("program must name native operators, got another name");
  return *(known[own] = kernel);
}

class ProgramReader {
 public:
  ProgramReader(const Tensor& program, std::vector<Tensor>& tensors) : tensors_(tensors) {
    check_defined("program", program), check_aligned("program", program);
    if (program.scalar_type() != ScalarType::Long || !program.is_contiguous())
      refuse("program must be a contiguous tensor of int64, got another");
    next_ = data_of<int64_t>(program), end_ = next_ + program.numel();
  }

  bool is_done() const { return next_ == end_; }
  int64_t word() { return *take(1); }

  Tensor& tensor() {
    const int64_t place = word();
    if (uint64_t(place) >= tensors_.size())
      refuse("program must index the ", tensors_.size(), " tensors, got ", place);
    return tensors_[place];
  }

  // Each of these reads a name and its arguments, and runs that kernel.
  std::vector<Tensor> call(bool is_energy, int64_t wanted, const std::vector<Tensor>& spare) {
    const DirectKernel& own = kernel();
    if (own.is_energy != is_energy) refuse("program must name a kernel that suits its step");
    return own.run(arguments_of(own), wanted, spare);
  }
  void add_gradient(const Tensor& total) {
    const DirectKernel& own = kernel();
    if (!own.add) refuse("program must name a kernel that suits its step");
    own.add(arguments_of(own), total);
  }

 private:
  std::vector<Tensor>& tensors_;
  const int64_t *next_, *end_;

  const int64_t* take(uint64_t count) {
    if (count > uint64_t(end_ - next_)) refuse("program must hold whole steps, got part of one");
    return (next_ += count) - count;
  }

  const DirectKernel& kernel() {
    const uint64_t length = word();
    return kernel_named({reinterpret_cast<const char*>(take(length / 8 + 1)), size_t(length)});
  }

  Call arguments_of(const DirectKernel& kernel) {
    std::vector<Call::Value> values(kernel.arguments.size());
    for (size_t i = 0; i < values.size(); ++i) read(kernel.arguments[i].type, values[i]);
    return Call(kernel.arguments, std::move(values));
  }

  // A tensor is its place. What is optional follows a word that says whether it is there, and a
  // list follows its length.
  void read(std::string_view type, Call::Value& value) {
    using namespace std::string_view_literals;
    if (type.back() == '?') {
      if (!word()) return;
      type.remove_suffix(1);
    }
    if (type == "Tensor"sv) {
      value.tensor = tensor();
    } else if (type == "float"sv) {
      std::memcpy(&value.number.emplace(), take(1), sizeof(double));
    } else if (type == "int"sv) {
      value.integer = word();
      value.number = double(value.integer);
    } else if (type == "bool"sv) {
      value.number = word() != 0;
    } else if (type == "int[]"sv) {
      const int64_t count = word(), *values = take(count);
      value.integers.assign(values, values + count);
    } else {
      refuse("program must pass no argument of type ", type, ", got one");
    }
  }
};

// Takes over the tensors of `part` that `total` lacks, and returns the rest, for use as spares. All
// are the kernels' own results, which nobody else holds.
inline std::vector<Tensor> add_results(std::vector<Tensor>& total, std::vector<Tensor> part) {
  if (total.size() < part.size()) total.swap(part);
  for (size_t i = 0; i < part.size(); ++i) {
    const ScalarType type = total[i].scalar_type();
    if (part[i].scalar_type() != type || !part[i].sizes().equals(total[i].sizes()))
      refuse("program must sum results of one shape and dtype, got several");
    const auto add = [&](auto real) {
      using T = decltype(real);
      T* sums = data_of<T>(total[i]);
      std::transform(sums, sums + total[i].numel(), data_of<T>(part[i]), sums, std::plus<T>());
    };
    type == ScalarType::Float ? add(float()) : add(double());
  }
  return part;
}

// Kernels call a few of torch's operators, and parameters may require gradients.
struct WithoutGrad {
  const bool before = aoti_torch_grad_mode_is_enabled();
  WithoutGrad() { aoti_torch_grad_mode_set_enabled(false); }
  ~WithoutGrad() { aoti_torch_grad_mode_set_enabled(before); }
};

template <class T>
void to_energy_and_forces(Tensor& energy, const Tensor& gradient) {
  T* values = data_of<T>(gradient);
  std::transform(values, values + gradient.numel(), values, std::negate<T>());
  if constexpr (std::is_same_v<T, float>) {
    const Tensor narrow = empty_beside<T>(energy, {energy.sizes().begin(), energy.sizes().end()});
    std::copy_n(data_of<double>(energy), energy.numel(), data_of<T>(narrow));
    energy = narrow;
  }
}

// Sums each term's calls, and then the terms: a model's order, so that the bits are the same. If a
// search has made a new list, the results of all the searches follow the sums.
inline std::vector<Tensor> run_program(const Tensor& program, std::vector<Tensor> tensors,
                                       int64_t goal) {
  if (goal < kEnergyAlone || goal > kEnergyAndForces) refuse("goal must be 0, 1 or 2, got ", goal);
  const WithoutGrad guard;
  std::vector<Tensor> total, term, spare, lists;
  bool searched = false;
  for (ProgramReader reader(program, tensors); !reader.is_done();) {
    const int64_t step = reader.word();
    if (step == kSearch) {
      Tensor& kept = reader.tensor();
      lists.push_back(reader.call(false, 0, {})[0]);
      if (lists.back().numel()) kept = lists.back(), searched = true;
      continue;
    }
    if (step == kFirstOfTerm) spare = add_results(total, std::exchange(term, {}));
    const bool wanted = reader.word();
    spare = add_results(term, reader.call(true, wanted && goal != kEnergyAlone, spare));
  }
  add_results(total, std::move(term));
  if (total.size() != (goal == kEnergyAlone ? 1 : 2))
    refuse("program must give the results of its goal, got ", total.size());
  if (goal == kEnergyAndForces && total[1].scalar_type() == ScalarType::Float) {
    to_energy_and_forces<float>(total[0], total[1]);
  } else if (goal == kEnergyAndForces) {
    to_energy_and_forces<double>(total[0], total[1]);
  }
  if (searched) total.insert(total.end(), lists.begin(), lists.end());
  return total;
}

inline void add_gradients(const Tensor& total, const Tensor& program, std::vector<Tensor> tensors) {
  const WithoutGrad guard;
  for (ProgramReader reader(program, tensors); !reader.is_done();) {
    reader.word(), reader.word();  // the order of a sum in place is that of the steps
    reader.add_gradient(total);
  }
}

inline void register_programs() {
  define_direct(kRunProgram);
  define_direct(kAddGradients);
  static Library kernels(Library::Kind::IMPL, kDirectLibrary, "CPU", __FILE__, __LINE__);
  register_boxed(kernels, kRunProgram.name, [](StableIValue* stack, uint64_t, uint64_t) {
    const Tensor program = to<Tensor>(stack[0]);
    stack[0] = from(run_program(program, to<std::vector<Tensor>>(stack[1]), to<int64_t>(stack[2])));
  });
  register_boxed(kernels, kAddGradients.name, [](StableIValue* stack, uint64_t, uint64_t) {
    add_gradients(to<Tensor>(stack[0]), to<Tensor>(stack[1]), to<std::vector<Tensor>>(stack[2]));
  });
}

}  // namespace torchff::TORCHFF_ISA
