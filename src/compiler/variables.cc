#include "compiler/variables.h"

#include <bit>

namespace sluice {

Variables::Variables(const ir::Block& block) : slots_(block.variables.size(), kNoSlot) {
  static_assert(kReturnSlot == 0 && kScratchSlot == 1);
  temporary(DType::kInt64);
  temporary(DType::kInt64);
}

Slot Variables::of(const ir::Value& value) {
  if (value.is_literal()) return literal(value.constant);
  Slot& slot = slots_[value.variable->number];
  if (slot == kNoSlot) {
    slot = variables_.size();
    variables_.push_back({.name = value.variable->name, .type = value.type});
  }
  return slot;
}

Slot Variables::temporary(const Type& type) {
  variables_.push_back({.type = type});
  return variables_.size() - 1;
}

Slot Variables::loop_state(const Type& type, SiteId loop, SavedSlot::Part part) {
  variables_.push_back({.type = type, .part = part, .loop = loop, .is_local = false});
  return variables_.size() - 1;
}

Slot Variables::literal(const Tensor& scalar) {
  const Word word = to_word(scalar, Type(scalar.dtype()));
  const auto [entry, added] =
      literals_.try_emplace({scalar.dtype(), std::bit_cast<int64_t>(word)}, variables_.size());
  if (added) variables_.push_back({.type = scalar.dtype(), .initial = word, .is_literal = true});
  return entry->second;
}

}  // namespace sluice
