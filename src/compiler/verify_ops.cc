// The rules of the ops that hold no others.
#include <algorithm>
#include <set>
#include <utility>

#include "base/fail.h"
#include "base/text.h"
#include "compiler/verifier.h"
#include "ir/kernel_calls.h"
#include "ir/places.h"
#include "kernels/registry.h"
#include "tensor/constant.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

void check_resources_differ(std::span<ir::Value* const> values) {
  std::set<const ir::Variable*> moved;
  for (const ir::Value* value : values) {
    if (value->type.kind() == Type::Kind::kResource && !moved.insert(value->variable).second) {
      fail("{} is given twice, but a resource has one owner", quote(value->text()));
    }
  }
}

void check_can_cross_link(const Type& type) {
  if (type.kind() == Type::Kind::kChannel) fail("a channel handle cannot cross a link");
  if (type.kind() == Type::Kind::kResource) fail("a resource cannot cross a link");
  for (const Type& element : type.elements()) check_can_cross_link(element);
}

// Notes the link's name, or checks the op against the first that has it.
void agree_on_link(const ir::Op& op, const Type& type, Plan& plan) {
  std::optional<int64_t> capacity;
  if (op.in[2]->is_absent()) capacity = fixed_capacity(op);
  if (capacity == 0) fail("{}", kUnbufferedLink);
  const auto number = static_cast<uint32_t>(plan.link_names.size());
  const LinkName& first =
      plan.link_names.try_emplace(op.text, LinkName{number, type, capacity, op.site}).first->second;
  if (first.type != type) {
    fail("the ends of link {} disagree: it is {} here, but {} at {}", quote(op.text),
         to_string(type), to_string(first.type), plan.sites.where(first.site));
  }
  if (capacity && first.capacity && capacity != first.capacity) {
    fail("the ends of link {} disagree: its capacity is {} here, but {} at {}", quote(op.text),
         *capacity, *first.capacity, plan.sites.where(first.site));
  }
}

void check_collective_fields(const ir::Op& op) {
  const size_t values = op.in.size() - 1;
  const bool is_barrier = op.kind == ir::Kind::kBarrier;
  if (op.text.empty()) fail("the collective has no name");
  if (op.kind != ir::Kind::kBroadcast && !op.in[0]->is_absent())
    fail("only a broadcast has a root");
  if (const auto given = op.attributes.find("reduction"); given != op.attributes.end()) {
    if (op.kind != ir::Kind::kAllReduce) fail("only an all_reduce has a reduction");
    if (!proto::Collective::Reduction_IsValid(static_cast<int>(given->second.ints[0]))) {
      fail("there is no such reduction");
    }
  }
  if (is_barrier != (values == 0)) {
    fail("{}", is_barrier ? "a barrier takes no values" : "the collective has no values");
  }
}

}  // namespace

std::string Verifier::assigning(const ir::Op& op) const {
  if (!plan_.sites.is_in_source_language()) return fmt::format("`out` names {}", op.out.size());
  return "is assigned to " + counted(op.out.size(), "variable");
}

void Verifier::constant(ir::Op& op) {
  ir::Value& out = *op.out[0];
  variables_.assign(out, op.value.type());
  if (out.constant.has_value()) return;
  out.constant = out.type.is_scalar() ? op.value.whole() : as_constant(op.value.whole());
}

