// The state behind a Builder and its Vars.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "builder/core/ir.h"
#include "kernels/registry.h"
#include "program/emitter.h"
#include "sluice/builder.h"

namespace sluice {
namespace building {

// A body that is being built, or was.
struct Region {
  enum class Role {
    kBlock,
    kGo,
    kScratch,  // Like kGo, but its ops belong to no op of the parent.
    kLoop,
    kBranch,
    kScope,
  };

  // The nearest region, this one included, that does not simply run once with its parent.
  Region* unscoped() { return role == Role::kScope ? parent->unscoped() : this; }
  // The nearest one that has variables of its own at run time.
  Region* frame() { return role >= Role::kLoop ? parent->frame() : this; }
  bool contains(const Region* other) const {
    return other != nullptr && (other == this || contains(other->parent));
  }

  Role role;
  Region* parent;
  Block* block;
  Op* op;  // Whose body it is, if any. Like `ops`, valid while it is open.
  Ops* ops;
  int64_t opened_at;
  bool open = true;

  // Vars that were empty and were assigned here, each with the copy that it gets if it outlives
  // the body: it then stands for a value that exists only if the body ran.
  std::vector<std::pair<std::weak_ptr<Binding>, Variable*>> adopted;
  // If set, random ops inside take these and a count of their own, not the loops from here outward.
  const std::vector<Operand>* keys = nullptr;
  int64_t next_key = 0;
  // For a loop: its turn number, once something has asked for it.
  Variable* turn = nullptr;
  // For a loop: a variable whose Var came from outside, was used, and was then destroyed.
  const Variable* replaced = nullptr;
  // For a loop: variables through which a gradient left it, and where that was asked for.
  std::vector<std::pair<const Variable*, std::string>> pinned;
  // For a loop: the variables that it is known to write so far.
  std::set<const Variable*> written;
  // For a loop: the constants behind Draft::is_unwritten().
  std::map<const Variable*, Op*> unwritten;
};

// One C++ name for a variable. A copied Var has its own, and a moved one shares it.
struct Binding : VarBody {
  Binding(std::shared_ptr<Emitter> draft, Variable* variable, Region* region);
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding() override;

  void point_to(Variable* other);

  Variable* variable;
  Region* region;  // Where the name was made.
};

// Null for an empty Var. Unlike Draft::use(), this only identifies the variable.
inline Variable* variable_of(const Var& var) {
  return var.has_value() ? static_cast<Binding&>(*VarBody::of(var)).variable : nullptr;
}

}  // namespace building

class detail::Draft final : public Emitter, public std::enable_shared_from_this<Draft> {
 public:
  using Role = building::Region::Role;

  Draft(Builder& builder, std::shared_ptr<const Registry> kernels);
  static Draft& of(const Builder& builder) { return *builder.draft_; }
  // Vars may outlive the builder; using them then is refused.
  void detach() { builder_ = nullptr; }

  Builder& builder() override;
  const Type& type_of(const Var& var) override;
  void rename(const Var& var, std::string_view name) override;
  Var alias(const Var& var) override;
  void adopt(Var& target, const Operand& value) override;
  void rebind(Var& target, const Operand& value) override;
  void assign(const Var& target, const Operand& value) override;
  std::vector<Var> apply(std::string_view kernel, const std::vector<Operand>& args,
                         const Attributes& attributes, Origin origin) override;
  void apply_to(const std::vector<Var>& out, std::string_view kernel,
                const std::vector<Operand>& args, const Attributes& attributes,
                Origin origin) override;
  [[noreturn]] void refuse(Origin origin, std::string_view cause) const override;

  // Origins.

  // "file:line", after OriginScopes.
  std::string place(Origin origin) const;
  void push_origin(Origin caller, Origin here);
  void pop_origin() { origin_scopes_.pop_back(); }

  // Variables and operands.

