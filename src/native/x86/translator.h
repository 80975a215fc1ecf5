// One pass over a plan's instructions, with a short emitter for each. The members are defined in
// translate.cc (the pass), control.cc, integers.cc, reals.cc, objects.cc, channels.cc and
// chains.cc.
#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "native/outline.h"
#include "native/x86/assembler.h"
#include "native/x86/real_ops.h"
#include "native/x86/register_cache.h"

namespace sluice::native {

class Translator : private Assembler {
 public:
  Translator(const Plan& plan, const Outline& outline) : plan_(plan), outline_(outline) {}

  Translation translate();

 private:
  using State = RegisterCache::State;

  // A place that is jumped to.
  struct Join {
    Label label;
    Label counting;  // For a counted loop's head: an entry that first takes the next index.
    State state;     // What every path to it has in the registers.
  };
  struct Exit {
    uint32_t instruction;
    State state;
    Label label;
  };
  // Of the flags after a comparison. The last two are for floats.
  enum class Condition : uint8_t { kEqual, kNotEqual, kLess, kLessEqual, kAbove, kAboveEqual };

  // translate.cc
  void gate();
  void translate_block(uint32_t block);
  void begin_instruction();
  void add_entry();
  void instruction(const Instruction& instruction);
  void kernel(const KernelCall& call, Treatment treatment);
  // A label that exits to the interpreter, which then performs the current instruction.
  Label& exit();
  void leave();
  // For rare paths, which are emitted after their block. The register cache has changed by then, so
  // `emit` must capture any state that it needs.
  Label& rarely(std::function<void()> emit);

  // control.cc
  Join& join_at(uint32_t instruction);
  // Emits the register moves for a jump to `instruction`. Preserves the flags.
  Join& towards(uint32_t instruction);
  // For a jump that may not be taken, which leaves the registers as they are.
  Label& branch_to(uint32_t instruction);
  // Stores the condition in `out`, or branches on it directly if only the next instruction reads
  // it.
  void conclude(Condition condition, Slot out);
  void begin_loop_turn();
  void jump(uint32_t instruction);
  void turn(uint32_t instruction);
  void call_block(const Instruction& instruction);
  void return_to_caller();

  // integers.cc
  void copy(Slot to, Slot from);
  void integer_arithmetic(const Instruction& instruction);
  void compare_integers(const Instruction& instruction);
  bool is_only_compared_with_zero(Slot remainder) const;
  void divide(const Instruction& instruction);
  void divide_by_constant(const Reg64& out, const Reg64& dividend, uint64_t divisor,
                          bool for_remainder);
  void integer_primitive(Primitive primitive, Slot out, std::span<const Slot> in);
  // `to` = the low bits of `from`, as the dtype reads them.
  void extend(const Reg64& to, const Reg64& from, DType dtype);
  void cast_integer(Slot to, Slot from, DType dtype);

  // reals.cc
  void real_instruction(const Instruction& instruction);
  void real_primitive(Primitive primitive, Slot out, std::span<const Slot> in);
  void real_function(RealFunction function, const Coefficients* coefficients, Slot out,
                     std::span<const Slot> in);
  RealOps::Operand real_operand(Slot slot);
  void cast(const Instruction& instruction);
  void truncate(Slot to, Slot from, DType dtype);

  // objects.cc
  void take(const Address& to, Field field);
  // For a slot of either kind.
  void copy_in(Slot to, const Address& from);
  void retain(const Reg64& object);
  void drop(Slot slot);
  void drop_many(const Instruction& instruction);
  void check_sizes(const Instruction& instruction);
  void load_tensor(const Reg64& to, const Argument& argument);
  void exit_unless_exclusive(const Reg64& tensor);
  // Leaves the tensor's elements in rdx, and the element's number in rcx.
  void find_element(const KernelCall& call, size_t indices, bool to_write);
  void read_tensor(const KernelCall& call);
  void load_element(Slot out);
  void write_element(const KernelCall& call);
  void fold(const KernelCall& call);
  void exit_if_kernels_are_timed();
  void run_shortcut_or_exit(const KernelCall& call);
  void call_shortcut(const KernelCall& call);

  // channels.cc
  void exit_unless_quick(Slot channel_slot, runtime::Channel::Layout::Waiters others);
  void advance_in_ring(int end, size_t counter);
  void send(const Instruction& instruction);
  void receive(const Instruction& instruction);

  // chains.cc
  struct Chain;
  void chain(const KernelCall& call);
  void check_chain(const Chain& chain);
  void place_results(const Chain& chain);
  void chain_loops(const Chain& chain);
  void chain_step(const Chain& chain, int vector_bytes);
  void finish_chain(const Chain& chain);

  const Plan& plan_;
  const Outline& outline_;
  RegisterCache cache_{*this, outline_};
  uint32_t at_ = 0;             // The instruction that is being translated.
  bool falls_through_ = false;  // The code so far falls through to what comes next.
  Translation translation_;

  Label leave_;
  Label return_table_;
  std::deque<Label> block_starts_;
  std::vector<uint32_t> return_offsets_;  // For each of the plan's calls.

  // Of the present block.
  std::unordered_map<uint32_t, Join> joins_;
  std::deque<Exit> exits_;
  std::deque<std::pair<Label, std::function<void()>>> rare_paths_;
};

}  // namespace sluice::native