void Verifier::kernel(ir::Op& op) {
  // In the source language, funcs and kernels are called with the same syntax.
  if (plan_.sites.is_in_source_language() && !plan_.kernels->kernels().contains(op.text)) {
    const std::string near = suggest(op.text, plan_.blocks, &BlockPlan::name);
    if (!near.empty()) fail("unknown func {}{}", quote(op.text), near);
  }
  const Kernel& kernel = plan_.kernels->kernel(op.text);
  op.kernel = plan_.kernels->kernels().find(op.text)->second;
  for (ir::Value* value : op.in) {
    if (value->literal.empty()) variables_.read(*value);
  }
  // An empty list learns its type from the first item that is put into it.
  if (op.in.size() >= 2 && kernel.args.size() >= 2 && kernel.args[0].role == Role::kList &&
      kernel.args[1].role == Role::kItem && !op.in[0]->is_literal() && !op.in[1]->is_literal()) {
    const Type& item = op.in[1]->type;
    if (item.is_tensor() || item.kind() == Type::Kind::kChannel) {
      variables_.settle(*op.in[0]->variable, Type::list(item));
      variables_.read(*op.in[0]);
    }
  }
  std::vector<std::optional<Type>> assigned;
  assigned.reserve(op.out.size());
  for (const ir::Value* out : op.out) assigned.push_back(variables_.type_of(*out));
  std::vector<Type> results;
  try {
    if (!op.fault.empty()) throw Error(op.fault);
    results = ir::resolve(op, assigned);
    if (results.size() != op.out.size()) {
      fail("it gives {}, but {}", counted(results.size(), "result"), assigning(op));
    }
  } catch (const Error& error) {
    fail("kernel {}: {}", quote(kernel.name), error.what());
  }
  for (size_t i = 0; i < results.size(); ++i) variables_.assign(*op.out[i], results[i]);
  const bool makes_empty_list = op.in.empty() && results.size() == 1 && !kernel.is_users &&
                                results[0].kind() == Type::Kind::kList;
  if (makes_empty_list && !assigned[0] && !op.checked.has("shape")) {
    variables_.mark_provisional(*op.out[0]);
  }
  if (ir::is_copy(op)) op.out[0]->constant = op.in[0]->constant;
  assign_ok(op);
}

const std::vector<Type>& Verifier::channel(ir::Value& value) {
  if (value.is_absent()) fail("the op names no channel");
  if (operand(value).kind() != Type::Kind::kChannel) {
    fail("{} is {}, not a channel", quote(value.text()), to_string(value.type));
  }
  return value.type.elements();
}

const std::vector<Type>& Verifier::message(ir::Op& op) {
  ir::Value& value = *op.in[0];
  if (!op.over_list) return channel(value);
  if (value.is_absent()) fail("the case names no list of channels");
  if (operand(value).kind() != Type::Kind::kList || !holds_channels(value.type)) {
    fail("{} is {}, not a list of channels", quote(value.text()), to_string(value.type));
  }
  return message_types(op);
}

Type Verifier::created_channel(const ir::Op& op) {
  Type type = Type::channel(op.elements);
  check_resource_kinds(type, *plan_.kernels);
  return type;
}

void Verifier::outgoing(ir::Op& op) {
  const std::vector<Type> types = message(op);
  const std::span values = std::span(op.in).subspan(1);
  if (types.size() != values.size()) {
    fail("a message on channel {} has {}, not {}", quote(op.in[0]->text()),
         counted(types.size(), "value"), values.size());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    operand_as(*values[i], types[i], ir::element_place(op, i));
    if (op.flag && types[i].kind() == Type::Kind::kResource) {
      fail("{}{} is a resource, which cannot be copied",
           plan_.sites.is_in_source_language() ? "" : "is_copy is set, but ",
           quote(values[i]->text()));
    }
  }
  check_resources_differ(values);
}

void Verifier::incoming(ir::Op& op) {
  const std::vector<Type>& types = message(op);
  if (!op.out.empty() && op.out.size() != types.size()) {
    fail("a message on channel {} has {}, but {}", quote(op.in[0]->text()),
         counted(types.size(), "value"), assigning(op));
  }
  // Declare a lone scalar early, so that a select's other cases, or a whole loop, know its type.
  if (op.out.size() == 1 && !SlotType(types[0]).is_object) {
    variables_.declare(*op.out[0]->variable, types[0]);
  }
}

