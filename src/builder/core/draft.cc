#include "builder/core/draft.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "builder/core/absence.h"
#include "program/literal.h"
#include "program/op_origin.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

std::string literal_text(const Operand::Number& number) {
  if (const auto* flag = std::get_if<bool>(&number)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<int64_t>(&number)) return std::to_string(*integer);
  // The point keeps a whole number from being taken for an INT64.
  std::string text = fmt::format("{}", std::get<double>(number));
  return text.find_first_not_of("-0123456789") == std::string::npos ? text + ".0" : text;
}

// The format has no literal for these, so they become constants.
bool is_non_finite(const Operand& operand) {
  const auto* real = std::get_if<double>(&operand.number());
  return operand.is_number() && real != nullptr && !std::isfinite(*real);
}

Tensor non_finite_value(const Operand& operand, DType dtype) {
  return convert_exactly(Tensor(std::get<double>(operand.number())), dtype);
}

}  // namespace

void refuse_at(std::string_view place, std::string_view cause) {
  fail<InvalidProgram>("{}: error: {}", place_in_origin(place), cause);
}

void refuse_at(std::string_view place, std::string_view cause, std::string_view note_place,
               std::string_view note) {
  refuse_at(place, fmt::format("{}\n{}: note: {}", cause, place_in_origin(note_place), note));
}

ir::Op building::copy_op(ir::Value* to, ir::Value* from, std::string origin) {
  return {.kind = Kind::kKernel,
          .origin = std::move(origin),
          .text = "assign",
          .in = {from},
          .out = {to}};
}

ir::Op building::constant_op(ir::Value* to, Tensor value, std::string origin) {
  return {
      .kind = Kind::kConstant, .origin = std::move(origin), .out = {to}, .value = std::move(value)};
}

void building::note_constant(const Op& op) {
  if (op.kind == Kind::kConstant) op.out[0]->constant = op.value.whole();
  if (ir::is_copy(op)) op.out[0]->constant = op.in[0]->constant;
}

ir::Port& building::Block::add_param(const std::string& port_name, ir::Value* value) {
  value->variable->name = port_name;
  param_places.emplace(port_name, params.size());
  return params.emplace_back(ir::Port{value, variable_of(value)->type});
}

void building::Block::drop_params_from(size_t first) {
  for (; params.size() > first; params.pop_back()) param_places.erase(params.back().value->text());
}

ir::Port& building::Block::add_result(const std::string& port_name, ir::Value* value) {
  value->variable->name = port_name;
  result_places.emplace(port_name, results.size());
  return results.emplace_back(ir::Port{value, variable_of(value)->type});
}

Draft::Draft(Builder& builder, std::shared_ptr<const Registry> kernels)
    : kernels(std::move(kernels)), builder_(&builder), last_origin_("<builder>", 0) {
  building::Block& main = add_block("main");
  path.begin(main, main.ops);
}

Builder& Draft::builder() {
  if (builder_ == nullptr) throw InvalidProgram("this Var has outlived its Builder");
  return *builder_;
}

Origin Draft::redirect(Origin origin) const {
  if (origin.line == 0) return last_origin_;
  for (auto scope = origin_scopes_.rbegin(); scope != origin_scopes_.rend(); ++scope) {
    if (scope->file == origin.file) return scope->caller;
  }
  return origin;
}

std::string Draft::place(Origin origin) const {
  if (differentiating != nullptr) return *differentiating;
  last_origin_ = redirect(origin);
  return origin_in_layer(fmt::format("{}:{}", last_origin_.file, last_origin_.line), layer);
}

void Draft::push_origin(Origin caller, Origin here) {
  origin_scopes_.push_back({redirect(caller), here.file});
}

void Draft::refuse(Origin origin, std::string_view cause) const { refuse_at(place(origin), cause); }

void Draft::check_name(std::string_view name, Origin origin) const {
  if (name.empty() || is_literal(name)) {
    refuse(origin, fmt::format("{} cannot be a name: a name is not empty, \"true\" or \"false\", "
                               "and starts with neither a digit nor a minus sign",
                               quote(name)));
  }
}

