// The checks and the layout that concern a program as a whole.
#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "compiler/lowering.h"
#include "compiler/verifier.h"
#include "ir/protobuf.h"
#include "ir/user_blocks.h"
#include "passes/optimize.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

Declared declared(const ir::Port& port, bool is_param, const Registry& registry) {
  if (!is_param && port.initial.has_value()) fail("only a param can have an initial value");
  if (!port.fault.empty()) throw Error(port.fault);
  check_resource_kinds(port.type, registry);
  Declared variable{port.value->text(), port.type, kScratchSlot, port.site, {}};
  if (!port.initial.has_value()) return variable;
  if (!compatible(port.initial.type(), port.type)) {
    fail("it is {}, but its initial value is {}", to_string(port.type),
         to_string(port.initial.type()));
  }
  variable.initial = port.initial.whole();
  return variable;
}

std::vector<Declared> declare_all(const std::vector<ir::Port>& ports, bool are_params,
                                  const Plan& plan, Diagnostics& diagnostics) {
  std::vector<Declared> variables;
  std::set<const ir::Variable*> seen;
  for (const ir::Port& port : ports) {
    try {
      if (!seen.insert(port.value->variable).second) fail("it is declared twice");
      variables.push_back(declared(port, are_params, *plan.kernels));
    } catch (const Error& error) {
      diagnostics.error(port.site, fmt::format("{} {}: {}", are_params ? "param" : "result",
                                               quote(port.value->text()), error.what()));
    }
  }
  return variables;
}

bool always_fails(const ir::Block& block) {
  bool fails = !block.ops.empty() && block.ops.back().kind == ir::Kind::kFail;
  if (fails) ir::walk(block.ops, [&](const ir::Op& op) { fails &= op.kind != ir::Kind::kReturn; });
  return fails;
}

void declare_blocks(const ir::Module& module, Plan& plan, Diagnostics& diagnostics) {
  for (const ir::Block& block : module.blocks) {
    const auto [first, added] = plan.block_index.try_emplace(block.name, plan.blocks.size());
    if (block.name.empty()) {
      diagnostics.error(block.site, "the block has no name");
    } else if (!added) {
      diagnostics.error(block.site, "another block has this name", plan.blocks[first->second].site,
                        "the other block");
    }
    plan.blocks.push_back({.name = block.name,
                           .site = block.site,
                           .params = declare_all(block.params, true, plan, diagnostics),
                           .results = declare_all(block.results, false, plan, diagnostics),
                           .always_fails = always_fails(block)});
  }
}

void check_main(const Plan& plan) {
  if (plan.block_index.contains("main")) return;
  const std::string& file = plan.sites.source().name;
  fail<InvalidProgram>("{}error: the program has no block named \"main\"{}",
                       file.empty() ? "" : file + ": ",
                       suggest("main", plan.blocks, &BlockPlan::name));
}

// Calls form no cycle, so a block's need of stack is known before it starts. The search keeps a
// stack of its own, since a chain of calls may be as long as the program.
void size_stacks(Plan& plan, Diagnostics& diagnostics) {
  std::vector<std::vector<const BlockCall*>> unvisited(plan.blocks.size());
  for (const BlockCall& call : plan.calls) {
    if (plan.sites[call.site].op->has_call()) unvisited[call.caller].push_back(&call);
  }
  enum class State { kNew, kOpen, kDone };
  std::vector<State> states(plan.blocks.size(), State::kNew);
  std::vector<int> depths(plan.blocks.size());  // Length of each block's longest call chain.
  for (BlockPlan& block : plan.blocks) block.stack_words = block.frame.size();
  for (uint32_t root = 0; root < plan.blocks.size(); ++root) {
    for (std::vector<uint32_t> open{root}; !open.empty();) {
      const uint32_t index = open.back();
      states[index] = unvisited[index].empty() ? State::kDone : State::kOpen;
      if (states[index] == State::kDone) {
        open.pop_back();
        continue;
      }
      const BlockCall& call = *unvisited[index].back();
      if (states[call.callee] == State::kNew) {
        open.push_back(call.callee);
        continue;
      }
      unvisited[index].pop_back();
      BlockPlan& caller = plan.blocks[index];
      const BlockPlan& callee = plan.blocks[call.callee];
      if (states[call.callee] == State::kOpen) {
        diagnostics.error(call.site, fmt::format("calling {} here makes a cycle of calls; only "
                                                 "`go` may start a block again",
                                                 quote(callee.name)));
      }
      if (depths[call.callee] == limits::kCallDepth) {
        diagnostics.error(call.site,
                          fmt::format("calls nest more than {} deep", limits::kCallDepth));
      }
      depths[index] = std::max(depths[index], depths[call.callee] + 1);
      caller.stack_words =
          std::max<uint32_t>(caller.stack_words, caller.frame.size() + callee.stack_words);
      caller.select_cases = std::max(caller.select_cases, callee.select_cases);
    }
  }
}