  building::Variable* make_variable(Type type, std::string hint);
  // For an op that is put among the earlier ones of an open region.
  building::Variable* make_variable_in(building::Region& region, Type type, std::string hint);
  Var wrap(building::Variable* variable);
  std::vector<Var> wrap(std::span<building::Variable* const> variables);
  // Refuses a Var that cannot be used at the current point.
  building::Variable* use(const Var& var, Origin origin);
  building::Input input(const Operand& operand, Origin origin);
  // Refuses an operand that cannot have the type. `what` names its place in messages.
  building::Input input(const Operand& operand, const Type& type, std::string_view what,
                        Origin origin);
  building::Input integer_input(const Operand& operand, std::string_view what, Origin origin);
  void check_name(std::string_view name, Origin origin) const;
  int64_t tick() { return ++clock_; }
  // Called as a Binding ends.
  void released(const building::Binding& binding) noexcept;

  // Ops.

  building::Op& emit(building::Op op);
  building::Op& emit(building::Kind kind, Origin origin);
  building::Variable* emit_constant(Tensor value, Origin origin);
  // A typed kernel op with new variables for its results, not emitted yet.
  building::Op kernel_op(std::string_view kernel, const std::vector<Operand>& args,
                         const Attributes& attributes, std::vector<std::optional<Type>> assigned,
                         Origin origin);
  building::Op sleep_op(const Operand& ms);
  // Writes to an existing variable, and keeps the promise of its sizes.
  void store(building::Variable* target, const Operand& value, Origin origin,
             building::Flow flow = building::Flow::kThrough);
  // As assign(), but gradients treat what the target then holds as a constant.
  void overwrite(const Var& target, const Operand& value);

  // Writes and loops.

  // Tells the open loops that they write to the variable, ahead of the op that does.
  void expect_write(const building::Variable& variable);
  // A constant BOOL: whether the open loop, once it is complete, has no write to the variable.
  Var is_unwritten(building::Region& loop, const building::Variable& variable);

  // Regions and blocks.

  // Runs `fill` with `ops` as the place where ops go.
  void enter(Role role, building::Op* op, building::Ops& ops, FunctionRef<void()> fill,
             building::Block* block = nullptr);
  // Emits an op with bodies, and takes it back if `fill` throws.
  void emit_compound(building::Op op, int bodies, FunctionRef<void(building::Op&)> fill);
  // The turn number of an open loop.
  Var turn_of(building::Region& loop);
  // For stages, whose randomness must not depend on which turn of which worker meets an item.
  void with_random_keys(const std::vector<Operand>& keys, FunctionRef<void()> fill);
  building::Region& region() { return *current_; }
  building::Block* find_block(std::string_view name);

  std::list<building::Block> blocks;
  std::shared_ptr<const Registry> kernels;
  int64_t next_key = 0;
  // Not counted by next_key, or a helper's placement would change what later random ops draw.
  int helpers_across_ranks = 0;
  // While it is set, ops are the gradient of the op with this origin.
  const std::string* differentiating = nullptr;

 private:
  struct Redirection {
    Origin caller;
    std::string_view file;
  };

  Origin redirect(Origin origin) const;
  building::Binding& binding_of(const Var& var, Origin origin) const;
  bool is_visible(const building::Variable& variable) const;
  building::Variable* writable(const Var& var, Origin origin);
  // Comes before each write. Refuses one that a gradient has relied on not happening.
  void note_write(building::Variable& variable, Origin origin);
  // Whether the target is a module's parameter, and `from` are arithmetic on nothing but it, other
  // parameters and scalars, as in a running average.
  bool averages_parameters(const building::Variable& target,
                           const std::vector<building::Variable*>& from) const;
  // The innermost open loop that began after `since` and has used the variable.
  building::Region* loop_using(const building::Variable& variable, int64_t since) const;
  void detach_copies(const Var& target, Origin origin);
  void leave(building::Region& region);

  Builder* builder_;
  std::deque<building::Variable> variables_;
  std::deque<building::Region> regions_;
  building::Region* current_;
  std::vector<Redirection> origin_scopes_;
  int64_t clock_ = 0;
  // The latest line seen, for the places where C++ gives none.
  mutable Origin last_origin_;
};

using detail::Draft;

// Throws InvalidProgram. Places are as Draft::place() gives them.
[[noreturn]] void refuse_at(std::string_view place, std::string_view cause);
[[noreturn]] void refuse_at(std::string_view place, std::string_view cause,
                            std::string_view note_place, std::string_view note);

// Not verified yet.
Program lower_draft(const Draft& draft);

// Gives an included block its ops, if they are all constants, kernels, calls and prints.
bool recover_ops(Draft& draft, building::Block& block);

}  // namespace sluice
