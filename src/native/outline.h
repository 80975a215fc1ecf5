// What must be known of a plan's instructions before any is translated: which of them native code
// performs, where loops begin, and where it pays for the interpreter to hand over.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/plan.h"

namespace sluice::native {

// How native code deals with an instruction.
enum class Treatment : uint8_t {
  kInterpret,  // It returns to the interpreter.
  kInline,     // With scalars in registers, and no call.
  kCall,       // It calls a function or a block, or returns.
  kMessage,    // Inline if it passes through a buffer, and otherwise interpreted.
  kChain,      // A loop of vector instructions, for a shortcut's program.
  kFold,       // A loop over a short tensor, or else a call of the shortcut.
  kShortcut,   // It calls the kernel's shortcut.
};

class Outline {
 public:
  struct Place {
    Treatment treatment = Treatment::kInterpret;
    bool is_loop_head = false;  // Native code jumps back to here.
    bool is_resumed = false;    // The interpreter may resume here after an interpreted step.
    bool follows_message = false;
    NativeEntry entry = NativeEntry::kNever;
    uint32_t counted_by = 0;  // The kTurnCount that jumps back to here, if any.
  };
  struct HotSlot {
    Slot slot;
    bool is_written;
  };

  explicit Outline(const Plan& plan);

  const Place& operator[](uint32_t instruction) const { return places_[instruction]; }
  bool has_entries() const;

  // The time of one iteration in native code, in approximate interpreted instructions.
  int32_t cost_of_turn(uint32_t test) const;
  // The scalars to have in registers at the start of each iteration, most useful first.
  std::vector<HotSlot> hot_slots(uint32_t loop_head) const;
  // Whether the scalar's value before this instruction is certainly never read.
  bool is_dead_before(uint32_t instruction, Slot slot, const SlotContent& content) const;

 private:
  void mark_edges(uint32_t index);
  bool is_worth_entering(uint32_t index, bool passes_messages, int gain = 0, int steps = 0) const;

  const Plan& plan_;
  std::vector<Place> places_;
  std::vector<int64_t> cycles_before_{0};  // Prefix sums of estimated cycles.
};

inline bool is_turn(const Instruction& instruction) {
  return instruction.opcode == Opcode::kTurn || instruction.opcode == Opcode::kTurnIf ||
         instruction.opcode == Opcode::kTurnCount || instruction.opcode == Opcode::kTurnRecv;
}

// The field of an argument that is no literal object.
inline Field field_of(const Plan& plan, const Argument& argument) {
  return plan.fields[argument.field];
}

inline bool is_moved(const Plan& plan, const Argument& argument) {
  return !argument.literal.has_value() && field_of(plan, argument).mode == Field::Mode::kMove;
}

}  // namespace sluice::native
