#pragma once

#include <algorithm>
#include <functional>
#include <initializer_list>
#include <span>
#include <string>
#include <vector>

#include "sluice/detail/object.h"
#include "sluice/type.h"

#pragma GCC visibility push(default)
namespace sluice {

namespace detail {
class TensorBody;
}

/// A row-major array with value semantics. A copy shares the buffer until either side writes, so
/// copying costs the same at any size. Different Tensor objects may be used from different threads
/// even while they share a buffer, and a tensor may outlive the executor that made it.
/// Asking for elements of another type than dtype() throws Error.
class Tensor {
 public:
  /// Holds no value, like a tensor that was moved from. Only has_value() and assignment are valid.
  Tensor() = default;

  /// A scalar.
  template <Element T>
  Tensor(T value) : Tensor(zeros(kDTypeOf<T>, {})) {
    mutable_values<T>()[0] = std::move(value);
  }
  Tensor(const char* text) : Tensor(std::string(text)) {}

  /// Copies `values`, which must be as many as `shape` holds.
  template <Element T>
  Tensor(const Shape& shape, const std::vector<T>& values)
      : Tensor(for_values(kDTypeOf<T>, shape, values.size())) {
    std::copy(values.begin(), values.end(), mutable_values<T>().begin());
  }
  template <Element T>
  Tensor(const Shape& shape, std::initializer_list<T> values)
      : Tensor(shape, std::vector<T>(values)) {}

  static Tensor zeros(DType dtype, const Shape& shape);

  /// Uses `data` without copying, and never writes to it: a write goes to a copy. The caller keeps
  /// it unchanged until `release` is called, once, on whichever thread drops the last reference.
  /// Throws InvalidInput, without calling `release`, for STRING or for misaligned data.
  static Tensor borrow(DType dtype, const Shape& shape, const void* data,
                       std::function<void()> release = {});
  /// As borrow(), except that sluice may write to `data`.
  static Tensor adopt(DType dtype, const Shape& shape, void* data, std::function<void()> release);

  bool has_value() const { return static_cast<bool>(body_); }
  DType dtype() const;
  const Shape& shape() const;
  /// The number of elements.
  int64_t count() const;

  /// Valid until this tensor is written to, assigned or destroyed.
  template <Element T>
  std::span<const T> values() const {
    return {static_cast<const T*>(data(kDTypeOf<T>)), static_cast<size_t>(count())};
  }
  /// First copies the buffer if it is shared or borrowed. Valid until this tensor is copied,
  /// assigned or destroyed.
  template <Element T>
  std::span<T> mutable_values() {
    return {static_cast<T*>(mutable_data(kDTypeOf<T>)), static_cast<size_t>(count())};
  }
  /// The only element; throws Error unless there is exactly one.
  template <Element T>
  T item() const {
    return *static_cast<const T*>(only_item(kDTypeOf<T>));
  }

  /// The same buffer under another shape with as many elements.
  Tensor reshaped(const Shape& shape) const;

  /// True if dtype, shape and every element are equal.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  friend struct detail::Access;

  static Tensor for_values(DType dtype, const Shape& shape, size_t count);
  const void* data(DType expected) const;
  void* mutable_data(DType expected);
  const void* only_item(DType expected) const;

  detail::Ref<detail::TensorBody> body_;
};

bool operator==(const Tensor& a, const Tensor& b);

/// As the command line prints it: "3", "true", "[[1, 2], [3, 4]]"; large tensors are abridged.
std::string to_string(const Tensor& tensor);

}  // namespace sluice
#pragma GCC visibility pop
