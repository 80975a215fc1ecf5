// What bindings for another language need beyond the public headers. The library exports it, but it
// is not installed: bindings are built together with the library.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "sluice/builder.h"
#include "sluice/kernel.h"

#pragma GCC visibility push(default)
namespace sluice::detail {

// Whether Var::assign() may write to it.
bool is_assignable(const Var& var);

// Gives the if_else() that has just been emitted, without an `otherwise`, that branch.
void add_otherwise(Builder& builder, const Function& otherwise, Origin origin);

// As Builder::select(), for cases that `add_all` gives one at a time. Each body is built as its
// case is added. Ops that are emitted between the cases come before the select.
using AddCase = std::function<void(const Case&)>;
void select_case_by_case(Builder& builder, const std::function<void(const AddCase&)>& add_all,
                         SelectOptions options, Origin origin);

// The same function, for a stage. A stream calls it again for each loop, and a later call is
// refused if it emits other ops than the first, as when a name that it uses has been given another
// value.
Function unchanging(Builder& builder, const Function& function);

// Builder::fail(), for any number of values.
void emit_fail(Builder& builder, std::string_view message, const std::vector<Operand>& values,
               Origin origin);

// Adds a user's kernel to those that the builder has, unless it is there. Returns its name, with a
// suffix if another kernel had taken that.
std::string add_kernel(Builder& builder, const std::shared_ptr<const Kernel>& kernel);

// As a feed is converted. Throws Error if a value would change.
Tensor converted(const Tensor& tensor, DType dtype);

}  // namespace sluice::detail
#pragma GCC visibility pop
