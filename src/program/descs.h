// Between the format's messages and sluice's own types. Reading throws Error with the cause, and
// leaves naming the place to the caller.
#pragma once

#include "program/schema.h"
#include "sluice/attribute.h"
#include "sluice/tensor.h"
#include "sluice/type.h"

namespace sluice {

Type from_desc(const proto::Type& desc);
Tensor from_desc(const proto::TensorDesc& desc);
Attribute from_desc(const proto::Attribute& desc);

// The type that from_desc(desc) would have. Makes all the same checks, but allocates nothing.
Type checked_type(const proto::TensorDesc& desc);

proto::Type to_desc(const Type& type);
// Exact in text, JSON and binary alike.
proto::TensorDesc to_desc(const Tensor& tensor);
proto::Attribute to_desc(const Attribute& attribute);

// Null if the op is no collective.
const proto::Collective* collective_of(const proto::OpDesc& op);
// The name of the op's field, such as "all_reduce". The op must not be empty.
std::string op_name(const proto::OpDesc& op);

}  // namespace sluice
