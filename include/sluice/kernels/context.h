#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <typeinfo>
#include <utility>

#include "sluice/attribute.h"
#include "sluice/detail/kernel_frame.h"
#include "sluice/value.h"

#pragma GCC visibility push(default)
namespace sluice {

/// One call of a kernel, valid until its `compute` returns. The kernel owns its arguments: an
/// argument that the block will not read again arrives as the only reference to its buffer, so the
/// result may be written there. Throws Error for an index out of range, or for an argument of
/// another kind than was asked for.
class KernelContext : public detail::KernelFrame {
 public:
  using KernelFrame::KernelFrame;

  const CheckedAttributes& attrs() const { return attrs_; }
  int arg_count() const { return static_cast<int>(args_.size()); }
  int result_count() const { return static_cast<int>(out_.size()); }

  const Value& value(int arg) const { return argument(arg); }
  const Tensor& arg(int arg) const { return argument(arg).tensor(); }
  /// The only element of an integer, number or STRING tensor.
  int64_t integer(int arg) const;
  double real(int arg) const;
  const std::string& text(int arg) const;
  /// T is the type given to Kernels::add_resource(). Throws if the argument is the empty resource
  /// that a closed channel or a failed kernel leaves.
  template <class T>
  T& resource(int arg) const {
    if constexpr (std::derived_from<T, detail::Object>) {
      return static_cast<T&>(live_resource(arg));
    } else {
      return *static_cast<T*>(user_state(arg, typeid(T)));
    }
  }

  /// Moves the argument out, which leaves it without a value.
  Value take(int arg) { return std::move(argument(arg)); }
  /// As take(), but first copied if anyone else could see a write.
  Tensor take_writable(int arg);
  /// A tensor from the executor's pool, with indeterminate elements.
  Tensor allocate(DType dtype, const Shape& shape);

  void set(int index, Value value) { result(index) = std::move(value); }
  /// T is a type given to Kernels::add_resource().
  template <class T>
  void set_resource(int index, std::unique_ptr<T> state) {
    set_user_state(index, typeid(T), std::move(state));
  }

  /// The run's seed. A kernel that reads it must not declare Effects::kNone.
  uint64_t seed() const;
  /// Whether the block has been told to stop. A kernel that may take seconds polls it, and throws
  /// Cancelled.
  bool stopping() const;
};

}  // namespace sluice
#pragma GCC visibility pop
