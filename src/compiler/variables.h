#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/plan.h"
#include "ir/ir.h"

namespace sluice {

// The slots of one block's frame: its variables, literals and temporaries.
class Variables {
 public:
  struct Variable {
    std::string name;  // Empty for a temporary or a literal.
    std::optional<Type> type;
    Word initial{};
    SavedSlot::Part part = SavedSlot::Part::kVariable;
    SiteId loop = 0;
    bool is_literal = false;
    bool is_local = true;  // As in SlotContent.
    bool outlasts_failure = false;
    uint32_t written_in = 0;  // The last stretch between labels that wrote it, from 1.
  };

  explicit Variables(const ir::Block& block);

  const std::vector<Variable>& all() const { return variables_; }
  const Variable& operator[](Slot slot) const { return variables_[slot]; }
  bool is_object(Slot slot) const { return SlotType(*variables_[slot].type).is_object; }
  bool has_slot(const ir::Variable& variable) const { return slots_[variable.number] != kNoSlot; }

  // The slot of a variable, or of a literal that is not an object.
  Slot of(const ir::Value& value);
  Slot temporary(const Type& type);
  Slot loop_state(const Type& type, SiteId loop, SavedSlot::Part part);
  Slot literal(const Tensor& scalar);
  void note_write(Slot slot, uint32_t stretch) { variables_[slot].written_in = stretch; }
  void note_read(Slot slot, uint32_t stretch) {
    variables_[slot].is_local &= variables_[slot].written_in == stretch;
  }
  void share_across_labels(Slot slot) { variables_[slot].is_local = false; }
  void mark_outlasting_failure(Slot slot) { variables_[slot].outlasts_failure = true; }
  void mark_cache(Slot slot) { variables_[slot].part = SavedSlot::Part::kCache; }

 private:
  static constexpr Slot kNoSlot = kReturnSlot;

  std::vector<Variable> variables_;
  std::vector<Slot> slots_;  // By the number of a variable.
  std::map<std::pair<DType, int64_t>, Slot> literals_;
};

}  // namespace sluice
