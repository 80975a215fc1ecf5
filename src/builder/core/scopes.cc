// The Builder's scopes, with their deadlines and supervisors.
#include "builder/core/scopes.h"

#include <algorithm>

#include "builder/core/draft.h"
#include "builder/stages/emit.h"

namespace sluice {
namespace {

ir::Op scope_op(Draft& draft, bool cancels, Origin origin) {
  return {.kind = ir::Kind::kScope, .origin = draft.place(origin), .flag = cancels};
}

// A deadline is a block that fails, and so it needs a scope around the user's that cancels it.
bool is_cancelled(const ScopeOptions& options) { return options.cancel || options.deadline_ms; }

std::vector<Var> fill_scope(Builder& b, const Function& body, const ScopeOptions& options) {
  if (!options.deadline_ms) return body();
  const auto time_out = [&] {
    b.fail("timed out after", {*options.deadline_ms, b.constant("ms")});
  };
  const Var due = (b.apply("now") + building::as_real(b, *options.deadline_ms)).named("due_ms");
  b.go("deadline", [&] {
    b.sleep(due - b.apply("now"));
    time_out();
  });
  std::optional<std::vector<Var>> values;
  b.scope([&] { values.emplace(body()); }, {.cancel = options.cancel});
  // Check again, since the body's kernels may have left no worker free for the deadline's block.
  b.if_else(b.apply("now") > due, time_out);
  return std::move(*values);
}

// Like a branch, it may not run to its end. Returns the op.
const ir::Op* emit_contained_op(Draft& draft, ir::Op scope,
                                FunctionRef<void(building::Step&)> fill) {
  scope.ok = draft.new_result(DType::kBool, "ok");
  const ir::Op* emitted = nullptr;
  draft.emit_compound(std::move(scope), 1, [&](building::Step& owner) {
    emitted = &*owner.op;
    draft.enter(Draft::Role::kBranch, owner, 0, [&] { fill(owner); });
  });
  return emitted;
}

// Values leave through a channel, since a closed one has a zero for every type. Their types are
// known only now, so its op is put in ahead of the scope.
building::Variable* send_out(Builder& b, building::Step& scope, const std::vector<Var>& values) {
  Draft& draft = Draft::of(b);
  const std::vector<Type> types = types_of(values);
  building::Variable* channel =
      draft.make_variable_in(*draft.body().parent, Type::channel(types), "outcome");
  draft.path.insert_before(scope, {.kind = ir::Kind::kChannelCreate,
                                   .origin = scope.op->origin,
                                   .in = {draft.absent()},
                                   .out = {draft.path.new_value(channel)},
                                   .attributes = {{"capacity", 1}}});
  const bool can_copy = std::ranges::count(types, Type::Kind::kResource, &Type::kind) == 0;
  b.send(draft.wrap(channel), as_operands(values), {.is_copy = can_copy});
  return channel;
}

}  // namespace

Var building::emit_contained(Builder& builder, const Function& body, Origin origin) {
  Draft& draft = Draft::of(builder);
  return draft.wrap(
      emit_contained_op(draft, scope_op(draft, false, origin), [&](Step&) { body(); })->ok);
}

Var building::as_real(Builder& builder, const Operand& number) {
  if (number.is_number()) return builder.var(number, DType::kFloat64);
  return builder.var(builder.apply("cast", {number}, {{"to", DType::kFloat64}}, number.origin()));
}

void Builder::scope(const Function& body, const ScopeOptions& options, Origin origin) {
  const OriginScope at_caller(*this, origin);
  draft_->emit_with_body(scope_op(*draft_, is_cancelled(options), origin), Draft::Role::kScope,
                         [&] { fill_scope(*this, body, options); });
}

ScopeOutcome Builder::try_scope(const Function& body, const ScopeOptions& options, Origin origin) {
  const OriginScope at_caller(*this, origin);
  ir::Op scope = scope_op(*draft_, is_cancelled(options), origin);
  scope.out = {draft_->new_result(DType::kString, "error")};
  building::Variable* results = nullptr;
  const ir::Op* op = emit_contained_op(*draft_, std::move(scope), [&](building::Step& step) {
    const std::vector<Var> values = fill_scope(*this, body, options);
    if (!values.empty()) results = send_out(*this, step, values);
  });
  Var ok = draft_->wrap(op->ok);
  Var error = draft_->wrap(op->out[0]);
  if (results == nullptr) return {std::move(ok), std::move(error), {}};
  const Var channel = draft_->wrap(results);
  close(channel);
  // A block inside may have failed after the values were sent.
  if_else(ok, {}, [&] { select({Case::recv(channel)}); });
  return {std::move(ok), std::move(error), try_recv(channel).values};
}

void Builder::supervise(const Function& body, const SuperviseOptions& options, Origin origin) {
  const OriginScope at_caller(*this, origin);
  const Var limit = checked_range(*this, options.restarts, "the number of restarts", 0, {}, origin);
  const Var first_pause = building::as_real(*this, options.pause_ms).named("first_pause_ms");
  const Var max_pause = building::as_real(*this, options.max_pause_ms).named("max_pause_ms");
  const Var growth = building::as_real(*this, options.growth).named("growth");
  const Var calm = building::as_real(*this, options.reset_after_ms).named("reset_after_ms");
  const Var pause = var(first_pause).named("pause_ms");
  const Var restarts = var(0).named("restarts");
  loop([&] {
    const Var began = apply("now").named("began_ms");
    const ScopeOutcome outcome = try_scope([&] {
      draft_->body().is_supervised = true;
      std::vector<Var> args;
      if (body.arity() != 0) args.push_back(var(restarts));
      body(std::move(args));
    });
    if_else(outcome.ok, [&] { break_loop(); });
    if_else(apply("now") - began >= calm, [&] {
      restarts.assign(0);
      pause.assign(first_pause);
    });
    if_else(restarts >= limit,
            [&] { fail("gave up after", {restarts, constant("restarts:"), outcome.error}); });
    pause.assign(apply("min", {pause, max_pause}));
    sleep(pause);
    pause.assign(pause * growth);
    restarts.assign(restarts + 1);
  });
}

}  // namespace sluice
