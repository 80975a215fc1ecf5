#include <set>
#include <utility>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "compiler/verifier.h"
#include "ir/places.h"
#include "kernels/registry.h"
#include "program/literal.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

using ir::Kind;

bool is_text_literal(const ir::Value& value) { return !value.literal.empty(); }

void read_literal(ir::Value& value, DType dtype) {
  value.constant = parse_literal(value.literal, dtype);
  value.type = dtype;
}

}  // namespace

void verify_block(ir::Block& block, Plan& plan, Diagnostics& diagnostics,
                  const Elaborate& elaborate) {
  const size_t errors = diagnostics.count();
  VariableTypes::Hindsight hindsight;
  do {
    diagnostics.forget_after(errors);
    Verifier(block, plan, diagnostics, hindsight, elaborate).walk(hindsight.lists);
  } while (std::exchange(hindsight.grew, false));
}

void check_resource_kinds(const Type& type, const Registry& registry) {
  if (type.kind() == Type::Kind::kResource) registry.resource(type.resource_kind());
  for (const Type& element : type.elements()) check_resource_kinds(element, registry);
}

void check_tick_period(double ms) {
  if (!(ms > 0)) fail("a ticker's period must be above 0 ms, not {}", ms);
}

void Verifier::walk(const VariableTypes::Types& lists) {
  for (const ir::Port& param : block_.params) {
    attempt(param.site, [&] { variables_.assign(*param.value, param.type); });
  }
  std::vector<const ir::Port*> results;
  for (const ir::Port& result : block_.results) {
    if (attempt(result.site, [&] { variables_.declare(*result.value->variable, result.type); })) {
      results.push_back(&result);
    }
  }
  for (const auto& [number, list] : lists) variables_.declare(block_.variables[number], list);
  ops(block_.ops);
  for (const ir::Port* result : results) {
    attempt(result->site, [&] { operand_as(*result->value, result->type, ir::kResultPlace); });
  }
}

void Verifier::ops(ir::Ops& list, size_t skipped) {
  for (auto next = std::next(list.begin(), skipped); next != list.end(); ++next) {
    // A block's own ops are at depth 0, so 16 compound ops may stand one inside the other.
    if (depth_ > limits::kOpNesting) {
      return diagnostics_.error(next->site,
                                fmt::format("ops nest more than {} deep", limits::kOpNesting));
    }
    ++depth_;
    op(*next);
    --depth_;
  }
}

void Verifier::op(ir::Op& op) {
  if (ir::is_loop(op.kind)) return loop(op);
  if (op.kind == Kind::kSelect) return select(op);
  if (op.kind == Kind::kScope) return scope(op);
  if (op.kind == Kind::kIfElse) {
    attempt(op.site, [&] { condition(*op.in[0]); });
    variables_.branches(2, [&](size_t branch) { ops(op.regions[branch].ops); });
    return;
  }
  attempt_assigning(op, [&] { simple_op(op); });
}

void Verifier::simple_op(ir::Op& op) {
  if (elaborate_ && elaborate_(op, variables_)) return;
  switch (op.kind) {
    case Kind::kConstant:
      return constant(op);
    case Kind::kKernel:
      return kernel(op);
    case Kind::kChannelCreate:
      if (!op.in[0]->is_absent()) integer(*op.in[0]);
      return variables_.assign(*op.out[0], created_channel(op));
    case Kind::kSend:
      outgoing(op);
      return assign_ok(op);
    case Kind::kRecv:
      incoming(op);
      return accept(op);
    case Kind::kClose:
      channel(*op.in[0]);
      return assign_ok(op);
    case Kind::kGo:
    case Kind::kCall:
      return start_block(op);
    case Kind::kBreak:
    case Kind::kContinue:
      if (open_loops_ > 0) return;
      fail("{} is not inside a loop", op.kind == Kind::kBreak ? "BREAK" : "CONTINUE");
    case Kind::kSleep:
      return milliseconds(*op.in[0]);
    case Kind::kTicker:
      milliseconds(*op.in[0]);
      if (op.in[0]->is_literal()) check_tick_period(op.in[0]->constant.item<double>());
      return variables_.assign(*op.out[0], Type::channel({DType::kInt64}));
    case Kind::kFunction:
      for (size_t i = 0; i < op.out.size(); ++i) variables_.assign(*op.out[i], op.elements[i]);
      [[fallthrough]];
    case Kind::kPrint:
    case Kind::kFail:
      for (ir::Value* value : op.in) operand(*value);
      return;
    case Kind::kLinkOpen:
      return link_open(op);
    case Kind::kAllReduce:
    case Kind::kBroadcast:
    case Kind::kAllGather:
    case Kind::kBarrier:
      return collective(op);
    default:
      return;
  }
}

