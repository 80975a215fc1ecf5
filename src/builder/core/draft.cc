#include "builder/core/draft.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "builder/core/absence.h"
#include "kernels/signature.h"
#include "program/literal.h"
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
  fail<InvalidProgram>("{}: error: {}", place, cause);
}

void refuse_at(std::string_view place, std::string_view cause, std::string_view note_place,
               std::string_view note) {
  refuse_at(place, fmt::format("{}\n{}: note: {}", cause, note_place, note));
}

Draft::Draft(Builder& builder, std::shared_ptr<const Registry> kernels)
    : kernels(std::move(kernels)), builder_(&builder), last_origin_("<builder>", 0) {
  building::Block& main = blocks.emplace_back(building::Block{.name = "main"});
  current_ = &regions_.emplace_back(
      building::Region{.role = Role::kBlock, .block = &main, .ops = &main.ops});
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
  return fmt::format("{}:{}", last_origin_.file, last_origin_.line);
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
  return &variables_.emplace_back(
      building::Variable{std::move(type), std::move(hint), current_, ++clock_});
}

building::Variable* Draft::make_variable_in(building::Region& region, Type type, std::string hint) {
  return &variables_.emplace_back(
      building::Variable{std::move(type), std::move(hint), &region, region.opened_at});
}

bool Draft::is_visible(const building::Variable& variable) const {
  return variable.region->frame()->contains(current_);
}

building::Variable* Draft::use(const Var& var, Origin origin) {
  building::Variable* variable = binding_of(var, origin).variable;
  if (!is_visible(*variable)) {
    const building::Region& home = *variable->region->frame();
    refuse(origin,
           home.block == current_->block
               ? fmt::format("{} belongs to a go body or stage that has ended; send it out over a "
                             "channel",
                             describe(*variable))
               : fmt::format("{} belongs to the block {}; pass it as an argument or a result",
                             describe(*variable), quote(home.block->name)));
  }
  variable->used_at = ++clock_;
  return variable;
}

building::Input Draft::input(const Operand& operand, Origin origin) {
  if (!operand.is_number()) return {.variable = use(operand.var(), origin)};
  if (is_non_finite(operand)) {
    return {.variable = emit_constant(non_finite_value(operand, DType::kFloat32), origin)};
  }
  return {.literal = literal_text(operand.number())};
}

building::Input Draft::input(const Operand& operand, const Type& type, std::string_view what,
                             Origin origin) {
  if (!operand.is_number()) {
    building::Variable* variable = use(operand.var(), origin);
    if (!compatible(variable->type, type)) {
      refuse(origin, fmt::format("{} must be {}, but is {}", what, to_string(type),
                                 to_string(variable->type)));
    }
    return {.variable = variable};
  }
  if (!type.is_scalar()) {
    refuse(origin, fmt::format("{} must be {}, but is a number", what, to_string(type)));
  }
  try {
    if (is_non_finite(operand)) {
      return {.variable = emit_constant(non_finite_value(operand, type.dtype()), origin)};
    }
    const std::string literal = literal_text(operand.number());
    return {.literal = literal, .value = parse_literal(literal, type.dtype())};
  } catch (const Error& error) {
    refuse(origin, fmt::format("{}: {}", what, error.what()));
  }
}

building::Input Draft::integer_input(const Operand& operand, std::string_view what, Origin origin) {
  const DType given =
      operand.is_number() ? DType::kInt64 : use(operand.var(), origin)->type.dtype();
  return input(operand, is_integer(given) ? given : DType::kInt64, what, origin);
}

building::Op& Draft::emit(building::Op op) {
  if (differentiating != nullptr) {
    op.speculative = true;
  } else {
    carry_absence(op, *current_);
  }
  return current_->ops->emplace_back(std::move(op));
}

building::Op& Draft::emit(building::Kind kind, Origin origin) {
  return emit({.kind = kind, .origin = place(origin)});
}

building::Variable* Draft::emit_constant(Tensor value, Origin origin) {
  if (!value.has_value()) refuse(origin, "the tensor holds no value");
  building::Op& op = emit(building::Kind::kConstant, origin);
  op.out = {make_variable({value.dtype(), value.shape()}, "constant")};
  op.value = std::move(value);
  return op.out[0];
}

building::Op Draft::kernel_op(std::string_view kernel, const std::vector<Operand>& args,
                              const Attributes& attributes,
                              std::vector<std::optional<Type>> assigned, Origin origin) {
  building::Op op{.kind = building::Kind::kKernel,
                  .origin = place(origin),
                  .text = std::string(kernel),
                  .attributes = attributes};
  std::vector<TypedOperand> operands;
  for (const Operand& arg : args) {
    // The fraction finds out the dtype for an infinity, and is refused where one would be.
    const building::Input& in = op.in.emplace_back(input(is_non_finite(arg) ? 0.5 : arg, origin));
    operands.push_back(in.variable != nullptr ? TypedOperand{in.variable->hint, in.variable->type}
                                              : TypedOperand{in.literal});
  }
  const Kernel* found = nullptr;
  ResolvedCall call;
  try {
    found = &kernels->kernel(kernel);
    call = resolve_call(*found, operands, attributes, std::move(assigned));
  } catch (const Error& error) {
    refuse(origin, found == nullptr ? error.what()
                                    : fmt::format("kernel {}: {}", quote(kernel), error.what()));
  }
  for (size_t i = 0; i < args.size(); ++i) {
    op.in[i].value = call.context.literals[i];
    if (is_non_finite(args[i])) op.in[i] = input(args[i], call.context.args[i], "a number", origin);
  }
  op.checked = call.context.attrs;
  for (const Type& type : call.results) op.out.push_back(make_variable(type, op.text));
  return op;
}

std::vector<Var> Draft::apply(std::string_view kernel, const std::vector<Operand>& args,
                              const Attributes& attributes, Origin origin) {
  return wrap(emit(kernel_op(kernel, args, attributes, {}, origin)).out);
}

void Draft::enter(Role role, building::Op* op, building::Ops& ops, FunctionRef<void()> fill,
                  building::Block* block) {
  building::Region* const outer = current_;
  building::Region& region =
      regions_.emplace_back(building::Region{.role = role,
                                             .parent = role == Role::kBlock ? nullptr : outer,
                                             .block = block != nullptr ? block : outer->block,
                                             .op = op,
                                             .ops = &ops,
                                             .opened_at = ++clock_});
  current_ = &region;
  try {
    fill();
  } catch (...) {
    region.open = false;
    current_ = outer;
    throw;
  }
  region.open = false;
  current_ = outer;
  leave(region);
}

void Draft::emit_compound(building::Op op, int bodies, FunctionRef<void(building::Op&)> fill) {
  int depth = 1;
  for (const building::Region* r = current_; r != current_->frame(); r = r->parent) ++depth;
  if (op.kind != building::Kind::kGo && depth > limits::kOpNesting) {
    refuse_at(op.origin, fmt::format("ops may nest at most {} deep", limits::kOpNesting));
  }
  op.bodies.resize(bodies);
  op.made_at = tick();
  building::Ops& ops = *current_->ops;
  const auto emitted = ops.insert(ops.end(), std::move(op));
  try {
    fill(*emitted);
  } catch (...) {
    ops.erase(emitted);
    throw;
  }
}

building::Block* Draft::find_block(std::string_view name) {
  const auto found = std::ranges::find(blocks, name, &building::Block::name);
  return found == blocks.end() ? nullptr : &*found;
}

}  // namespace sluice
