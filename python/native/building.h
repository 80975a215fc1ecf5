// What the bindings of the builder, its ops and its streams share. All of it needs the GIL.
#pragma once

#include "bindings.h"
#include "sluice/stream.h"

namespace sluice::python {

struct PyStream {
  PyStream(const Stream& stream, Builder& builder) : builder(nb::find(builder)), stream(stream) {}
  PyStream with(const Stream& next) const { return {next, nb::cast<Builder&>(builder)}; }

  nb::object builder;  // It keeps the builder alive.
  Stream stream;
};

// A constant's value. As in the format, a Python float is FLOAT32, also in a list.
Tensor constant_of(nb::handle object);
// A Var or a number as it is, and anything else as a constant.
Operand operand(Builder& builder, nb::handle object);
std::vector<Operand> operands(Builder& builder, nb::handle objects);
// Likewise, but a number becomes a constant too.
Var variable(Builder& builder, nb::handle object);

// That of the first Var, or null.
Builder* builder_among(nb::handle objects);

using MaybeVar = const std::optional<Var>&;
inline Var or_nothing(MaybeVar var) { return var ? *var : Var(); }
inline nb::any unpacked(const std::vector<Var>& vars) { return unpacked(nb::list(nb::cast(vars))); }

// The callable takes Vars, and returns None, a value, or a tuple or list of them. It is borrowed.
Function function_of(nb::handle callable);
// The builder owns the object from now on.
inline nb::handle kept_in(Builder& builder, nb::handle object) {
  // One that Python did not make lasts for a single call.
  if (const nb::object owner = nb::find(builder)) kept_by(owner).append(object);
  return object;
}

// Lends Python a callback of the builder's, which Python may keep for longer than it is valid.
template <class Callback>
class LentCallback {
 public:
  // It points to null once the LentCallback is gone.
  using Handle = std::shared_ptr<const Callback*>;

  explicit LentCallback(const Callback& callback)
      : handle_(std::make_shared<const Callback*>(&callback)) {}
  LentCallback(const LentCallback&) = delete;
  LentCallback& operator=(const LentCallback&) = delete;
  ~LentCallback() { *handle_ = nullptr; }

  const Handle& handle() const { return handle_; }

 private:
  Handle handle_;
};

// What a function has returned, as a sequence: a tuple or a list is itself.
inline nb::object as_several(const nb::object& returned) {
  const bool is_several = nb::isinstance<nb::tuple>(returned) || nb::isinstance<nb::list>(returned);
  return is_several ? returned : nb::make_tuple(returned);
}

// For a callback of the builder's, which may be on the stack of an open body.
void on_python_stack(FunctionRef<void()> work);

}  // namespace sluice::python
