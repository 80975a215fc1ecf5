// Builder functions for lists of tensors or of channels. A list is a value: each function returns a
// new list, and copies nothing if the old list is not used again. A negative position counts from
// the end, and one that is out of range fails the run.
//
//     Var states = empty_list(b, h.type());
//     b.repeat(steps, [&] { h = cell(h); states = list_append(states, h); });
//     const Var all = stack_list(states);
#pragma once

#include <vector>

#include "sluice/var.h"

#pragma GCC visibility push(default)
namespace sluice {

/// A variable, as from Builder::var(). Sizes that are -1 in `item` may differ between the items.
Var empty_list(Builder& builder, const Type& item, Origin origin = {});
/// There must be at least one item.
Var make_list(const std::vector<Operand>& items, Origin origin = {});

Var list_length(const Operand& list);
Var list_at(const Operand& list, const Operand& position);
Var list_append(const Operand& list, const Operand& item);
/// Before the item at `position`.
Var list_insert(const Operand& list, const Operand& position, const Operand& item);
Var list_replace(const Operand& list, const Operand& position, const Operand& item);
Var list_erase(const Operand& list, const Operand& position = -1);

/// As concat() and stack(). An empty list fails the run.
Var concat_list(const Operand& list, int axis = 0);
Var stack_list(const Operand& list, int axis = 0);

}  // namespace sluice
#pragma GCC visibility pop
