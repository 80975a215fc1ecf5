// Which scalars of the frame are in registers. A slot is written only when its register is needed
// for another, before a call, or on the way back to the interpreter; and not at all if nothing will
// read it.
//
// A FLOAT32 is a single in its register, though its slot holds a double.
#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <span>

#include "native/outline.h"
#include "native/x86/assembler.h"

namespace sluice::native {

class RegisterCache {
 public:
  static constexpr int kIntegers = 9;
  static constexpr int kReals = 13;
  static constexpr int kPlaces = kIntegers + kReals;
  static constexpr Slot kNone = kReturnSlot;

  struct State {
    bool operator==(const State&) const = default;

    std::array<Slot, kPlaces> slots{};  // In each register, integers first. No slot is in two.
    std::bitset<kPlaces> unsaved;       // Dirty: the frame may have an older value.
  };

  RegisterCache(Assembler& assembler, const Outline& outline) : x_(assembler), outline_(outline) {}

  void begin_block(const BlockPlan& block);
  // The registers that an instruction asks for stay as they are until the next call of this.
  void stand_before(uint32_t instruction) {
    position_ = instruction;
    ++clock_;
  }

  DType dtype(Slot slot) const { return block_->slots[slot].dtype; }
  bool is_real(Slot slot) const { return is_float(dtype(slot)); }
  bool is_single(Slot slot) const { return dtype(slot) == DType::kFloat32; }
  bool is_object(Slot slot) const { return block_->slots[slot].is_object; }
  std::optional<Word> literal(Slot slot) const;
  // A literal integer that an instruction can hold.
  std::optional<int32_t> immediate(Slot slot) const;
  bool is_dead_before(uint32_t instruction, Slot slot) const {
    return outline_.is_dead_before(instruction, slot, block_->slots[slot]);
  }

  // The methods below preserve the flags, and use no scratch register but xmm14.

  // The register with the slot's value, which is loaded if need be.
  Reg64 integer(Slot slot) { return integer_at(loaded(slot)); }
  Xmm real(Slot slot) { return real_at(loaded(slot)); }
  // The register for the slot's next value, which may be an operand's. No exit may follow.
  Reg64 integer_result(Slot slot) { return integer_at(overwritten(slot)); }
  Xmm real_result(Slot slot) { return real_at(overwritten(slot)); }

  // These move a word between a slot and somewhere else.
  void copy_out(const Address& to, Slot slot) { store(to, loaded(slot)); }
  void copy_in(Slot slot, const Address& from) { load(overwritten(slot), slot, from); }

  // Brings the frame up to date.
  void save(Slot slot);
  void save_all();
  // Evicts the caller-saved registers. They keep their contents until the call.
  void prepare_for_call();
  void clear();
  // For a slot that something else has written.
  void forget(Slot slot);

  const State& state() const { return held_; }
  void assume(const State& state) { held_ = state; }
  // Whether change_to() would have nothing to do on the way to that instruction.
  bool fits(const State& wanted, uint32_t instruction) const;
  void change_to(const State& wanted);

  // For the first path to reach the instruction: the present state, without what is dead there.
  State state_before(uint32_t instruction) const;
  // Adjusts such a state to save this path loads and stores, as far as the earlier paths allow.
  void meet(State& state) const;
  // The state for a loop head: as many of `slots` as leave enough registers for computing.
  State state_for(std::span<const Outline::HotSlot> slots) const;
  // These slots are the last to give up their registers.
  void favour(const State& state) { favoured_ = state; }

 private:
  static Reg64 integer_at(int place);
  static Xmm real_at(int place) { return Xmm(place - kIntegers); }
  int placed(Slot slot);
  int loaded(Slot slot);
  int overwritten(Slot slot);
  void load(int place, Slot slot, const Address& from);
  void store(const Address& to, int place);
  void save_place(int place);
  void vacate(int place);

  Assembler& x_;
  const Outline& outline_;
  const BlockPlan* block_ = nullptr;
  uint32_t position_ = 0;
  State held_;
  State favoured_;
  std::array<uint64_t, kPlaces> last_use_{};
  uint64_t clock_ = 1;
};

}  // namespace sluice::native