void Verifier::loop(ir::Op& op) {
  bool receives = false;
  if (op.kind == Kind::kForEach) {
    receives = attempt_assigning(op, [&] { incoming(op); });
  } else if (op.kind == Kind::kFor) {
    attempt(op.site, [&] { turn_count(*op.in[0]); });
    if (op.index != nullptr) attempt(op.site, [&] { variables_.assign(*op.index, DType::kInt64); });
  } else if (!op.in[0]->is_absent()) {
    attempt(op.site, [&] { condition(*op.in[0]); });
  }
  ++open_loops_;
  variables_.loop(op, [&] {
    if (receives) attempt_assigning(op, [&] { accept(op); });
    ops(op.regions[0].ops);
  });
  --open_loops_;
}

void Verifier::scope(ir::Op& op) {
  if (contains_failures(op)) {
    variables_.branches(1, [&](size_t) { ops(op.regions[0].ops); });
  } else {
    ops(op.regions[0].ops);
  }
  attempt_assigning(op, [&] {
    if (!op.out.empty() && op.ok == nullptr) fail("a scope that has `error` needs `ok` too");
    if (!op.out.empty()) variables_.assign(*op.out[0], DType::kString);
    assign_ok(op);
  });
}

// Every case's operands are read before any case's ops run.
void Verifier::select(ir::Op& op) {
  std::vector<bool> passed;
  bool has_default = false;
  for (ir::Region& region : op.regions) {
    ir::Op& first = region.ops.front();
    passed.push_back(attempt_assigning(first, [&] {
      if (first.kind == Kind::kDefault && std::exchange(has_default, true)) {
        fail("a select may have only one default");
      }
      action(first);
    }));
  }
  variables_.branches(op.regions.size(), [&](size_t i) {
    ir::Op& first = op.regions[i].ops.front();
    if (passed[i]) {
      attempt_assigning(first, [&] { accept(first); });
    }
    ops(op.regions[i].ops, 1);
  });
}

bool Verifier::attempt(SiteId site, const std::function<void()>& check) {
  try {
    check();
    return true;
  } catch (const FollowsFromError&) {
    return false;
  } catch (const Error& error) {
    diagnostics_.error(site, error.what());
    return false;
  }
}

bool Verifier::attempt_assigning(const ir::Op& op, const std::function<void()>& check) {
  const bool passed = attempt(op.site, [&] {
    std::set<const ir::Variable*> assigned;
    ir::for_each_write(op, [&](const ir::Value* value) {
      if (!assigned.insert(value->variable).second) {
        fail("the op assigns {} twice", quote(value->text()));
      }
    });
    // A kernel's name comes first in messages.
    if (!op.fault.empty() && op.kind != Kind::kKernel) throw Error(op.fault);
    check();
  });
  if (!passed) variables_.assign_after_error(op);
  return passed;
}

const Type& Verifier::operand(ir::Value& value) {
  if (!is_text_literal(value)) return variables_.read(value);
  read_literal(value, natural_dtype(value.literal));
  return value.type;
}

void Verifier::operand_as(ir::Value& value, const Type& wanted, const std::string& place) {
  if (is_text_literal(value) && wanted.is_scalar()) {
    try {
      return read_literal(value, wanted.dtype());
    } catch (const Error& error) {
      fail("{}, for {}", error.what(), place);
    }
  }
  if (!value.is_literal()) variables_.settle(*value.variable, wanted);
  if (!compatible(operand(value), wanted)) {
    fail("{} is {}, but {} must be {}", quote(value.text()), to_string(value.type), place,
         to_string(wanted));
  }
}

void Verifier::scalar_operand(ir::Value& value, DType literal, bool (*accepts)(DType),
                              std::string_view wanted) {
  if (is_text_literal(value)) return read_literal(value, literal);
  const Type& type = variables_.read(value);
  if (!type.is_scalar() || !accepts(type.dtype())) {
    fail("{} is {}, but {} is needed", quote(value.text()), to_string(type), wanted);
  }
}

void Verifier::condition(ir::Value& value) {
  scalar_operand(
      value, DType::kBool, [](DType dtype) { return dtype == DType::kBool; }, "a BOOL scalar");
}

void Verifier::integer(ir::Value& value) {
  scalar_operand(value, DType::kInt64, is_integer, "an integer scalar");
}

void Verifier::turn_count(ir::Value& value) {
  if (plan_.sites.is_in_source_language() && !value.is_literal() &&
      !variables_.read(value).is_scalar()) {
    const bool is_channel = value.type.kind() == Type::Kind::kChannel;
    fail("{} is {}, not a count; write for {}{}", quote(value.text()), to_string(value.type),
         is_channel ? "item = range <-" : "i, item = range ", value.text());
  }
  integer(value);
}

void Verifier::milliseconds(ir::Value& value) {
  scalar_operand(value, DType::kFloat64, is_number, "a numeric scalar");
}

void Verifier::assign_ok(ir::Op& op) {
  if (op.ok != nullptr) variables_.assign(*op.ok, DType::kBool);
}

}  // namespace sluice
