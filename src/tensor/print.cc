// Tensors and values as text.
#include "base/text.h"
#include "tensor/body.h"
#include "tensor/dtype.h"
#include "tensor/number_text.h"

namespace sluice {
namespace {

constexpr int64_t kMostShownWhole = 100;
constexpr int64_t kShownWhenAbridged = 6;

template <class T>
std::string element_text(const T& value) {
  if constexpr (std::same_as<T, std::string>) {
    return quote(value);
  } else if constexpr (std::same_as<T, bool>) {
    return value ? "true" : "false";
  } else {
    std::string text;
    append_number(text, value);
    return text;
  }
}

template <class T>
std::string nested_text(const T*& next, const Shape& shape, int axis) {
  if (axis == shape.rank()) return element_text(*next++);
  std::vector<std::string> parts(shape[axis]);
  for (std::string& part : parts) part = nested_text(next, shape, axis + 1);
  return "[" + join(parts) + "]";
}

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.has_value()) return "<no value>";
  const Shape& shape = tensor.shape();
  if (tensor.dtype() == DType::kString && shape.rank() == 0) return tensor.item<std::string>();
  if (tensor.count() == 0) return "[]";
  return visit_any(tensor.dtype(), [&]<class T>() {
    const T* next = elements<T>(tensor);
    if (tensor.count() <= kMostShownWhole) return nested_text(next, shape, 0);
    std::string text = to_string(Type(tensor.dtype(), shape)) + " [";
    for (int64_t i = 0; i < kShownWhenAbridged; ++i) text += element_text(next[i]) + ", ";
    return text + "..., " + element_text(next[tensor.count() - 1]) + "]";
  });
}

std::string to_string(const Value& value) {
  if (!value.has_value()) return "<no value>";
  if (value.kind() == Type::Kind::kTensor) return to_string(value.tensor());
  if (value.kind() == Type::Kind::kChannel) return "<channel>";
  if (value.kind() == Type::Kind::kResource) return "<resource>";
  const std::span<const Value> items = value.items();
  const bool abridged = std::ssize(items) > kMostShownWhole;
  std::vector<std::string> parts;
  for (const Value& item : abridged ? items.first(kShownWhenAbridged) : items) {
    parts.push_back(to_string(item));
  }
  if (abridged) parts.push_back(fmt::format("... {} in all", items.size()));
  return "[" + join(parts) + "]";
}

}  // namespace sluice
