// A program's constants remember what kernels work out from them, such as weights in the order that
// a loop reads them. That lasts as long as the constant does, and is shared by all threads.
#pragma once

#include <string_view>

#include "base/function_ref.h"
#include "sluice/tensor.h"

namespace sluice {

// The same elements, which nothing will write to again.
Tensor as_constant(Tensor tensor);
bool is_constant(const Tensor& tensor);

// The result of `make`, which must follow from `tensor` and `form` alone. For a constant it is
// kept, and for any other tensor made anew.
Tensor prepared(const Tensor& tensor, std::string_view form, FunctionRef<Tensor()> make);

}  // namespace sluice
