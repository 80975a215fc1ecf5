#include "sluice/type.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "tensor/dtype.h"

namespace sluice {

std::string_view to_string(DType dtype) {
  return is_dtype(dtype) ? row_of(dtype).name : "an unknown dtype";
}

Shape::Shape(std::span<const int64_t> sizes) {
  for (const int64_t size : sizes) push_back(size);
}

void Shape::push_back(int64_t size) {
  if (rank_ == kMaxRank) fail("a tensor may have at most {} dimensions", kMaxRank);
  sizes_[rank_++] = size;
}

int64_t Shape::count() const {
  int64_t product = 1;
  for (const int64_t size : *this) {
    if (size < 0) return -1;
    if (__builtin_mul_overflow(product, size, &product)) {
      fail("the shape {} holds too many elements", to_string(*this));
    }
  }
  return product;
}

bool operator==(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end());
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape) sizes.push_back(std::to_string(size));
  return "[" + join(sizes) + "]";
}

Type Type::channel(std::vector<Type> elements) {
  Type type(Kind::kChannel);
  type.elements_ = std::move(elements);
  return type;
}

Type Type::list(Type element) {
  Type type(Kind::kList);
  type.elements_.push_back(std::move(element));
  return type;
}

Type Type::resource(std::string kind) {
  Type type(Kind::kResource);
  type.resource_kind_ = std::move(kind);
  return type;
}

bool operator==(const Type& a, const Type& b) {
  return a.kind_ == b.kind_ && a.dtype_ == b.dtype_ && a.shape_ == b.shape_ &&
         a.elements_ == b.elements_ && a.resource_kind_ == b.resource_kind_;
}

std::string to_string(const Type& type) {
  if (type.is_scalar()) return std::string(to_string(type.dtype()));
  if (type.is_tensor()) return std::string(to_string(type.dtype())) + to_string(type.shape());
  if (type.kind() == Type::Kind::kResource) return "resource<" + type.resource_kind() + ">";
  std::vector<std::string> elements;
  for (const Type& element : type.elements()) elements.push_back(to_string(element));
  return (type.kind() == Type::Kind::kList ? "list<" : "channel<") + join(elements) + ">";
}

}  // namespace sluice