building::Variable* Draft::make_variable(Type type, std::string hint) {
  if (differentiating != nullptr) hint = "grad_" + hint;
  building::Variable* variable = make_variable_in(body(), std::move(type), std::move(hint));
  variable->made_at = path.tick();
  variable->recomputed_part = recomputed_part;
  return variable;
}

building::Variable* Draft::make_variable_in(building::Body& home, Type type, std::string hint) {
  const auto number = static_cast<uint32_t>(variables_.size());
  return &variables_.emplace_back(building::Variable{
      {.number = number}, std::move(type), std::move(hint), &home, home.opened_at});
}

ir::Value* Draft::new_result(Type type, std::string hint) {
  return path.new_value(make_variable(std::move(type), std::move(hint)));
}

bool Draft::is_visible(const building::Variable& variable) const {
  return variable.body->frame()->contains(&body());
}

building::Variable* Draft::use(const Var& var, Origin origin) {
  building::Variable* variable = binding_of(var, origin).variable;
  if (!is_visible(*variable)) {
    const building::Body& home = *variable->body->frame();
    refuse(origin,
           home.block == body().block
               ? fmt::format("{} belongs to a go body or stage that has ended; send it out over a "
                             "channel",
                             describe(*variable))
               : fmt::format("{} belongs to the block {}; pass it as an argument or a result",
                             describe(*variable), quote(home.block->name)));
  }
  variable->used_at = path.tick();
  return variable;
}

ir::Value* Draft::input(const Operand& operand, Origin origin) {
  if (!operand.is_number()) return path.read(use(operand.var(), origin));
  if (is_non_finite(operand)) {
    return emit_constant(non_finite_value(operand, DType::kFloat32), origin);
  }
  return path.literal(literal_text(operand.number()));
}

ir::Value* Draft::input(const Operand& operand, const Type& type, std::string_view what,
                        Origin origin) {
  if (!operand.is_number()) {
    building::Variable* variable = use(operand.var(), origin);
    if (!compatible(variable->type, type)) {
      refuse(origin, fmt::format("{} must be {}, but is {}", what, to_string(type),
                                 to_string(variable->type)));
    }
    return path.read(variable);
  }
  if (!type.is_scalar()) {
    refuse(origin, fmt::format("{} must be {}, but is a number", what, to_string(type)));
  }
  try {
    if (is_non_finite(operand)) {
      return emit_constant(non_finite_value(operand, type.dtype()), origin);
    }
    const std::string literal = literal_text(operand.number());
    return path.literal(literal, parse_literal(literal, type.dtype()));
  } catch (const Error& error) {
    refuse(origin, fmt::format("{}: {}", what, error.what()));
  }
}

ir::Value* Draft::integer_input(const Operand& operand, std::string_view what, Origin origin) {
  const DType given =
      operand.is_number() ? DType::kInt64 : use(operand.var(), origin)->type.dtype();
  return input(operand, is_integer(given) ? given : DType::kInt64, what, origin);
}

ir::Op& Draft::emit(ir::Op op) {
  if (differentiating != nullptr) {
    op.speculative = true;
  } else {
    carry_absence(op, body());
  }
  note_results(op);
  building::note_constant(op);
  return path.append(std::move(op));
}

ir::Op& Draft::emit(ir::Kind kind, Origin origin) {
  return emit({.kind = kind, .origin = place(origin)});
}

ir::Value* Draft::emit_constant(Tensor value, Origin origin) {
  if (!value.has_value()) refuse(origin, "the tensor holds no value");
  ir::Value* out = new_result({value.dtype(), value.shape()}, "constant");
  emit(building::constant_op(out, std::move(value), place(origin)));
  return out;
}

ir::Op& Draft::emit_speculative_copy(building::Variable* to, building::Variable* from,
                                     Origin origin) {
  ir::Op& op = emit(building::copy_op(path.new_value(to), path.read(from), place(origin)));
  op.speculative = true;
  return op;
}

