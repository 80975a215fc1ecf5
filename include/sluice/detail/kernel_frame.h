// The state of a KernelContext, and what of it is not for use outside sluice.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <typeinfo>

#include "sluice/attribute.h"
#include "sluice/value.h"

#pragma GCC visibility push(default)
namespace sluice::detail {

class KernelHost;

class KernelFrame {
 public:
  KernelFrame(KernelHost& host, const CheckedAttributes& attrs, std::span<Value> args,
              std::span<Value> out)
      : host_(host), attrs_(attrs), args_(args), out_(out) {}

  KernelHost& host() const { return host_; }
  std::span<Value> results() const { return out_; }

  /// For changing an argument before it is taken, so that a failure leaves it in its place.
  Value& untaken(int arg) const { return argument(arg); }

  /// As allocate(), unless an argument of this dtype and shape is exclusive: then the result shares
  /// that one's buffer, and is written through writable_elements(). For elementwise kernels.
  Tensor reuse_or_allocate(DType dtype, const Shape& shape);

  void* user_state(int arg, const std::type_info& type) const;
  void set_user_state(int out, const std::type_info& type, std::shared_ptr<void> state);

 protected:
  Value& argument(int index) const { return at(args_, index, "argument"); }
  Value& result(int index) const { return at(out_, index, "result"); }
  Object& live_resource(int arg) const;

  KernelHost& host_;
  const CheckedAttributes& attrs_;
  std::span<Value> args_;
  std::span<Value> out_;

 private:
  static Value& at(std::span<Value> values, int index, const char* noun) {
    if (static_cast<size_t>(index) >= values.size()) refuse_index(index, values.size(), noun);
    return values[index];
  }
  [[noreturn, gnu::cold]] static void refuse_index(int index, size_t count, const char* noun);
};

}  // namespace sluice::detail
#pragma GCC visibility pop
