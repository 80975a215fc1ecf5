// What bindings for another language need beyond the public headers. The library exports it, but it
// is not installed: bindings are built together with the library.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "sluice/builder.h"
#include "sluice/kernels/descriptor.h"

#pragma GCC visibility push(default)
namespace sluice::detail {

// Whether Var::assign() may write to it.
bool is_assignable(const Var& var);

// Adds an else branch to the if_else() that has just been emitted without one.
void add_otherwise(Builder& builder, const Function& otherwise, Origin origin);

// As Builder::select(), for cases that `add_all` gives one at a time. Each body is built as its
// case is added. Ops that are emitted between the cases come before the select.
using AddCase = std::function<void(const Case&)>;
void select_case_by_case(Builder& builder, const std::function<void(const AddCase&)>& add_all,
                         SelectOptions options, Origin origin);

// Wraps a stage's function, which a stream calls again for each loop. A later call is refused if it
// emits different ops than the first, e.g. because a name that it uses was rebound.
Function unchanging(Builder& builder, const Function& function);

// Builder::fail(), for any number of values.
void emit_fail(Builder& builder, std::string_view message, const std::vector<Operand>& values,
               Origin origin);

// Adds a user's kernel to those that the builder has, unless it is there. Returns its name, with a
// suffix if another kernel had taken that.
std::string add_kernel(Builder& builder, const std::shared_ptr<const Kernel>& kernel);

// Converts in the same way as a feed. Throws Error if a value would change.
Tensor converted(const Tensor& tensor, DType dtype);

}  // namespace sluice::detail
#pragma GCC visibility pop
