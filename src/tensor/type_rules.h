// How types relate to each other and to values. Channels match only exactly, since a handle both
// sends and receives; tensors and lists may differ in what is known of their sizes.
#pragma once

#include "sluice/type.h"
#include "sluice/value.h"

namespace sluice {

// Whether the type is a channel or a list of channels.
inline bool holds_channels(const Type& type) {
  return (type.kind() == Type::Kind::kList ? type.elements()[0] : type).kind() ==
         Type::Kind::kChannel;
}

// Same rank, and every size is equal or unknown on one side.
bool sizes_agree(const Shape& a, const Shape& b);

// Same kind, dtype and rank: what all the values of one variable have in common.
bool same_but_for_sizes(const Type& a, const Type& b);

// Whether one value could have both types: every size is equal, or unknown on one side.
bool compatible(const Type& a, const Type& b);

// For types that are the same except for sizes: keeps the sizes that agree, and makes the rest -1.
Type widen(const Type& a, const Type& b);

// What all_gather makes of tensors of this type.
Type gathered_type(const Type& type);

// Whether a value of this type can have the wrong sizes for it.
bool has_fixed_size(const Type& type);

// Given a value of the type's kind, dtype and rank: throws Error unless it has the fixed sizes too.
void check_sizes(const Value& value, const Type& type);

// Converts a number tensor to `dtype` if no value changes, or from float to float without
// overflow. Otherwise throws Error, naming the first value that would change.
Tensor convert_exactly(const Tensor& tensor, DType dtype);

}  // namespace sluice
