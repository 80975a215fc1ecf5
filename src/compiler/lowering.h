// Checks one block's ops and turns them into steps, in one walk. The members are defined in
// lower_block.cc (operands and the walk), and the other lower_*.cc files.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "compiler/diagnostics.h"
#include "compiler/flow.h"
#include "compiler/plan.h"
#include "compiler/variables.h"
#include "kernels/signature.h"

namespace sluice {

// Fills in plan.blocks[index], whose params and results have their types already, and
// answers what is `asked` about it.
void lower_block(uint32_t index, Plan& plan, Diagnostics& diagnostics,
                 std::span<HeldObjects* const> asked = {});

class Lowering {
 public:
  Lowering(uint32_t index, Plan& plan, Diagnostics& diagnostics, Variables::Hindsight& hindsight)
      : index_(index),
        plan_(plan),
        diagnostics_(diagnostics),
        variables_(hindsight),
        site_(plan.blocks[index].site) {}

  // `lists` are the types that earlier walks settled for variables that hold empty lists.
  void walk(const std::map<std::string, Type>& lists);
  const Variables& variables() const { return variables_; }
  Flow& flow() { return flow_; }

 private:
  using Names = google::protobuf::RepeatedPtrField<std::string>;
  using Ops = google::protobuf::RepeatedPtrField<proto::OpDesc>;

  struct Loop {
    Label next_turn;
    Label end;
    size_t scopes;  // How many were open outside it.
  };

  // The channel and the message of a send or a receive.
  struct Transfer {
    Slot channel = kScratchSlot;
    std::vector<Slot> slots;
    std::vector<Type> types;
  };

  // The walk. A fault throws Error, which attempt() reports at the current site.
  void ops(const Ops& list, const char* field);
  void op(const proto::OpDesc& desc);
  void finish();
  bool attempt(const std::function<void()>& check);
  void attempt_assigning(const Names& out, const std::string& ok,
                         const std::function<void()>& check);

  // Steps. Each use belongs to the last step emitted.
  void emit(const Instruction& instruction);
  void emit_branch(Instruction instruction, Label target);
  void emit_jump(Label target);
  void emit_copy(Slot to, Slot from);
  void emit_cast(Slot to, Slot from, DType dtype);
  Label new_label();
  void place(Label label);
  void use(Use::Kind kind, Slot slot);
  uint32_t pass(Slot slot, Label edge = kNoLabel);
  void move_resources(std::span<const Slot> slots);

  // Operands.
  const Type& type(Slot slot) const { return *variables_[slot].type; }
  Slot operand(const std::string& text);
  Slot operand_as(const std::string& text, const Type& wanted, const std::string& place);
  Slot scalar_operand(const std::string& text, DType literal, bool (*accepts)(DType),
                      std::string_view wanted);
  Slot condition(const std::string& text);
  Slot integer(const std::string& text);
  Slot milliseconds(const std::string& text);
  void check_sizes_later(Slot slot, const Type& wanted, const std::string& place);
  void set_flag(const std::string& name, bool value);

  // lower_values.cc
  void constant(const proto::Constant& desc);
  void kernel(const proto::Kernel& desc);
  bool scalar_kernel(const std::string& name, std::span<const Slot> args, Slot out);
  Argument argument(Slot slot, const Tensor& literal);
  void print(const proto::Print& desc);

  // lower_channels.cc
  Slot channel(const std::string& name);
  Transfer outgoing(const std::string& name, const Names& values, bool is_copy, Slot when);
  Transfer incoming(const std::string& name, const Names& out);
  uint32_t offer(const Transfer& transfer, Label edge);
  void after_send(const Transfer& transfer, bool is_copy, const std::string& ok, Label closed);
  void accept(const Transfer& transfer, const Names& out);
  void after_recv(const Transfer& transfer, const proto::ChannelRecv& desc, Label closed);
  void channel_create(const proto::ChannelCreate& desc);
  void channel_send(const proto::ChannelSend& desc);
  void channel_recv(const proto::ChannelRecv& desc);
  void channel_close(const proto::ChannelClose& desc);
  void select(const proto::Select& desc);
  SelectPlan::Case select_case(const proto::SelectCase& desc, Transfer& transfer);

  // lower_ranks.cc
  Slot rank_operand(const std::string& text);
  uint32_t number_link(const proto::LinkOpen& desc, const Type& type);
  void link_open(const proto::LinkOpen& desc);
  void collective(const proto::OpDesc& op);

  // lower_control.cc
  void start_block(Opcode opcode, const std::string& name, const Names& args, const Names* out);
  void scope(const proto::Scope& desc);
  void if_else(const proto::IfElse& desc);
  void loop(const Ops& body, const std::function<void()>& begin_turn,
            const std::function<void(Label)>& test);
  void while_loop(const proto::WhileLoop& desc);
  void for_loop(const proto::ForLoop& desc);
  void for_each(const proto::ForEach& desc);
  void jump(proto::Jump kind);

  uint32_t index_;
  Plan& plan_;
  Diagnostics& diagnostics_;

  Variables variables_;
  Flow flow_;
  SiteId site_;
  int depth_ = 0;
  Label end_ = new_label();
  std::vector<Loop> loops_;
  std::vector<bool> scopes_;  // Whether each open scope cancels.
};

}  // namespace sluice
