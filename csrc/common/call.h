// An operator's arguments, looked up by the names in its schema.
#pragma once

#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "common/number.h"
#include "common/torch_api.h"

namespace torchff {
[[noreturn]] void throw_bad_input(const std::string& message);  // in python_errors.h
}

namespace torchff::TORCHFF_ISA {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

// Raises ValueError.
template <class... Parts>
[[noreturn]] __attribute__((cold, noinline)) void refuse(Parts... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw_bad_input(message.str());
}

template <class T>
inline constexpr ScalarType kScalarType = std::is_same_v<T, float>     ? ScalarType::Float
                                          : std::is_same_v<T, double>  ? ScalarType::Double
                                          : std::is_same_v<T, int64_t> ? ScalarType::Long
                                          : std::is_same_v<T, int32_t> ? ScalarType::Int
                                          : std::is_same_v<T, bool>    ? ScalarType::Bool
                                                                       : ScalarType::Byte;

template <class T>
T* data_of(const Tensor& tensor) {
  return static_cast<T*>(tensor.data_ptr());
}

template <class T>
Tensor empty_beside(const Tensor& like, const std::vector<int64_t>& shape) {
  return torch::stable::new_empty(like, shape, kScalarType<T>);
}

// Along a new first axis.
inline Tensor repeated(const Tensor& tensor, int64_t copies) {
  std::vector<int64_t> shape{copies};
  shape.insert(shape.end(), tensor.sizes().begin(), tensor.sizes().end());
  Tensor result = torch::stable::new_empty(tensor, shape);
  return torch::stable::copy_(result, tensor);
}

struct Argument {
  std::string_view type, name;
};

// Splits the argument list of a schema: "Tensor coords, float? cutoff=None".
inline std::vector<Argument> parse_arguments(std::string_view text) {
  std::vector<Argument> arguments;
  while (!text.empty()) {
    const size_t comma = text.find(", ");
    const std::string_view item = text.substr(0, comma);
    const size_t space = item.find(' ');
    arguments.push_back(
        {item.substr(0, space), item.substr(space + 1, item.find('=') - space - 1)});
    text.remove_prefix(comma == text.npos ? text.size() : comma + 2);
  }
  return arguments;
}

class Call {
 public:
  // Takes over the values on the stack. Tensors that are only read are made contiguous.
  Call(const std::vector<Argument>& arguments, const StableIValue* stack)
      : arguments_(arguments), values_(arguments.size()) {
    for (size_t i = 0; i < values_.size(); ++i) unbox(arguments[i].type, stack[i], values_[i]);
    for (size_t i = 0; i < values_.size(); ++i) {
      std::optional<Tensor>& tensor = values_[i].tensor;
      if (tensor && !tensor->is_contiguous() && !is_written(arguments[i].type)) {
        tensor = torch::stable::contiguous(*tensor);
      }
    }
  }

  // False for None, and for a name that this operator's schema lacks.
  bool has(std::string_view name) const {
    const int i = position(name);
    return i >= 0 && (values_[i].tensor || values_[i].number || !values_[i].integers.empty());
  }
  const Tensor& tensor(std::string_view name) const { return at(name).tensor.value(); }
  const std::optional<Tensor>& optional_tensor(std::string_view name) const {
    return at(name).tensor;
  }
  // The tensor that kernels read: the argument, or its copies once `repeat` has made them.
  const Tensor& working(std::string_view name) const {
    return is_repeated(name) ? *at(name).repeated : tensor(name);
  }
  bool is_repeated(std::string_view name) const { return at(name).repeated.has_value(); }
  void repeat(std::string_view name, int64_t copies) const {
    if (!is_repeated(name)) at(name).repeated = repeated(tensor(name), copies);
  }
  double number(std::string_view name) const { return at(name).number.value(); }
  double number_or(std::string_view name, double fallback) const {
    return has(name) ? number(name) : fallback;
  }
  int64_t integer(std::string_view name) const { return at(name).integer; }
  const std::vector<int64_t>& integers(std::string_view name) const { return at(name).integers; }

  // The first argument is a tensor, and sets the device and the precision.
  const Tensor& first() const { return values_[0].tensor.value(); }
  std::string_view name(int position) const { return arguments_[position].name; }
  int size() const { return int(values_.size()); }

  int position(std::string_view name) const {
    for (int i = 0; i < size(); ++i) {
      if (arguments_[i].name == name) return i;
    }
    return -1;
  }

 private:
  struct Value {
    std::optional<Tensor> tensor;
    mutable std::optional<Tensor> repeated;
    std::optional<double> number;
    int64_t integer = 0;
    std::vector<int64_t> integers;
  };

  const Value& at(std::string_view name) const { return values_.at(position(name)); }

  static bool is_written(std::string_view type) { return type.find('!') != type.npos; }

  static void unbox(std::string_view type, StableIValue boxed, Value& value) {
    using torch::stable::detail::to;
    if (type == "Tensor?") {
      value.tensor = to<std::optional<Tensor>>(boxed);
    } else if (type == "Tensor" || is_written(type)) {
      value.tensor = to<Tensor>(boxed);
    } else if (type == "float") {
      value.number = to<double>(boxed);
    } else if (type == "float?") {
      value.number = to<std::optional<double>>(boxed);
    } else if (type == "int") {
      value.integer = to<int64_t>(boxed);
      value.number = double(value.integer);
    } else if (type == "bool") {
      value.number = to<bool>(boxed);
    } else if (type == "int[]") {
      value.integers = to<std::vector<int64_t>>(boxed);
    } else if (type == "bool[]") {
      for (const bool flag : to<std::vector<bool>>(boxed)) value.integers.push_back(flag);
    } else {
      throw std::logic_error("torchff cannot unbox an argument of type " + std::string(type));
    }
  }

  const std::vector<Argument>& arguments_;
  std::vector<Value> values_;
};

}  // namespace torchff::TORCHFF_ISA
