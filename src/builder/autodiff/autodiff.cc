#include "sluice/autodiff.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "base/fail.h"
#include "base/text.h"
#include "builder/autodiff/pooled_convolutions.h"
#include "builder/autodiff/reverse.h"
#include "builder/core/absence.h"
#include "builder/core/captures.h"
#include "builder/core/simplify.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

constexpr std::string_view kReached = "reached";

Draft& draft_of(const std::vector<Var>& vars, Origin origin) {
  if (vars.empty()) refuse_at(origin, "there is no output to take the gradient of");
  if (!vars[0].has_value()) refuse_at(origin, kEmptyVar);
  return Draft::of(vars[0].builder());
}

Var speculative_copy(Draft& draft, building::Variable* variable, bool stops_gradient,
                     Origin origin) {
  building::Variable* copy = draft.make_variable(variable->type, variable->hint);
  draft.emit_speculative_copy(copy, variable, origin).stops_gradient = stops_gradient;
  return draft.wrap(copy);
}

std::string next_backward_name(Draft& draft) {
  for (;;) {
    const int number = ++draft.backward_passes;
    std::string name = number == 1 ? "backward" : fmt::format("backward_{}", number);
    if (draft.find_block(name) == nullptr) return name;
  }
}

}  // namespace

std::vector<Var> gradients(const Var& loss, const std::vector<Var>& inputs, Origin origin) {
  Draft& draft = draft_of({loss}, origin);
  const Type& type = loss.type();
  if (!type.is_scalar() || !is_float(type.dtype())) {
    draft.refuse(origin,
                 fmt::format("the loss must be a float scalar, but is {}", to_string(type)));
  }
  const Tensor one = convert_exactly(1.0, type.dtype());
  return gradients({loss}, {draft.wrap(draft.emit_constant(one, origin))}, inputs, origin);
}

std::vector<Var> gradients(const std::vector<Var>& outputs,
                           const std::vector<Var>& output_gradients, const std::vector<Var>& inputs,
                           Origin origin) {
  return building::ReverseSweep(draft_of(outputs, origin), outputs, inputs, origin)
      .run(output_gradients);
}

Var stop_gradient(const Var& value, Origin origin) {
  Draft& draft = draft_of({value}, origin);
  return speculative_copy(draft, draft.use(value, origin), /*stops_gradient=*/true, origin);
}

// The scope ends a span, so that the optimizer does not merge the recomputed ops with these.
std::vector<Var> recompute(const Function& function, const std::vector<Var>& args, Origin origin) {
  if (args.empty()) refuse_at(origin, "recompute() needs at least one argument");
  Draft& draft = draft_of(args, origin);
  const int outer = draft.recomputed_part;
  if (outer == 0) draft.recomputed_part = ++draft.recomputed_parts;
  std::optional<std::vector<Var>> results;
  try {
    draft.builder().scope([&] { results.emplace(function(args)); }, {}, origin);
  } catch (...) {
    draft.recomputed_part = outer;
    throw;
  }
  draft.recomputed_part = outer;
  return std::move(*results);
}

// The backward ops become a block. What they read from the forward pass is what has to be saved.
BackwardPass::BackwardPass(const std::vector<Var>& outputs, const std::vector<Var>& inputs,
                           Origin origin)
    : outputs_(outputs.size()) {
  Draft& draft = draft_of(outputs, origin);
  const std::vector<building::Variable*> wanted = building::float_tensors(draft, inputs, origin);
  pool_within_convolutions(draft, building::float_tensors(draft, outputs, origin), wanted,
                           draft.place(origin));
  building::ReverseSweep sweep(draft, outputs, inputs, origin);
  building::Block block;
  const auto port_value = [&](const std::string& name, const Var& like) {
    return draft.new_result(like.type(), name);
  };
  ir::Ops ops;
  const building::Body& scratch = draft.enter_scratch(ops, [&] {
    std::vector<Var> given;
    given.reserve(outputs.size());
    for (const Var& output : outputs) {
      const std::string name = fmt::format("output_gradient.{}", given.size());
      given.push_back(draft.wrap(block.add_param(name, port_value(name, output)).value));
    }
    const auto give = [&](std::string_view group, const Var& value) {
      const std::string name = fmt::format("{}.{}", group, block.results.size());
      building::Variable* result =
          building::variable_of(block.add_result(name, port_value(name, value)).value);
      draft.store(result, {value, origin}, origin);
      return result;
    };
    const std::vector<Var> found = sweep.run(given);
    std::vector<building::Variable*> results;
    results.reserve(found.size());
    for (const Var& gradient : found) results.push_back(give("gradient", gradient));
    // Whether a gradient is there may depend on the run. Such flags are further results.
    for (building::Variable* result : results) {
      building::Variable*& flag = result->absence.unless;
      if (flag != nullptr) flag = give(kReached, draft.wrap(flag));
    }
  });
  building::simplify(ops, block.results);
  std::unordered_map<const building::Variable*, building::Variable*> params;
  for (building::Variable* outer : captures(ops, scratch)) {
    params[outer] = draft.make_variable_in(draft.body(), outer->type, outer->hint);
    block.add_param(fmt::format("saved.{}", saved_.size()), draft.path.new_value(params[outer]));
    saved_.push_back(speculative_copy(draft, outer, /*stops_gradient=*/false, origin));
  }
  block.ops = draft.path.copy(ops, [&](building::Variable* variable) {
    return params.contains(variable) ? params.at(variable) : variable;
  });
  draft.path.number(block);
  block.complete = true;
  block.name = block_ = next_backward_name(draft);
  draft.add_block(block_) = std::move(block);
}

std::vector<Var> BackwardPass::operator()(const std::vector<Var>& saved,
                                          const std::vector<Var>& output_gradients,
                                          Origin origin) const {
  Draft& draft = draft_of(output_gradients, origin);
  if (saved.size() != saved_.size() || output_gradients.size() != outputs_) {
    draft.refuse(origin,
                 fmt::format("this backward pass takes {} and {}, not {} and {}",
                             counted(saved_.size(), "saved value"), counted(outputs_, "gradient"),
                             saved.size(), output_gradients.size()));
  }
  std::vector<Operand> args(output_gradients.begin(), output_gradients.end());
  args.insert(args.end(), saved.begin(), saved.end());
  const std::vector<Var> found = draft.builder().call(block_, args, origin);
  const std::vector<ir::Port>& results = draft.find_block(block_)->results;
  const auto is_flag = [](const ir::Port& port) {
    return port.value->text().starts_with(kReached);
  };
  const auto count = std::ranges::find_if(results, is_flag) - results.begin();
  auto flag = found.begin() + count;
  for (int i = 0; i < count; ++i) {
    const building::Absence& absence = building::variable_of(results[i].value)->absence;
    if (absence.absent) building::mark_absent(found[i], absence.is_certain() ? Var() : *flag++);
  }
  return {found.begin(), found.begin() + count};
}

}  // namespace sluice
