#include "common/call.h"

#include <algorithm>

#include "common/addresses.h"
#include "common/memory.h"

namespace torchff {

void* memory_of(const Tensor& tensor) { return tensor.data_ptr(); }

// Without the dispatcher, which takes several times as long as the allocation.
static Tensor empty_on_cpu(const std::vector<int64_t>& shape, ScalarType type) {
  using torch::stable::detail::from, torch::stable::detail::to;
  std::vector<int64_t> strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * std::max<int64_t>(shape[axis - 1], 1);
  AtenTensorHandle handle;
  TORCH_ERROR_CODE_CHECK(aoti_torch_empty_strided(shape.size(), shape.data(), strides.data(),
                                                  to<int32_t>(from(type)),
                                                  aoti_torch_device_type_cpu(), 0, &handle));
  return Tensor(handle);
}

// A GPU's allocator raises an error of its own.
static void check_beside(const Tensor& like, std::string_view what, double bytes) {
  if (bytes > kUncheckedBytes && like.get_device_index() < 0) check_memory(what, bytes);
}

static void check_copies(std::string_view name, const Tensor& tensor, int64_t copies) {
  check_beside(tensor, name, double(copies) * double(tensor.numel()) * tensor.element_size());
}

// An expanded view costs its caller nothing, whatever its size, and no shape is checked yet.
static Tensor plain_copy(std::string_view name, const Tensor& tensor) {
  constexpr int64_t kMostExpanded = 1 << 28;
  for (int axis = 0; tensor.numel() > kMostExpanded && axis < tensor.dim(); ++axis) {
    if (tensor.stride(axis) != 0 || tensor.size(axis) == 1) continue;
    refuse(name, " must hold at most 2^28 elements if it is an expanded view, got ",
           tensor.numel());
  }
  check_copies(name, tensor, 1);
  return tensor.is_contiguous() ? torch::stable::clone(tensor) : torch::stable::contiguous(tensor);
}

static bool is_plain(const Tensor& tensor) { return tensor.is_contiguous() && is_aligned(tensor); }

Tensor readable(std::string_view name, const Tensor& tensor) {
  return is_plain(tensor) ? tensor : plain_copy(name, tensor);
}

Tensor empty_beside(const Tensor& like, const std::vector<int64_t>& shape, ScalarType type) {
  const bool narrow = type == ScalarType::Float || type == ScalarType::Int;
  double bytes = type == ScalarType::Byte || type == ScalarType::Bool ? 1 : narrow ? 4 : 8;
  for (const int64_t size : shape) bytes *= double(size);
  check_beside(like, "the result", bytes);
  return like.is_cpu() ? empty_on_cpu(shape, type) : torch::stable::new_empty(like, shape, type);
}

Tensor repeated(const Tensor& tensor, int64_t copies) {
  std::vector<int64_t> shape{copies};
  shape.insert(shape.end(), tensor.sizes().begin(), tensor.sizes().end());
  Tensor result = torch::stable::new_empty(tensor, shape);
  return torch::stable::copy_(result, tensor);
}

std::vector<Argument> parse_arguments(std::string_view text) {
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

static bool is_written(std::string_view type) { return type.find('!') != type.npos; }

Call::Call(const std::vector<Argument>& arguments, const StableIValue* stack)
    : arguments_(arguments), values_(arguments.size()) {
  for (size_t i = 0; i < values_.size(); ++i) unbox(arguments[i].type, stack[i], values_[i]);
  make_contiguous();
}

Call::Call(const std::vector<Argument>& arguments, std::vector<Value> values)
    : arguments_(arguments), values_(std::move(values)) {
  make_contiguous();
}

void Call::make_contiguous() {
  for (size_t i = 0; i < values_.size(); ++i) {
    std::optional<Tensor>& tensor = values_[i].tensor;
    if (tensor) check_defined(arguments_[i].name, *tensor);
    if (tensor && !is_plain(*tensor) && !is_written(arguments_[i].type)) {
      tensor = plain_copy(arguments_[i].name, *tensor);
    }
  }
}

Call::~Call() = default;

bool Call::has(std::string_view name) const {
  const int i = position(name);
  return i >= 0 && (values_[i].tensor || values_[i].number || !values_[i].integers.empty());
}

const Tensor& Call::tensor(std::string_view name) const { return at(name).tensor.value(); }

const std::optional<Tensor>& Call::optional_tensor(std::string_view name) const {
  return at(name).tensor;
}

const Tensor& Call::working(std::string_view name) const {
  const Value& value = at(name);
  return value.repeated ? *value.repeated : value.tensor.value();
}

bool Call::is_repeated(std::string_view name) const { return at(name).repeated.has_value(); }

void Call::repeat(std::string_view name, int64_t copies) const {
  if (is_repeated(name)) return;
  check_copies(name, tensor(name), copies);
  at(name).repeated = repeated(tensor(name), copies);
}

double Call::number(std::string_view name) const { return at(name).number.value(); }

double Call::number_or(std::string_view name, double fallback) const {
  return has(name) ? number(name) : fallback;
}

int64_t Call::integer(std::string_view name) const { return at(name).integer; }

const std::vector<int64_t>& Call::integers(std::string_view name) const {
  return at(name).integers;
}

bool Call::writes(std::string_view name) const {
  return is_written(arguments_[position(name)].type);
}

const Tensor& Call::first() const { return values_[0].tensor.value(); }

// Names are short, and a call of memcmp costs more than this loop.
static bool is_same(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) return false;
  size_t i = 0;
  while (i < a.size() && a[i] == b[i]) ++i;
  return i == a.size();
}

int Call::position(std::string_view name) const {
  for (int i = 0; i < size(); ++i) {
    if (is_same(arguments_[i].name, name)) return i;
  }
  return -1;
}

void Call::unbox(std::string_view type, StableIValue boxed, Value& value) {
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

}  // namespace torchff
