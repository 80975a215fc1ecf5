// Turns one verified block into steps. The members are defined in lower_block.cc (operands and the
// walk), and the other lower_*.cc files.
#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "compiler/diagnostics.h"
#include "compiler/flow.h"
#include "compiler/plan.h"
#include "compiler/variables.h"
#include "ir/ir.h"

namespace sluice {

// Fills in plan.blocks[index], which has its params and results already, and answers what is
// `asked` about it. Unless the plan is optimized, it reports each read of a variable that may hold
// no value.
void lower_block(const ir::Block& block, uint32_t index, Plan& plan, Diagnostics& diagnostics,
                 std::span<HeldObjects* const> asked = {});

class Lowering {
 public:
  Lowering(const ir::Block& block, uint32_t index, Plan& plan)
      : block_(block), index_(index), plan_(plan), variables_(block), site_(block.site) {}

  void walk();
  Variables& variables() { return variables_; }
  Flow& flow() { return flow_; }

 private:
  struct Loop {
    Label next_turn;
    Label end;
    size_t scopes;  // Scopes open outside the loop.
  };
  struct OpenScope {
    const ir::Op* op;
    Label on_failure_outside;
  };
  // The channel and the message of a send or a receive.
  struct Transfer {
    Slot channel = kScratchSlot;
    std::vector<Slot> slots;
  };

  void ops(const ir::Ops& list, size_t skipped = 0);
  void op(const ir::Op& op);
  void op_that_may_be_undone(const ir::Op& op);
  void finish();

  // Steps. Each use belongs to the last step emitted.
  void emit(const Instruction& instruction);
  void emit_branch(Instruction instruction, Label target);
  void emit_jump(Label target);
  void emit_copy(Slot to, Slot from);
  void emit_constant(Slot to, const Tensor& value);
  void emit_cast(Slot to, Slot from, DType dtype);
  Label new_label();
  void place(Label label);
  void use(Use::Kind kind, Slot slot);
  uint32_t pass(Slot slot, Label edge = kNoLabel);
  void move_resources(std::span<const Slot> slots);

  // Operands.
  const Type& type(Slot slot) const { return *variables_[slot].type; }
  Slot slot(const ir::Value* value);
  Slot slot_or(const ir::Value* value, int64_t if_absent);
  Slot milliseconds(const ir::Value* value);
  void check_sizes(const ir::Value* value, const Type& wanted, FunctionRef<std::string()> place);
  void emit_size_check(Slot slot, const Type& wanted, std::string complaint);
  void set_flag(const ir::Value* flag, bool value);

  // lower_values.cc
  void assign(const ir::Value* to, const ir::Value* from);
  void assign_constant(const ir::Value* to, const Tensor& value);
  void kernel(const ir::Op& op);
  bool scalar_kernel(const ir::Op& op);
  Argument argument(const ir::Value* value);
  void print_or_fail(const ir::Op& op);

  // lower_channels.cc
  Transfer outgoing(const ir::Op& op);
  Transfer incoming(const ir::Op& op);
  uint32_t offer(const Transfer& transfer, Label edge);
  void after_send(const Transfer& transfer, const ir::Op& op, Label closed);
  void accept(const Transfer& transfer, const ir::Op& op);
  void after_recv(const Transfer& transfer, const ir::Op& op, Label closed);
  int32_t add_channel_origin(const ir::Value* channel);
  void channel_create(const ir::Op& op);
  void ticker(const ir::Op& op);
  void channel_send(const ir::Op& op);
  void channel_recv(const ir::Op& op);
  void channel_close(const ir::Op& op);
  void select(const ir::Op& op);
  SelectPlan::Case select_case(const ir::Op& action, Transfer& transfer);

  // lower_ranks.cc
  void link_open(const ir::Op& op);
  void collective(const ir::Op& op);

  // lower_control.cc
  void start_block(const ir::Op& op);
  void function(const ir::Op& op);
  void scope(const ir::Op& op);
  void leave_scope(const OpenScope& scope);
  void if_else(const ir::Op& op);
  void loop(const ir::Op& op, const std::function<void()>& begin_turn,
            const std::function<void(Label)>& test);
  void while_loop(const ir::Op& op);
  void for_loop(const ir::Op& op);
  void for_each(const ir::Op& op);
  void jump(ir::Kind kind);
  void forget(const ir::Op& op);
  void once(const ir::Op& op);

  const ir::Block& block_;
  uint32_t index_;
  Plan& plan_;
  Variables variables_;
  Flow flow_;
  SiteId site_;
  uint32_t stretch_ = 1;  // Goes up at each label.
  Label end_ = new_label();
  std::vector<Loop> loops_;
  std::vector<OpenScope> scopes_;
  Label on_failure_ = kNoLabel;
  std::unordered_map<const ir::Value*, Slot> staged_;  // Results of the op at hand.
};

}  // namespace sluice
