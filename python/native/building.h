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

// Converts to a constant's value. As in the program format, Python floats become FLOAT32.
Tensor constant_of(nb::handle object);
// Passes a Var or a number through, and makes anything else a constant.
Operand operand(Builder& builder, nb::handle object);
std::vector<Operand> operands(Builder& builder, nb::handle objects);
// Like operand(), but a number becomes a constant too.
Var variable(Builder& builder, nb::handle object);

// Returns the builder of the first Var among `objects`, or null.
Builder* builder_among(nb::handle objects);

using MaybeVar = const std::optional<Var>&;
inline Var or_nothing(MaybeVar var) { return var ? *var : Var(); }
inline nb::any unpacked(const std::vector<Var>& vars) { return unpacked(nb::list(nb::cast(vars))); }

// `callable` is borrowed. It takes Vars, and returns None, a value, or a tuple or list of values.
Function function_of(nb::handle callable);
// Makes the builder keep `object` alive, and returns `object`.
inline nb::handle kept_in(Builder& builder, nb::handle object) {
  // A builder that Python did not make lasts for a single call, so it need keep nothing.
  if (const nb::object owner = nb::find(builder)) kept_by(owner).append(object);
  return object;
}

// Lends a builder callback to Python, which may keep the handle after the callback has expired.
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

// Wraps a function's return value in a tuple, unless it is already a tuple or a list.
inline nb::object as_several(const nb::object& returned) {
  const bool is_several = nb::isinstance<nb::tuple>(returned) || nb::isinstance<nb::list>(returned);
  return is_several ? returned : nb::make_tuple(returned);
}

// Runs `work` on the thread's own stack. Builder callbacks need this to call Python, since they may
// be running on a PausedCall's stack.
void on_python_stack(FunctionRef<void()> work);

}  // namespace sluice::python