ResolvedCall Draft::resolve(const Kernel& kernel, ir::Op& op,
                            std::vector<std::optional<Type>> assigned) {
  std::vector<TypedOperand> operands;
  operands.reserve(op.in.size());
  for (const ir::Value* in : op.in) {
    const building::Variable* variable = building::variable_of(in);
    operands.push_back(variable != nullptr
                           ? TypedOperand{variable->hint, variable->type, in->constant}
                           : TypedOperand{in->literal});
  }
  ResolvedCall call = resolve_call(kernel, operands, op.attributes, std::move(assigned));
  for (size_t i = 0; i < op.in.size(); ++i) {
    if (op.in[i]->is_literal()) op.in[i]->constant = call.context.literals[i];
  }
  op.checked = call.context.attrs;
  return call;
}

ir::Op Draft::kernel_op(std::string_view kernel, const std::vector<Operand>& args,
                        const Attributes& attributes, std::vector<std::optional<Type>> assigned,
                        Origin origin) {
  ir::Op op{.kind = ir::Kind::kKernel,
            .origin = place(origin),
            .text = std::string(kernel),
            .attributes = attributes};
  // 0.5 stands in for an infinity or NaN: it gets the same dtype, and is refused in the same
  // places.
  for (const Operand& arg : args) op.in.push_back(input(is_non_finite(arg) ? 0.5 : arg, origin));
  const Kernel* found = nullptr;
  ResolvedCall call;
  try {
    found = &kernels->kernel(kernel);
    call = resolve(*found, op, std::move(assigned));
  } catch (const Error& error) {
    refuse(origin, found == nullptr ? error.what()
                                    : fmt::format("kernel {}: {}", quote(kernel), error.what()));
  }
  for (size_t i = 0; i < args.size(); ++i) {
    if (is_non_finite(args[i])) op.in[i] = input(args[i], call.context.args[i], "a number", origin);
  }
  for (const Type& type : call.results) op.out.push_back(new_result(type, op.text));
  return op;
}

std::vector<Var> Draft::apply(std::string_view kernel, const std::vector<Operand>& args,
                              const Attributes& attributes, Origin origin) {
  return wrap(emit(kernel_op(kernel, args, attributes, {}, origin)).out);
}

void Draft::emit_compound(ir::Op op, size_t regions, FunctionRef<void(building::Step&)> fill) {
  int depth = 1;
  for (const building::Body* r = &body(); r != body().frame(); r = r->parent) ++depth;
  if (op.kind != ir::Kind::kGo && depth > limits::kOpNesting) {
    refuse_at(op.origin, fmt::format("ops may nest at most {} deep", limits::kOpNesting));
  }
  op.regions.resize(regions);
  path.append_compound(std::move(op), fill);
}

void Draft::enter(Role role, building::Step& owner, size_t region, FunctionRef<void()> fill) {
  leave(path.enter(role, &owner, owner.op->regions[region].ops, nullptr, fill));
}

void Draft::emit_with_body(ir::Op op, Role role, FunctionRef<void()> fill) {
  emit_compound(std::move(op), 1, [&](building::Step& owner) { enter(role, owner, 0, fill); });
}

void Draft::enter_block(building::Block& block, FunctionRef<void()> fill) {
  leave(path.enter(Role::kBlock, nullptr, block.ops, &block, fill));
}

building::Body& Draft::enter_scratch(ir::Ops& ops, FunctionRef<void()> fill) {
  building::Body& scratch = path.enter(Role::kScratch, nullptr, ops, nullptr, fill);
  leave(scratch);
  return scratch;
}

building::Block* Draft::find_block(std::string_view name) {
  const auto found = blocks_by_name_.find(std::string(name));
  return found == blocks_by_name_.end() ? nullptr : found->second;
}

building::Block& Draft::add_block(std::string name) {
  building::Block& block = blocks_.emplace_back();
  block.name = name;
  blocks_by_name_.emplace(std::move(name), &block);
  return block;
}

void Draft::drop_block(building::Block& block) {
  blocks_by_name_.erase(block.name);
  block = building::Block();
}

void Draft::drop_blocks_from(size_t first) {
  for (size_t i = first; i < blocks_.size(); ++i) drop_block(blocks_[i]);
}

}  // namespace sluice
