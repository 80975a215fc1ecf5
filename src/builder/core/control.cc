// The Builder's branches, loops and jumps, and its ops that only have an effect.

#include <algorithm>

#include "builder/core/draft.h"
#include "builder/for_bindings.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

void emit_jump(Draft& draft, ir::Kind kind, Origin origin) {
  for (const building::Body* r = &draft.body(); r->role != Draft::Role::kLoop; r = r->parent) {
    if (r == draft.body().frame()) draft.refuse(origin, "there is no loop here to jump in");
    if (r->is_supervised)
      draft.refuse(origin, "a supervised body cannot jump to a loop outside it");
  }
  draft.emit(kind, origin);
}

void emit_line(Draft& draft, ir::Kind kind, std::string_view text, std::span<const Operand> values,
               Origin origin) {
  ir::Op op{.kind = kind, .origin = draft.place(origin), .text = std::string(text)};
  for (const Operand& value : values) op.in.push_back(draft.input(value, origin));
  draft.emit(std::move(op));
}

}  // namespace

ir::Op Draft::sleep_op(const Operand& ms) {
  const DType given = ms.is_number() ? DType::kFloat64 : use(ms.var(), ms.origin())->type.dtype();
  const DType dtype = is_number(given) ? given : DType::kFloat64;
  return {.kind = ir::Kind::kSleep,
          .origin = place(ms.origin()),
          .in = {input(ms, dtype, "the delay", ms.origin())}};
}

Var Draft::turn_of(building::Body& loop) {
  if (loop.turn != nullptr) return wrap(loop.turn);
  loop.turn = make_variable_in(loop, DType::kInt64, "turn");
  if (loop.op().kind != ir::Kind::kWhile) {
    loop.op().index = path.new_value(loop.turn);
    path.write_at_head(loop, loop.op().index);
    return wrap(loop.turn);
  }
  // Increment at the start of each iteration, where no jump can skip it.
  const std::string& origin = loop.op().origin;
  ir::Value* first = path.new_value(loop.turn);
  path.insert_before(*loop.owner, building::constant_op(first, int64_t{-1}, origin));
  path.prepend(loop, {.kind = ir::Kind::kKernel,
                      .origin = origin,
                      .text = "add",
                      .in = {first, path.literal("1", int64_t{1})},
                      .out = {path.new_value(loop.turn)}});
  return wrap(loop.turn);
}

void Draft::with_random_keys(const std::vector<Operand>& keys, FunctionRef<void()> fill) {
  building::Body& here = body();
  here.keys = &keys;
  fill();
  here.keys = nullptr;
}

std::vector<Operand> Builder::random_keys(Origin origin) {
  std::vector<building::Body*> loops;
  building::Body* r = &draft_->body();
  r->block->draws_random = true;
  for (; r != nullptr && r->keys == nullptr; r = r->parent) {
    if (r->role == Draft::Role::kLoop) loops.push_back(r);
  }
  std::vector<Operand> keys = r != nullptr ? *r->keys : std::vector<Operand>();
  keys.emplace_back(r != nullptr ? r->next_key++ : unique_key(), origin);
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    keys.emplace_back(draft_->turn_of(**loop), origin);
  }
  return keys;
}

void Builder::if_else(const Operand& condition, const Function& then, const Function& otherwise) {
  const Origin origin = condition.origin();
  ir::Op branch{.kind = ir::Kind::kIfElse,
                .origin = draft_->place(origin),
                .in = {draft_->input(condition, DType::kBool, "the condition", origin)}};
  draft_->emit_compound(std::move(branch), 2, [&](building::Step& owner) {
    draft_->enter(Draft::Role::kBranch, owner, 0, [&] { then(); });
    draft_->enter(Draft::Role::kBranch, owner, 1, [&] { otherwise(); });
  });
}

void Builder::repeat(const Operand& count, const Function& body) {
  ir::Op loop{.kind = ir::Kind::kFor,
              .origin = draft_->place(count.origin()),
              .in = {draft_->integer_input(count, "the count", count.origin())}};
  draft_->emit_with_body(std::move(loop), Draft::Role::kLoop, [&] {
    // A braced list would be a second name for the index, which would forbid assigning to it.
    std::vector<Var> args;
    if (body.arity() != 0) args.push_back(draft_->turn_of(draft_->body()));
    body(std::move(args));
  });
}

void Builder::while_loop(const Function& condition, const Function& body, Origin origin) {
  const auto emit_test = [&] {
    const std::vector<Var> returned = condition();
    if (returned.size() != 1) draft_->refuse(origin, "the condition must return one Var");
    ir::Value* test = draft_->input(returned[0], DType::kBool, "the condition", origin);
    if (draft_->body().ops->empty()) {
      draft_->body().op().in = {test};
    } else {
      if_else({returned[0], origin}, {}, [&] { break_loop(origin); });
    }
  };
  loop(
      [&] {
        emit_test();
        body();
      },
      origin);
}

void Builder::loop(const Function& body, Origin origin) {
  ir::Op op{.kind = ir::Kind::kWhile, .origin = draft_->place(origin), .in = {draft_->absent()}};
  draft_->emit_with_body(std::move(op), Draft::Role::kLoop, [&] { body(); });
}

void Builder::break_loop(Origin origin) { emit_jump(*draft_, ir::Kind::kBreak, origin); }
void Builder::continue_loop(Origin origin) { emit_jump(*draft_, ir::Kind::kContinue, origin); }
void Builder::return_now(Origin origin) { draft_->emit(ir::Kind::kReturn, origin); }
void Builder::sleep(const Operand& ms) { draft_->emit(draft_->sleep_op(ms)); }

void Builder::print(std::string_view label, const std::vector<Operand>& values, Origin origin) {
  emit_line(*draft_, ir::Kind::kPrint, label, values, origin);
}

void detail::emit_fail(Builder& builder, std::string_view message,
                       const std::vector<Operand>& values, Origin origin) {
  emit_line(Draft::of(builder), ir::Kind::kFail, message, values, origin);
}

void Builder::fail(std::string_view message, Origin origin) { fail(message, {}, origin); }

void Builder::fail(std::string_view message, std::initializer_list<Operand> values, Origin origin) {
  detail::emit_fail(*this, message, values, origin);
}

}  // namespace sluice
