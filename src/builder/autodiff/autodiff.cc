#include "sluice/autodiff.h"

#include "base/fail.h"
#include "base/text.h"
#include "builder/autodiff/reverse.h"
#include "builder/core/absence.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

Draft& draft_of(const std::vector<Var>& vars, Origin origin) {
  if (vars.empty()) refuse_at(origin, "there is no output to take the gradient of");
  if (!vars[0].has_value()) refuse_at(origin, kEmptyVar);
  return Draft::of(vars[0].builder());
}

Var speculative_copy(Draft& draft, building::Variable* variable, building::Flow flow,
                     Origin origin) {
  building::Variable* copy = draft.make_variable(variable->type, variable->hint);
  building::Op& op = draft.emit(copy_op(copy, {variable}, draft.place(origin)));
  op.flow = flow;
  op.speculative = true;
  return draft.wrap(copy);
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
  return speculative_copy(draft, draft.use(value, origin), building::Flow::kStopped, origin);
}

// The backward ops become a block. What they read from the forward pass is what has to be saved.
BackwardPass::BackwardPass(const std::vector<Var>& outputs, const std::vector<Var>& inputs,
                           Origin origin)
    : outputs_(outputs.size()) {
  Draft& draft = draft_of(outputs, origin);
  building::ReverseSweep sweep(draft, outputs, inputs, origin);
  building::Block block{.name = "backward", .complete = true};
  for (int n = 2; draft.find_block(block.name) != nullptr; ++n)
    block.name = fmt::format("backward_{}", n);
  building::Op body{.kind = building::Kind::kGo,
                    .bodies = std::vector<building::Ops>(1),
                    .made_at = draft.tick()};
  const auto add_port = [&](std::vector<building::Port>& ports, std::string_view name,
                            const Var& like) {
    const std::string numbered = fmt::format("{}.{}", name, ports.size());
    return ports.emplace_back(building::Port{numbered, draft.make_variable(like.type(), numbered)})
        .variable;
  };
  draft.enter(Draft::Role::kScratch, nullptr, body.bodies[0], [&] {
    std::vector<Var> given;
    given.reserve(outputs.size());
    for (const Var& output : outputs)
      given.push_back(draft.wrap(add_port(block.params, "output_gradient", output)));
    const std::vector<Var> found = sweep.run(given);
    for (size_t i = 0; i < found.size(); ++i) {
      draft.store(add_port(block.results, "gradient", found[i]), {found[i], origin}, origin);
    }
  });
  simplify(body.bodies[0], block.results);
  for (building::Variable* variable : captures(body)) {
    block.params.push_back({fmt::format("saved.{}", saved_.size()), variable});
    saved_.push_back(speculative_copy(draft, variable, building::Flow::kThrough, origin));
  }
  block.ops = std::move(body.bodies[0]);
  block_ = block.name;
  draft.blocks.push_back(std::move(block));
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
  std::vector<Var> found = draft.builder().call(block_, args, origin);
  const std::vector<building::Port>& results = draft.find_block(block_)->results;
  for (size_t i = 0; i < found.size(); ++i) {
    if (results[i].variable->absence.is_certain()) building::mark_absent(found[i]);
  }
  return found;
}

}  // namespace sluice
