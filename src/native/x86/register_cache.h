// Which scalars of the frame are in registers too. Every write also goes to the frame: a store
// delays nothing that follows it, and so a register can be forgotten at any moment, and the code
// can return to the interpreter from anywhere.
//
// A FLOAT32 is a single in its register, though its slot holds a double.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "native/x86/assembler.h"

namespace sluice::native {

class RegisterCache {
 public:
  static constexpr int kIntegers = 9;
  static constexpr int kReals = 13;
  static constexpr Slot kNone = kReturnSlot;
  // The slot in each register, integers first. No slot is in two.
  using State = std::array<Slot, kIntegers + kReals>;

  explicit RegisterCache(Assembler& assembler) : x_(assembler) {}

  void begin_block(const BlockPlan& block);
  // The registers that one instruction asks for stay as they are until the next begins.
  void begin_instruction() { ++clock_; }

  DType dtype(Slot slot) const { return block_->slots[slot].dtype; }
  bool is_real(Slot slot) const { return is_float(dtype(slot)); }
  bool is_single(Slot slot) const { return dtype(slot) == DType::kFloat32; }
  std::optional<Word> literal(Slot slot) const;
  // A literal integer that an instruction can hold.
  std::optional<int32_t> immediate(Slot slot) const;

  // The register with the slot's value, which is loaded if need be.
  Reg64 integer(Slot slot) { return integer_at(loaded(slot)); }
  Xmm real(Slot slot) { return real_at(loaded(slot)); }
  // The register for the slot's next value. It may be an operand's. store() follows.
  Reg64 integer_result(Slot slot) { return integer_at(placed(slot)); }
  Xmm real_result(Slot slot) { return real_at(placed(slot)); }
  void store(Slot slot);

  void forget(Slot slot);
  // Of those that a called function need not keep.
  void forget_after_call();

  // None of these changes the flags.
  const State& state() const { return held_; }
  void assume(const State& state) { held_ = state; }
  void change_to(const State& wanted);
  // Leaves in `state` only the slots that are in some register now.
  void narrow(State& state) const;

  // With as many of these as leave room for computing.
  State state_for(std::span<const Slot> slots) const;
  // These slots are the last to give up their registers.
  void favour(const State& state) { favoured_ = state; }

 private:
  Reg64 integer_at(int place) const;
  static Xmm real_at(int place) { return Xmm(place - kIntegers); }
  int find(Slot slot) const;
  int placed(Slot slot);
  int loaded(Slot slot);
  void load(int place, Slot slot);

  Assembler& x_;
  const BlockPlan* block_ = nullptr;
  State held_{};
  State favoured_{};
  std::array<uint64_t, kIntegers + kReals> last_use_{};
  uint64_t clock_ = 1;
};

}  // namespace sluice::native
