// Checks a block's ops and gives its values their types. Whether each variable holds a value where
// it is read is left to the liveness analysis. The members are defined in verify_block.cc (the walk
// and operands) and verify_ops.cc.
#pragma once

#include <functional>

#include "compiler/diagnostics.h"
#include "compiler/plan.h"
#include "compiler/variable_types.h"
#include "ir/ir.h"

namespace sluice {

// Sees each op without regions before it is checked, and may change it to suit the types of its
// operands. Returns true if it has checked the op itself. Throws Error.
using Elaborate = std::function<bool(ir::Op&, VariableTypes&)>;

// `plan` has every block's params and results already, and gets the names of the links.
void verify_block(ir::Block& block, Plan& plan, Diagnostics& diagnostics,
                  const Elaborate& elaborate = {});
// Throws Error if the type names a kind of resource that is not registered.
void check_resource_kinds(const Type& type, const Registry& registry);

class Verifier {
 public:
  Verifier(ir::Block& block, Plan& plan, Diagnostics& diagnostics,
           VariableTypes::Hindsight& hindsight, const Elaborate& elaborate)
      : block_(block),
        plan_(plan),
        diagnostics_(diagnostics),
        elaborate_(elaborate),
        variables_(block, hindsight) {}

  // `lists` are the types that earlier walks settled for variables that hold empty lists.
  void walk(const VariableTypes::Types& lists);

 private:
  // The walk. A fault throws Error, which attempt() reports at the site.
  void ops(ir::Ops& list, size_t skipped = 0);
  void op(ir::Op& op);
  void simple_op(ir::Op& op);
  void loop(ir::Op& op);
  void scope(ir::Op& op);
  void select(ir::Op& op);
  bool attempt(SiteId site, const std::function<void()>& check);
  bool attempt_assigning(const ir::Op& op, const std::function<void()>& check);

  // Operands.
  const Type& operand(ir::Value& value);
  void operand_as(ir::Value& value, const Type& wanted, const std::string& place);
  void scalar_operand(ir::Value& value, DType literal, bool (*accepts)(DType),
                      std::string_view wanted);
  void condition(ir::Value& value);
  void integer(ir::Value& value);
  void turn_count(ir::Value& value);
  void milliseconds(ir::Value& value);
  void assign_ok(ir::Op& op);

  // verify_ops.cc
  // How the program's encoding says that an op has this many results: "`out` names 2".
  std::string assigning(const ir::Op& op) const;
  void constant(ir::Op& op);
  void kernel(ir::Op& op);
  const std::vector<Type>& channel(ir::Value& value);
  const std::vector<Type>& message(ir::Op& op);
  Type created_channel(const ir::Op& op);
  void outgoing(ir::Op& op);
  void incoming(ir::Op& op);
  void accept(ir::Op& op);
  void action(ir::Op& op);
  void start_block(ir::Op& op);
  void rank_operand(ir::Value& value);
  void link_open(ir::Op& op);
  void collective(ir::Op& op);

  ir::Block& block_;
  Plan& plan_;
  Diagnostics& diagnostics_;
  const Elaborate& elaborate_;
  VariableTypes variables_;
  int depth_ = 0;
  int open_loops_ = 0;
};

}  // namespace sluice