void Verifier::accept(ir::Op& op) {
  for (size_t i = 0; i < op.out.size(); ++i) variables_.assign(*op.out[i], message_types(op)[i]);
  if (op.index != nullptr) variables_.assign(*op.index, DType::kInt64);
  assign_ok(op);
}

void Verifier::action(ir::Op& op) {
  if (elaborate_) elaborate_(op, variables_);
  if (op.when != nullptr) condition(*op.when);
  if (op.flag && op.kind != ir::Kind::kSend) fail("is_copy is set on a case that does not send");
  if (op.kind == ir::Kind::kSend) outgoing(op);
  if (op.kind == ir::Kind::kRecv) incoming(op);
  if (op.kind == ir::Kind::kSleep) milliseconds(*op.in[0]);
}

void Verifier::start_block(ir::Op& op) {
  const std::string& name = op.text;
  const auto found = plan_.block_index.find(name);
  if (found == plan_.block_index.end()) {
    fail("unknown block {}{}", quote(name), suggest(name, plan_.blocks, &BlockPlan::name));
  }
  const BlockPlan& callee = plan_.blocks[found->second];
  if (callee.params.size() != op.in.size()) {
    fail("block {} has {}, but is given {}", quote(name), counted(callee.params.size(), "param"),
         counted(op.in.size(), "argument"));
  }
  if (op.kind == ir::Kind::kCall && callee.results.size() != op.out.size()) {
    fail("block {} has {}, but {}", quote(name), counted(callee.results.size(), "result"),
         assigning(op));
  }
  for (size_t i = 0; i < op.in.size(); ++i) {
    const Declared& param = callee.params[i];
    operand_as(*op.in[i], param.type, ir::param_place(name, param.name));
  }
  check_resources_differ(op.in);
  for (size_t i = 0; i < op.out.size(); ++i) variables_.assign(*op.out[i], callee.results[i].type);
}

void Verifier::rank_operand(ir::Value& value) {
  integer(value);
  if (value.is_literal() && value.constant.item<int64_t>() < 0) {
    fail("the rank {} is negative", value.text());
  }
}

void Verifier::link_open(ir::Op& op) {
  if (op.text.empty()) fail("the link has no name");
  if (op.in[0]->is_absent() && op.in[1]->is_absent()) fail("the link has neither `to` nor `from`");
  const Type opened = created_channel(op);
  std::ranges::for_each(opened.elements(), check_can_cross_link);
  agree_on_link(op, opened, plan_);
  rank_operand(*op.in[op.in[0]->is_absent() ? 1 : 0]);
  if (!op.in[2]->is_absent()) integer(*op.in[2]);
  variables_.assign(*op.out[0], opened);
}

void Verifier::collective(ir::Op& op) {
  check_collective_fields(op);
  if (op.out.size() != op.in.size() - 1) {
    fail("it has {}, but {}", counted(op.in.size() - 1, "value"), assigning(op));
  }
  if (!op.in[0]->is_absent()) rank_operand(*op.in[0]);
  const bool reduces = op.kind == ir::Kind::kAllReduce;
  std::vector<Type> results;
  for (size_t i = 0; i < op.out.size(); ++i) {
    ir::Value& value = *op.in[i + 1];
    const std::optional<Type>& assigned = variables_.type_of(*op.out[i]);
    if (!value.literal.empty() && assigned && assigned->is_tensor()) {
      operand_as(value, assigned->dtype(), quote(op.out[i]->text()));
    } else {
      operand(value);
    }
    if (!value.type.is_tensor() || (reduces && !is_number(value.type.dtype()))) {
      fail("{} is {}, but a tensor{} is needed", quote(value.text()), to_string(value.type),
           reduces ? " of numbers" : "");
    }
    results.push_back(op.kind == ir::Kind::kAllGather ? gathered_type(value.type) : value.type);
  }
  for (size_t i = 0; i < results.size(); ++i) variables_.assign(*op.out[i], results[i]);
}

}  // namespace sluice
