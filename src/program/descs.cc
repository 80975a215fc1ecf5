#include "program/descs.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

static_assert(std::endian::native == std::endian::little, "`raw` is copied as it is");

DType dtype_from_desc(proto::DType dtype) {
  if (dtype == proto::DTYPE_UNSPECIFIED) fail("the dtype is missing");
  if (!proto::DType_IsValid(dtype)) fail("{} is not a dtype", static_cast<int>(dtype));
  return static_cast<DType>(dtype);
}

Shape shape_from_desc(const google::protobuf::RepeatedField<int64_t>& sizes) {
  return Shape(std::span(sizes.data(), sizes.size()));
}

Type tensor_type_from_desc(const proto::Type& desc) {
  Type type(dtype_from_desc(desc.dtype()), shape_from_desc(desc.shape()));
  Shape least = type.shape();
  for (int axis = 0; axis < least.rank(); ++axis) {
    if (least[axis] < -1) fail("the shape {} has a size below -1", to_string(type.shape()));
    if (least[axis] == -1) least[axis] = 1;
  }
  checked_bytes(type.dtype(), least);
  return type;
}

Type type_from_desc(const proto::Type& desc, int depth) {
  if (depth > limits::kTypeNesting) fail("types nest at most {} deep", limits::kTypeNesting);
  const bool is_tensor = desc.dtype() != proto::DTYPE_UNSPECIFIED;
  if (is_tensor + desc.has_channel() + desc.has_list() + !desc.resource().empty() != 1) {
    fail("a type needs exactly one of dtype, channel, list and resource");
  }
  if (is_tensor) return tensor_type_from_desc(desc);
  if (!desc.shape().empty()) fail("only a tensor's type has a shape");
  if (desc.has_list()) {
    Type item = type_from_desc(desc.list(), depth + 1);
    if (!item.is_tensor() && item.kind() != Type::Kind::kChannel) {
      fail("a list holds tensors or channels, not {}", to_string(item));
    }
    return Type::list(std::move(item));
  }
  if (!desc.has_channel()) return Type::resource(desc.resource());
  std::vector<Type> elements;
  for (const proto::Type& element : desc.channel().elements()) {
    elements.push_back(type_from_desc(element, depth + 1));
  }
  return Type::channel(std::move(elements));
}

// The field that lists values of type T.
template <class T>
const auto& listed_values(const proto::TensorDesc& desc) {
  if constexpr (std::same_as<T, std::string>) {
    return desc.strings();
  } else if constexpr (FloatElement<T>) {
    return desc.floats();
  } else {
    return desc.ints();
  }
}

template <class T>
void check_listed_range(const proto::TensorDesc& desc) {
  for (const auto value : listed_values<T>(desc)) {
    const auto stored = static_cast<T>(value);
    if (FloatElement<T> ? std::isinf(stored) != std::isinf(value) : stored != value) {
      fail("the value {} is out of range for {}", value, to_string(kDTypeOf<T>));
    }
  }
}

void check_raw(const std::string& raw, const Type& type) {
  if (type.dtype() == DType::kString) fail("STRING values go in `strings`, not in `raw`");
  const size_t bytes = checked_bytes(type.dtype(), type.shape());
  if (raw.size() != bytes) {
    fail("{} needs {} in `raw`, not {}", to_string(type), counted(bytes, "byte"), raw.size());
  }
  if (type.dtype() == DType::kBool &&
      std::ranges::any_of(raw, [](char byte) { return byte != 0 && byte != 1; })) {
    fail("BOOL values in `raw` must be 0 or 1");
  }
}

// Other readers of JSON drop the sign of a zero, and no text keeps the bits of a NaN.
template <class T>
bool survives_as_text(T value) {
  return !std::isnan(value) && !(value == 0 && std::signbit(value));
}

template <class T>
void write_values(std::span<const T> values, proto::TensorDesc& desc) {
  constexpr size_t kMostListed = 64;
  if (values.size() > 1 && std::ranges::all_of(values, [&](const T& value) {
        if constexpr (FloatElement<T>) {
          if (!survives_as_text(value)) return false;
        }
        return value == values[0];
      })) {
    write_values(values.first(1), desc);
  } else if constexpr (std::same_as<T, std::string>) {
    desc.mutable_strings()->Add(values.begin(), values.end());
  } else if (values.size() > kMostListed || !std::ranges::all_of(values, survives_as_text<T>)) {
    desc.set_raw(values.data(), values.size_bytes());
  } else if constexpr (FloatElement<T>) {
    for (const T value : values) desc.add_floats(value);
  } else {
    for (const T value : values) desc.add_ints(value);
  }
}

}  // namespace

Type from_desc(const proto::Type& desc) { return type_from_desc(desc, 0); }

