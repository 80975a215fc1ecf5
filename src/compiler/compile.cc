// The checks and the layout that concern a program as a whole.
#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "compiler/declared_type.h"
#include "compiler/lowering.h"
#include "program/descs.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

void check_resource_kinds(const Type& type, const Registry& registry) {
  if (type.kind() == Type::Kind::kResource) registry.resource(type.resource_kind());
  for (const Type& element : type.elements()) check_resource_kinds(element, registry);
}

Declared declared(const proto::VarDesc& desc, SiteId site, const Registry& registry) {
  Declared variable{desc.name(), declared_type(desc.type(), registry), kScratchSlot, site, {}};
  if (desc.has_initial()) {
    variable.initial = from_desc(desc.initial());
    const Type given(variable.initial.dtype(), variable.initial.shape());
    if (!compatible(given, variable.type)) {
      fail("it is {}, but its initial value is {}", to_string(variable.type), to_string(given));
    }
  }
  return variable;
}

std::vector<Declared> declare_all(const google::protobuf::RepeatedPtrField<proto::VarDesc>& descs,
                                  bool are_params, SiteId block, Plan& plan,
                                  Diagnostics& diagnostics) {
  std::vector<Declared> variables;
  std::set<std::string_view> names;
  for (int i = 0; i < descs.size(); ++i) {
    const proto::VarDesc& desc = descs[i];
    const SiteId site = plan.sites.add(block, are_params ? "params" : "results", i, &desc);
    try {
      if (!names.insert(desc.name()).second) fail("it is declared twice");
      if (!are_params && desc.has_initial()) fail("only a param can have an initial value");
      variables.push_back(declared(desc, site, *plan.kernels));
    } catch (const Error& error) {
      diagnostics.error(site, fmt::format("{} {}: {}", are_params ? "param" : "result",
                                          quote(desc.name()), error.what()));
    }
  }
  return variables;
}

void declare_blocks(Plan& plan, Diagnostics& diagnostics) {
  const proto::ProgramDesc& program = plan.sites.source().desc;
  for (int i = 0; i < program.blocks_size(); ++i) {
    const proto::BlockDesc& desc = program.blocks(i);
    const SiteId site = plan.sites.add_block(i);
    const auto [first, added] = plan.block_index.try_emplace(desc.name(), i);
    if (desc.name().empty()) {
      diagnostics.error(site, "the block has no name");
    } else if (!added) {
      diagnostics.error(site, "another block has this name", plan.blocks[first->second].site,
                        "the other block");
    }
    plan.blocks.push_back({.name = desc.name(),
                           .site = site,
                           .params = declare_all(desc.params(), true, site, plan, diagnostics),
                           .results = declare_all(desc.results(), false, site, plan, diagnostics)});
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
  std::vector<int> depths(plan.blocks.size());  // Of the longest chain of calls from each.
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

}  // namespace

Type declared_type(const proto::Type& desc, const Registry& registry) {
  Type type = from_desc(desc);
  check_resource_kinds(type, registry);
  return type;
}

std::shared_ptr<const Plan> compile(const Program& program) {
  auto plan = std::make_shared<Plan>(ProgramBody::of(program));
  if (!plan->kernels) plan->kernels = Registry::builtin();
  Diagnostics diagnostics(plan->sites);
  declare_blocks(*plan, diagnostics);
  diagnostics.throw_any();
  check_main(*plan);
  for (uint32_t i = 0; i < plan->blocks.size(); ++i) lower_block(i, *plan, diagnostics);
  size_stacks(*plan, diagnostics);
  diagnostics.throw_any();
  return plan;
}

void find_held_objects(const Plan& plan, std::span<HeldObjects> places) {
  // The answers for every instruction would take more room than the plan, so it is made again.
  const UnderBudget uncounted(nullptr);
  Plan again(ProgramBody{plan.sites.shared_source(), plan.kernels});
  Diagnostics diagnostics(again.sites);
  declare_blocks(again, diagnostics);
  std::vector<std::vector<HeldObjects*>> asked(plan.blocks.size());
  for (HeldObjects& place : places) {
    place.step = plan.code_steps[place.position - plan.code.data()];
    asked[plan.sites[plan.site_of(place.position)].block].push_back(&place);
  }
  for (uint32_t i = 0; i < plan.blocks.size(); ++i) {
    if (!asked[i].empty()) lower_block(i, again, diagnostics, asked[i]);
  }
}

void Program::check() const { compile(*this); }

}  // namespace sluice
