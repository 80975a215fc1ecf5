#pragma once

#include <concepts>
#include <span>
#include <string>
#include <vector>

#include "sluice/detail/object.h"
#include "sluice/tensor.h"

#pragma GCC visibility push(default)
namespace sluice {

/// A feed, a result or part of a message: a tensor, a list or a channel. Copies are cheap.
/// Asking for another kind than kind() throws Error.
class Value {
 public:
  Value() = default;
  template <std::convertible_to<Tensor> T>
  Value(T&& tensor) : tensor_(std::forward<T>(tensor)) {}
  Value(const Value&) = default;
  Value(Value&&) noexcept = default;
  Value& operator=(const Value&) = default;
  Value& operator=(Value&&) noexcept = default;
  // Most values that a kernel call destroys are empty. Inlining lets the compiler see that.
  [[gnu::always_inline]] ~Value() = default;
  static Value list(std::vector<Value> items);

  bool has_value() const { return tensor_.has_value() || object_; }
  Type::Kind kind() const { return kind_; }

  const Tensor& tensor() const& {
    if (!tensor_.has_value()) refuse_as_tensor();
    return tensor_;
  }
  Tensor tensor() &&;
  /// The only element of a tensor.
  template <Element T>
  T item() const {
    return tensor().item<T>();
  }
  /// The items of a list.
  std::span<const Value> items() const;

 private:
  friend struct detail::Access;

  [[noreturn, gnu::cold]] static void refuse_as_tensor();

  Type::Kind kind_ = Type::Kind::kTensor;
  Tensor tensor_;
  detail::Ref<detail::Object> object_;
};

/// As the command line prints it.
std::string to_string(const Value& value);

}  // namespace sluice
#pragma GCC visibility pop
