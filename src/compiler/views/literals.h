// Values and types as the source language writes them, so that they read back exactly.
#pragma once

#include <string>

#include "ir/ir.h"

namespace sluice {

std::string type_text(const Type& type);
// Of a numeric scalar, without its dtype where that can be left out.
std::string number_text(const Tensor& scalar);
// Unless `is_whole`, a large tensor's values are left out and long strings are cut.
std::string tensor_literal(const ir::StoredTensor& tensor, bool is_whole);
std::string attribute_literal(const Attribute& attribute);

}  // namespace sluice
