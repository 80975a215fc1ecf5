// The state behind a Builder and its Vars.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/limits.h"
#include "builder/core/path.h"
#include "kernels/registry.h"
#include "kernels/signature.h"
#include "program/emitter.h"
#include "sluice/builder.h"

namespace sluice {
namespace building {

// A block under construction. Its go bodies are inline, and the Draft owns its variables and
// values.
struct Block : ir::Block {
  // These give the name to the value's variable.
  ir::Port& add_param(const std::string& port_name, ir::Value* value);
  ir::Port& add_result(const std::string& port_name, ir::Value* value);
  void drop_params_from(size_t first);

  std::unordered_map<std::string, size_t> param_places;
  std::unordered_map<std::string, size_t> result_places;
  bool complete = false;
  bool is_cpp = false;        // It only stands for a C++ block, and is not stored.
  bool draws_random = false;  // With keys that are the same on every call.
  // What is stored for a block of an included program; see included.h for its own ops.
  std::optional<ir::Block> included;
};

Op copy_op(ir::Value* to, ir::Value* from, std::string origin);
Op constant_op(ir::Value* to, Tensor value, std::string origin);
// Records the value of a constant, or of a copy of one, for type rules. The value holds in every
// run, since a read that another write might reach names a merge instead.
void note_constant(const Op& op);

// One C++ name for a variable. A copied Var has its own, and a moved one shares it.
struct Binding : VarBody {
  Binding(std::shared_ptr<Emitter> draft, Variable* variable, Body* body);
  Binding(const Binding&) = delete;
  Binding& operator=(const Binding&) = delete;
  ~Binding() override;

  // Null for none.
  void point_to(Variable* other);

  Variable* variable = nullptr;
  Body* body;        // Where the name was made.
  size_t place = 0;  // Among its variable's bindings.
};

// Null for an empty Var. Unlike Draft::use(), this only identifies the variable.
inline Variable* variable_of(const Var& var) {
  return var.has_value() ? static_cast<Binding&>(*VarBody::of(var)).variable : nullptr;
}

}  // namespace building

class detail::Draft final : public Emitter, public std::enable_shared_from_this<Draft> {
 public:
  using Role = building::Body::Role;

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

  // "file:line", after OriginScopes, with the layer; see program/op_origin.h.
  std::string place(Origin origin) const;
  void push_origin(Origin caller, Origin here);
  void pop_origin() { origin_scopes_.pop_back(); }

  // Variables and operands.

  building::Variable* make_variable(Type type, std::string hint);
  // For an op that is put among the earlier ones of an open body.
  building::Variable* make_variable_in(building::Body& home, Type type, std::string hint);
  // The first value of a new variable, for an op to write.
  ir::Value* new_result(Type type, std::string hint);
  Var wrap(building::Variable* variable);
  Var wrap(const ir::Value* value) { return wrap(building::variable_of(value)); }
  std::vector<Var> wrap(std::span<ir::Value* const> values);
  // Refuses a Var that cannot be used at the current point.
  building::Variable* use(const Var& var, Origin origin);
  ir::Value* input(const Operand& operand, Origin origin);
  // Refuses an operand that cannot have the type. `what` names its place in messages.
  ir::Value* input(const Operand& operand, const Type& type, std::string_view what, Origin origin);
  ir::Value* integer_input(const Operand& operand, std::string_view what, Origin origin);
  void check_name(std::string_view name, Origin origin) const;
  // For an optional operand that is not given.
  ir::Value* absent() { return path.literal(""); }
  // Called as a Binding ends.
  void released(const building::Binding& binding) noexcept;

  // Ops.

  ir::Op& emit(ir::Op op);
  ir::Op& emit(ir::Kind kind, Origin origin);
  ir::Value* emit_constant(Tensor value, Origin origin);
  // Copies `from` to the new variable `to`. The copy is dropped if nothing reads `to`.
  ir::Op& emit_speculative_copy(building::Variable* to, building::Variable* from, Origin origin);
  // A typed kernel op with new variables for its results, not emitted yet.
  ir::Op kernel_op(std::string_view kernel, const std::vector<Operand>& args,
                   const Attributes& attributes, std::vector<std::optional<Type>> assigned,
                   Origin origin);
  // Checks the op against the kernel, and types its literals and attributes. Throws Error.
  ResolvedCall resolve(const Kernel& kernel, ir::Op& op, std::vector<std::optional<Type>> assigned);
  ir::Op sleep_op(const Operand& ms);
  // The first op of a select's case, with its operands as they are now; and the case as a region.
  ir::Op action_of(const Case& one);
  void emit_case(building::Step& select, size_t region, const Case& one, ir::Op action);
  // Gives the op that makes a channel or a link its capacity, as its last operand or an attribute.
  void add_capacity(ir::Op& op, ir::Value* capacity);
  // Writes to an existing variable, with a run-time check of its fixed sizes if needed.
  void store(building::Variable* target, const Operand& value, Origin origin,
             bool stops_gradient = false);
  // As assign(), but gradients treat what the target then holds as a constant.
  void overwrite(const Var& target, const Operand& value);

