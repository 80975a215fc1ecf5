#include "sluice/lists.h"

#include "sluice/builder.h"

namespace sluice {

Var empty_list(Builder& builder, const Type& item, Origin origin) {
  // The attributes keep the type in a saved program, whatever becomes of the list.
  Attributes attributes;
  if (item.is_tensor()) attributes["dtype"] = item.dtype();
  if (item.is_tensor() && !item.is_scalar()) attributes["shape"] = item.shape();
  const Type type = Type::list(item);
  const Var empty = builder.apply_all("sequence_empty", {}, attributes, {type}, origin)[0];
  return builder.var({empty, origin}, type);
}

Var make_list(const std::vector<Operand>& items, Origin origin) {
  return apply("sequence_construct", items, {}, origin);
}

Var list_length(const Operand& list) { return apply("sequence_length", {list}, {}, list.origin()); }
Var list_at(const Operand& list, const Operand& position) {
  return apply("sequence_at", {list, position}, {}, list.origin());
}
Var list_append(const Operand& list, const Operand& item) {
  return apply("sequence_insert", {list, item}, {}, list.origin());
}
Var list_insert(const Operand& list, const Operand& position, const Operand& item) {
  return apply("sequence_insert", {list, item, position}, {}, list.origin());
}
Var list_replace(const Operand& list, const Operand& position, const Operand& item) {
  return apply("sequence_replace", {list, item, position}, {}, list.origin());
}
Var list_erase(const Operand& list, const Operand& position) {
  return apply("sequence_erase", {list, position}, {}, list.origin());
}

Var concat_list(const Operand& list, int axis) {
  return apply("concat_from_sequence", {list}, {{"axis", axis}}, list.origin());
}
Var stack_list(const Operand& list, int axis) {
  return apply("concat_from_sequence", {list}, {{"axis", axis}, {"new_axis", true}}, list.origin());
}

}  // namespace sluice