Type checked_type(const proto::TensorDesc& desc) {
  Type type(dtype_from_desc(desc.dtype()), shape_from_desc(desc.shape()));
  checked_bytes(type.dtype(), type.shape());
  const int listed = desc.ints_size() + desc.floats_size() + desc.strings_size();
  if (!desc.weights().empty()) {
    if (listed > 0 || !desc.raw().empty()) fail("a tensor that has `weights` has no other values");
    return type;
  }
  if (!desc.raw().empty()) {
    if (listed > 0) fail("a tensor's values go in one field, but both `raw` and a list are set");
    check_raw(desc.raw(), type);
    return type;
  }
  visit_any(type.dtype(), [&]<class T>() {
    constexpr bool kIsText = std::same_as<T, std::string>;
    if (listed_values<T>(desc).size() != listed) {
      const char* number_field = FloatElement<T> ? "floats" : "ints";
      fail("{} values go in `{}`", to_string(type.dtype()), kIsText ? "strings" : number_field);
    }
    if constexpr (!kIsText) check_listed_range<T>(desc);
  });
  if (listed != 1 && listed != type.shape().count()) {
    fail("{} needs {}, not {}", to_string(type), counted(type.shape().count(), "value"), listed);
  }
  return type;
}

Tensor from_desc(const proto::TensorDesc& desc) {
  const Type type = checked_type(desc);
  if (!desc.weights().empty()) fail("a tensor here cannot have `weights`");
  Tensor tensor = uninitialized(type.dtype(), type.shape());
  if (!desc.raw().empty()) {
    std::memcpy(writable_elements(tensor), desc.raw().data(), desc.raw().size());
    return tensor;
  }
  visit_any(type.dtype(), [&]<class T>() {
    const auto& values = listed_values<T>(desc);
    if constexpr (std::same_as<T, std::string>) {
      if (values.size() == 1) charge_text(tensor, tensor.count() * text_bytes(values[0]));
    }
    if (values.size() == 1) {
      std::fill_n(writable_elements<T>(tensor), tensor.count(), static_cast<T>(values[0]));
    } else {
      std::transform(values.begin(), values.end(), writable_elements<T>(tensor),
                     [](const auto& value) { return static_cast<T>(value); });
    }
  });
  return tensor;
}

Attribute from_desc(const proto::Attribute& desc) {
  const bool has_dtype = desc.dtype() != proto::DTYPE_UNSPECIFIED;
  if (!desc.ints().empty() + !desc.floats().empty() + !desc.strings().empty() + has_dtype > 1) {
    fail("an attribute has only one of ints, floats, strings and dtype");
  }
  Attribute attribute;
  attribute.ints.assign(desc.ints().begin(), desc.ints().end());
  attribute.floats.assign(desc.floats().begin(), desc.floats().end());
  attribute.strings.assign(desc.strings().begin(), desc.strings().end());
  if (has_dtype) attribute.dtype = dtype_from_desc(desc.dtype());
  return attribute;
}

proto::Type to_desc(const Type& type) {
  proto::Type desc;
  switch (type.kind()) {
    case Type::Kind::kTensor:
      desc.set_dtype(static_cast<proto::DType>(type.dtype()));
      desc.mutable_shape()->Add(type.shape().begin(), type.shape().end());
      break;
    case Type::Kind::kChannel: {
      proto::ChannelType& channel = *desc.mutable_channel();
      for (const Type& element : type.elements()) *channel.add_elements() = to_desc(element);
      break;
    }
    case Type::Kind::kList:
      *desc.mutable_list() = to_desc(type.elements()[0]);
      break;
    case Type::Kind::kResource:
      desc.set_resource(type.resource_kind());
      break;
  }
  return desc;
}

proto::TensorDesc to_desc(const Tensor& tensor) {
  proto::TensorDesc desc;
  desc.set_dtype(static_cast<proto::DType>(tensor.dtype()));
  desc.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  visit_any(tensor.dtype(), [&]<class T>() { write_values(tensor.values<T>(), desc); });
  return desc;
}

proto::Attribute to_desc(const Attribute& attribute) {
  proto::Attribute desc;
  desc.mutable_ints()->Add(attribute.ints.begin(), attribute.ints.end());
  desc.mutable_floats()->Add(attribute.floats.begin(), attribute.floats.end());
  desc.mutable_strings()->Add(attribute.strings.begin(), attribute.strings.end());
  if (attribute.dtype) desc.set_dtype(static_cast<proto::DType>(*attribute.dtype));
  return desc;
}

const proto::Collective* collective_of(const proto::OpDesc& op) {
  if (op.has_all_reduce()) return &op.all_reduce();
  if (op.has_broadcast()) return &op.broadcast();
  if (op.has_all_gather()) return &op.all_gather();
  return op.has_barrier() ? &op.barrier() : nullptr;
}

std::string op_name(const proto::OpDesc& op) {
  return std::string(proto::OpDesc::descriptor()->FindFieldByNumber(op.op_case())->name());
}

}  // namespace sluice