  // Writes and loops.

  // Tells the open loops that they write to the variable, ahead of the op that does.
  void expect_write(const building::Variable& variable);
  // A constant BOOL: whether the open loop, once it is complete, has no write to the variable.
  Var is_unwritten(building::Body& loop, const building::Variable& variable);

  // Bodies and blocks.

  // Emits an op with regions, and removes it if `fill` throws. `fill` calls enter() for each
  // region.
  void emit_compound(ir::Op op, size_t regions, FunctionRef<void(building::Step&)> fill);
  // Runs `fill` with a region of the op as the place where ops go.
  void enter(Role role, building::Step& owner, size_t region, FunctionRef<void()> fill);
  // Emits an op with one region.
  void emit_with_body(ir::Op op, Role role, FunctionRef<void()> fill);
  void enter_block(building::Block& block, FunctionRef<void()> fill);
  // Runs `fill` with ops going to a list of the caller's, as if to a go body.
  building::Body& enter_scratch(ir::Ops& ops, FunctionRef<void()> fill);
  // The iteration number of an open loop.
  Var turn_of(building::Body& loop);
  // For stages, whose random numbers must not depend on which worker or iteration handles an item.
  void with_random_keys(const std::vector<Operand>& keys, FunctionRef<void()> fill);
  building::Body& body() const { return path.body(); }

  const std::deque<building::Block>& blocks() const { return blocks_; }
  building::Block* find_block(std::string_view name);
  building::Block& add_block(std::string name);
  // Only removes the block's name, since its Vars may still be alive.
  void drop_block(building::Block& block);
  void drop_blocks_from(size_t first);

  building::Path path;
  std::shared_ptr<const Registry> kernels;
  std::map<std::shared_ptr<const Kernel>, std::string> added_kernels;  // By add_kernel().
  std::string layer;  // That of the innermost nn::LayerScope.
  int models = 0;     // How many outermost modules have been named.
  int64_t next_key = 0;
  // In bytes. If the constants take more, the program keeps the large ones beside its message.
  int64_t most_weights_inside = limits::kProgramBytes;
  // Not counted by next_key, or a helper's placement would change what later random ops draw.
  int helpers_across_ranks = 0;
  int backward_passes = 0;
  int recomputed_parts = 0;
  int recomputed_part = 0;  // The one that is being built, if any.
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
  // Called before each write. Refuses a write that an earlier gradient assumed would not happen.
  void note_write(building::Variable& variable, Origin origin);
  // Whether `target` is a module's parameter, and `from` are computed only from it, other
  // parameters and scalars, as in a running average.
  bool averages_parameters(const building::Variable& target,
                           std::span<ir::Value* const> from) const;
  // Called before each op is emitted.
  void note_results(const ir::Op& op);
  // The innermost open loop that began after `since` and has used the variable.
  building::Body* loop_using(const building::Variable& variable, int64_t since) const;
  void detach_copies(const Var& target, Origin origin);
  void leave(building::Body& left);

  Builder* builder_;
  std::deque<building::Variable> variables_;
  std::deque<building::Block> blocks_;
  std::unordered_map<std::string, building::Block*> blocks_by_name_;
  std::vector<Redirection> origin_scopes_;
  // The latest line seen, for the places where C++ gives none.
  mutable Origin last_origin_;
};

using detail::Draft;

inline constexpr std::string_view kOneDefaultCase = "a select may have only one default case";

// Throws InvalidProgram. Places are as Draft::place() gives them.
[[noreturn]] void refuse_at(std::string_view place, std::string_view cause);
[[noreturn]] void refuse_at(std::string_view place, std::string_view cause,
                            std::string_view note_place, std::string_view note);

// The returned program is not verified yet.
Program lower_draft(const Draft& draft);

}  // namespace sluice
