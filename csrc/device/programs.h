// Runs several energy operators on the CPU and sums their results, in one call from Python.
//
// torchff/ops/programs.py writes the program, as 64-bit words. Each step is: its `Step`;
// `wanted` (0 or 1), or the place of the list that a search replaces; the length of the operator's
// name; the name, in whole words; and the arguments. Runs share nothing but the kernels' addresses.
#pragma once

#include <algorithm>
#include <cstring>
#include <map>

#include "common/addresses.h"
#include "common/cpu/threads.h"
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

// Sums each term's calls, and then the terms: a model's order, so that the bits are the same.
template <class T>
class OrderedSum {
 public:
  void add(const Tensor& part) {
    if (part.scalar_type() != kScalarType<T>)
      refuse("program must sum results of one dtype, got several");
    add(term_, data_of<T>(part), part.numel());
  }

  void end_term() {
    if (term_.is_empty) return;
    if (total_.is_empty) std::swap(total_, term_);
    if (!term_.is_empty) add(total_, term_.values.data(), term_.size);
    term_.is_empty = true;
  }

  // Into a tensor of the shape of one that was added.
  template <class U, class Convert>
  void write(const Tensor& target, Convert convert) {
    end_term();
    if (target.numel() != total_.size) refuse_sizes();
    const T* total = total_.values.data();
    U* values = data_of<U>(target);
    share_out(total_.size, [&](Range own) {
      std::transform(total + own.begin, total + own.end, values + own.begin, convert);
    });
  }

 private:
  struct Sums {
    Buffer<T> values;
    int64_t size = 0;
    bool is_empty = true;
  };

  Sums term_, total_;

  template <class Body>
  static void share_out(int64_t size, const Body& body) {
    constexpr int64_t kValuesPerTask = 4 * kAtomsPerTask;
    if (size < 2 * kValuesPerTask) return body(Range{0, size});
    for_ranges(size, kValuesPerTask, body);
  }

  static void add(Sums& sums, const T* values, int64_t size) {
    if (sums.size != size && !sums.is_empty) refuse_sizes();
    if (sums.size != size) sums = {Buffer<T>(size), size};
    T* own = sums.values.data();
    share_out(size, [=, adds = !sums.is_empty](Range range) {
      for (int64_t i = range.begin; i < range.end; ++i)
        own[i] = adds ? own[i] + values[i] : values[i];
    });
    sums.is_empty = false;
  }

  static void refuse_sizes() { refuse("program must sum results of one shape, got several"); }
};

// Kernels call a few of torch's operators, and parameters may require gradients.
struct WithoutGrad {
  const bool before = aoti_torch_grad_mode_is_enabled();
  WithoutGrad() { aoti_torch_grad_mode_set_enabled(false); }
  ~WithoutGrad() { aoti_torch_grad_mode_set_enabled(before); }
};

// If a search has made a new list, the results of all the searches follow the sums.
template <class T>
std::vector<Tensor> run_steps(ProgramReader& reader, Goal goal) {
  OrderedSum<double> energy;
  OrderedSum<T> gradient;
  std::vector<Tensor> results, lists;  // one pair of results serves all the calls, and the sums
  bool searched = false;
  while (!reader.is_done()) {
    const int64_t step = reader.word();
    if (step == kSearch) {
      Tensor& kept = reader.tensor();
      lists.push_back(reader.call(false, 0, {})[0]);
      if (lists.back().numel()) kept = lists.back(), searched = true;
      continue;
    }
    if (step == kFirstOfTerm) energy.end_term(), gradient.end_term();
    const bool wanted = reader.word() && goal != kEnergyAlone;
    std::vector<Tensor> own = reader.call(true, wanted, results);
    energy.add(own[0]);
    if (wanted) gradient.add(own[1]);
    if (own.size() >= results.size()) results = std::move(own);
  }
  if (results.size() != (goal == kEnergyAlone ? 1 : 2))
    refuse("program must give the results of its goal, got ", results.size());

  const auto same = [](auto value) { return value; };
  if (goal == kEnergyAndForces) {
    const auto shape = results[0].sizes();
    if (!std::is_same_v<T, double>)
      results[0] = empty_beside<T>(results[0], {shape.begin(), shape.end()});
    energy.template write<T>(results[0], [](double value) { return T(value); });
    gradient.template write<T>(results[1], std::negate<T>());
  } else {
    energy.template write<double>(results[0], same);
    if (goal == kEnergyAndGradient) gradient.template write<T>(results[1], same);
  }
  if (searched) results.insert(results.end(), lists.begin(), lists.end());
  return results;
}

// The first of the tensors sets the precision.
inline std::vector<Tensor> run_program(const Tensor& program, std::vector<Tensor> tensors,
                                       int64_t goal) {
  if (goal < kEnergyAlone || goal > kEnergyAndForces) refuse("goal must be 0, 1 or 2, got ", goal);
  const WithoutGrad guard;
  ProgramReader reader(program, tensors);
  const bool is_single = !tensors.empty() && tensors[0].scalar_type() == ScalarType::Float;
  return is_single ? run_steps<float>(reader, Goal(goal)) : run_steps<double>(reader, Goal(goal));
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
