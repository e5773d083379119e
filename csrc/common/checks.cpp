#include "common/checks.h"

#include "common/addresses.h"

namespace torchff {

std::string dtype_name(ScalarType type) {
  switch (type) {
    case ScalarType::Half:
      return "float16";
    case ScalarType::BFloat16:
      return "bfloat16";
    case ScalarType::Float:
      return "float32";
    case ScalarType::Double:
      return "float64";
    case ScalarType::Byte:
      return "uint8";
    case ScalarType::Int:
      return "int32";
    case ScalarType::Long:
      return "int64";
    case ScalarType::Bool:
      return "bool";
    default:
      return torch::headeronly::toString(type);
  }
}

std::string device_name(const Tensor& tensor) {
  const int index = tensor.get_device_index();
  return index < 0 ? "cpu" : "cuda:" + std::to_string(index);
}

std::string shape_text(const int64_t* sizes, size_t axes) {
  std::string text;
  for (size_t axis = 0; axis < axes; ++axis)
    text += (axis ? ", " : "") + (sizes[axis] == kAny ? "N" : std::to_string(sizes[axis]));
  return "(" + text + (axes == 1 ? ",)" : ")");
}

bool has_shape(const Tensor& tensor, Shape shape, Copies copies) {
  const auto sizes = tensor.sizes();
  const size_t extra = copies && sizes.size() == shape.size() + 1 && sizes[0] == *copies;
  bool fits = sizes.size() == shape.size() + extra;
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    fits = shape.begin()[i] == kAny || shape.begin()[i] == sizes[i + extra];
  }
  return fits;
}

void refuse_shape(const Call& call, std::string_view name, std::vector<int64_t> shape,
                  Copies copies) {
  std::string expected = shape_text(shape);
  shape.insert(shape.begin(), copies.value_or(0));
  if (copies) expected += " or " + shape_text(shape);
  refuse(name, " must have shape ", expected, ", got ", shape_text(call.tensor(name).sizes()));
}

void refuse_dtype(const Call& call, std::string_view name, ScalarType type) {
  const bool real = type == ScalarType::Float || type == ScalarType::Double;
  refuse(name, " must be ", dtype_name(type), real ? ", like " + std::string(call.name(0)) : "",
         ", got ", dtype_name(call.tensor(name).scalar_type()));
}

void check_shape(const Call& call, std::string_view name, ScalarType type, Shape shape,
                 Copies copies) {
  if (!call.has(name)) refuse(name, " must have shape ", shape_text(shape), ", got None");
  const Tensor& tensor = call.tensor(name);
  if (tensor.scalar_type() != type) refuse_dtype(call, name, type);
  if (!has_shape(tensor, shape, copies)) refuse_shape(call, name, shape, copies);
}

const void* checked_copies(const Call& call, std::string_view name, ScalarType type, Shape shape,
                           Copies copies) {
  check_shape(call, name, type, shape, copies);
  if (copies && size_t(call.tensor(name).dim()) == shape.size()) call.repeat(name, *copies);
  return memory_of(call.working(name));
}

void* checked_in_place(const Call& call, std::string_view name, ScalarType type, Shape shape) {
  check_shape(call, name, type, shape, {});
  if (!call.tensor(name).is_contiguous()) refuse(name, " must be contiguous, got a strided tensor");
  if (call.writes(name)) check_apart(call, name, call.tensor(name));
  return memory_of(call.tensor(name));
}

void check_writable(const Call& call, std::string_view name) {
  const Tensor& tensor = call.tensor(name);
  check_aligned(name, tensor);
  for (int axis = 0; axis < tensor.dim(); ++axis) {
    if (tensor.numel() == 0 || tensor.size(axis) == 1 || tensor.stride(axis)) continue;
    refuse(name, " must have memory for each element, got an expanded tensor");
  }
}

int64_t length_of(const Call& call, std::string_view name, int axis) {
  const Tensor& tensor = call.tensor(name);
  if (axis >= tensor.dim() || axis < -tensor.dim())
    refuse(name, " must have more axes, got shape ", shape_text(tensor.sizes()));
  return tensor.size(axis < 0 ? axis + tensor.dim() : axis);
}

int64_t checked_table_size(const Call& call, std::string_view name, Copies copies) {
  const auto sizes = call.tensor(name).sizes();
  const size_t extra = copies && sizes.size() == 3;
  if (sizes.size() != 2 + extra || sizes[extra] != sizes[extra + 1]) {
    refuse(name, " must have shape (T, T) when atom_types is given, got ", shape_text(sizes));
  }
  return sizes[extra];
}

Copies frame_count(const Call& call) {
  return call.first().dim() == 3 && !call.has("offsets") ? Copies(call.first().size(0)) : Copies();
}

Copies batch_size(const Call& call) {
  if (!call.has("offsets")) return frame_count(call);
  checked<int64_t>(call, "offsets", {kAny});
  if (length_of(call, "offsets") == 0) refuse("offsets must have shape (B + 1,), got (0,)");
  return length_of(call, "offsets") - 1;
}

double finite_number(const Call& call, std::string_view name) {
  const double value = call.number(name);
  if (!std::isfinite(value)) refuse(name, " must be finite, got ", value);
  return value;
}

double positive_number(const Call& call, std::string_view name) {
  const double value = call.number(name);
  if (!(value > 0)) refuse(name, " must be positive, got ", value);
  return value;
}

double positive_finite_number(const Call& call, std::string_view name) {
  finite_number(call, name);
  return positive_number(call, name);
}

}  // namespace torchff
