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

using torch::headeronly::ScalarType;
using torch::stable::Tensor;

[[noreturn]] void throw_bad_input(const std::string& message);  // in python_errors.h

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

void* memory_of(const Tensor& tensor);

template <class T>
T* data_of(const Tensor& tensor) {
  return static_cast<T*>(memory_of(tensor));
}

Tensor empty_beside(const Tensor& like, const std::vector<int64_t>& shape, ScalarType type);

template <class T>
Tensor empty_beside(const Tensor& like, const std::vector<int64_t>& shape) {
  return empty_beside(like, shape, kScalarType<T>);
}

// Along a new first axis.
Tensor repeated(const Tensor& tensor, int64_t copies);

// The tensor itself if it is contiguous and aligned, and otherwise a copy that is.
Tensor readable(std::string_view name, const Tensor& tensor);

struct Argument {
  std::string_view type, name;
};

// Splits the argument list of a schema: "Tensor coords, float? cutoff=None".
std::vector<Argument> parse_arguments(std::string_view text);

class Call {
 public:
  struct Value {
    std::optional<Tensor> tensor;
    mutable std::optional<Tensor> repeated;
    std::optional<double> number;
    int64_t integer = 0;
    std::vector<int64_t> integers;
  };

  // Takes over the values on the stack. Tensors that are only read are made contiguous.
  Call(const std::vector<Argument>& arguments, const StableIValue* stack);
  Call(const std::vector<Argument>& arguments, std::vector<Value> values);
  ~Call();

  // False for None, and for a name that this operator's schema lacks.
  bool has(std::string_view name) const;
  const Tensor& tensor(std::string_view name) const;
  const std::optional<Tensor>& optional_tensor(std::string_view name) const;
  const std::optional<Tensor>& optional_tensor(int position) const {
    return values_[position].tensor;
  }
  // The tensor that kernels read: the argument, or its copies once `repeat` has made them.
  const Tensor& working(std::string_view name) const;
  bool is_repeated(std::string_view name) const;
  void repeat(std::string_view name, int64_t copies) const;
  double number(std::string_view name) const;
  double number_or(std::string_view name, double fallback) const;
  int64_t integer(std::string_view name) const;
  const std::vector<int64_t>& integers(std::string_view name) const;

  // The first argument is a tensor, and sets the device and the precision.
  const Tensor& first() const;
  std::string_view name(int position) const { return arguments_[position].name; }
  bool writes(std::string_view name) const;  // as the schema says
  int size() const { return int(values_.size()); }
  int position(std::string_view name) const;  // negative if the schema lacks it

 private:
  const Value& at(std::string_view name) const { return values_.at(position(name)); }

  static void unbox(std::string_view type, StableIValue boxed, Value& value);
  void make_contiguous();

  const std::vector<Argument>& arguments_;
  std::vector<Value> values_;
};

}  // namespace torchff
