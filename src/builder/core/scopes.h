#pragma once

#include "sluice/builder.h"

namespace sluice::building {

// As Builder::try_scope(), without a deadline, values or an error; so it does not contain running
// out of memory. Returns its `ok`.
Var emit_contained(Builder& builder, const Function& body, Origin origin);

// As FLOAT64.
Var as_real(Builder& builder, const Operand& number);

}  // namespace sluice::building