// Lowering is part of verifying, since it finds what is unassigned or moved.
Compiled compile_as_written(const ProgramBody& program) {
  if (!program.source->errors.empty()) throw InvalidProgram(program.source->errors);
  auto [module, plan] = declare_program(program);
  check_main(*plan);
  Diagnostics diagnostics(plan->sites);
  for (uint32_t i = 0; i < module.blocks.size(); ++i) {
    const size_t errors = diagnostics.count();
    verify_block(module.blocks[i], *plan, diagnostics);
    if (diagnostics.count() == errors) lower_block(module.blocks[i], i, *plan, diagnostics);
  }
  size_stacks(*plan, diagnostics);
  diagnostics.throw_any();
  return {std::move(module), std::move(plan)};
}

// Returns a plan with the same blocks and links, but no code.
std::shared_ptr<Plan> emptied(Plan&& plan, bool optimized) {
  auto next = std::make_shared<Plan>(std::move(plan.sites), plan.kernels);
  next->optimized = optimized;
  next->block_index = std::move(plan.block_index);
  next->link_names = std::move(plan.link_names);
  for (BlockPlan& block : plan.blocks) {
    next->blocks.push_back(
        {block.name, block.site, std::move(block.params), block.results, block.always_fails});
  }
  return next;
}

// The IR from which a plan is to be made, and that plan without its code.
Compiled ready_to_lower(const ProgramBody& program, bool optimize) {
  Compiled compiled = compile_as_written(program);
  compiled.plan = emptied(std::move(*compiled.plan), optimize);
  if (optimize) passes::optimize(compiled.module, *compiled.plan->kernels);
  return compiled;
}

}  // namespace

Compiled declare_program(const ProgramBody& program) {
  auto plan = std::make_shared<Plan>(Sites(program.source),
                                     program.kernels ? program.kernels : Registry::builtin());
  ir::Module module = ir::from_protobuf(plan->sites);
  ir::add_user_blocks(module, plan->sites, *plan->kernels);
  Diagnostics diagnostics(plan->sites);
  declare_blocks(module, *plan, diagnostics);
  diagnostics.throw_any();
  return {std::move(module), std::move(plan)};
}

Compiled compile(const Program& program, bool optimize) {
  if (!optimize) return compile_as_written(ProgramBody::of(program));
  Compiled compiled = ready_to_lower(ProgramBody::of(program), true);
  Plan& plan = *compiled.plan;
  Diagnostics diagnostics(plan.sites);
  for (uint32_t i = 0; i < plan.blocks.size(); ++i) {
    lower_block(compiled.module.blocks[i], i, plan, diagnostics);
  }
  size_stacks(plan, diagnostics);
  diagnostics.throw_any();
  return compiled;
}

void find_held_objects(const Plan& plan, std::span<HeldObjects> places) {
  // Storing the answers for every instruction would take more room than the plan, so recompile.
  const UnderBudget uncounted(nullptr);
  const Compiled again = ready_to_lower({plan.sites.shared_source(), plan.kernels}, plan.optimized);
  Diagnostics diagnostics(again.plan->sites);
  std::vector<std::vector<HeldObjects*>> asked(plan.blocks.size());
  for (HeldObjects& place : places) {
    place.step = plan.code_steps[place.position - plan.code.data()];
    asked[plan.sites[plan.site_of(place.position)].block].push_back(&place);
  }
  for (uint32_t i = 0; i < plan.blocks.size(); ++i) {
    if (asked[i].empty()) continue;
    lower_block(again.module.blocks[i], i, *again.plan, diagnostics, asked[i]);
  }
}

void Program::check() const { compile(*this, /*optimize=*/false); }

}  // namespace sluice
