#include <algorithm>

#include "compiler/flow.h"

namespace sluice {
namespace {

// Whether the step jumps to where it would have arrived anyway.
bool jumps_to_next(const Flow& flow, size_t index) {
  const Step& step = flow.steps[index];
  if (step.instruction.opcode != Opcode::kJump) return false;
  const uint32_t target = flow.label_steps[step.instruction.c];
  for (size_t i = index + 1; i < target; ++i) {
    const Step& between = flow.steps[i];
    if (between.instruction.opcode != Opcode::kMark || !between.drops_before.empty() ||
        !between.drops_after.empty()) {
      return false;
    }
  }
  return true;
}

}  // namespace

void assemble(const Flow& flow, Plan& plan) {
  std::vector<uint32_t> step_starts;
  std::vector<uint32_t> jumps;
  for (size_t i = 0; i < flow.steps.size(); ++i) {
    const Step& step = flow.steps[i];
    const auto append = [&](const Instruction& instruction) {
      plan.code.push_back(instruction);
      plan.code_sites.push_back(step.site);
      plan.code_steps.push_back(i);
    };
    step_starts.push_back(plan.code.size());
    for (const Instruction& drop : step.drops_before) append(drop);
    if (step.instruction.opcode != Opcode::kMark && !jumps_to_next(flow, i)) {
      if (!step.targets.empty()) jumps.push_back(plan.code.size());
      append(step.instruction);
    }
    for (const Slot slot : step.drops_after) append({.opcode = Opcode::kDrop, .a = slot});
  }

  // In reverse order: a kJump only leads forwards, so a kJump that is itself a target is already
  // resolved, and can be threaded through.
  for (auto from = jumps.rbegin(); from != jumps.rend(); ++from) {
    const auto resolve = [&](int32_t& label) {
      if (label == kNoLabel) return;
      uint32_t to = step_starts[flow.label_steps[label]];
      if (to > *from && plan.code[to].opcode == Opcode::kJump) to += plan.code[to].c;
      label = static_cast<int32_t>(to - *from);
    };
    Instruction& instruction = plan.code[*from];
    if (instruction.opcode == Opcode::kSelect) {
      for (SelectPlan::Case& select_case : plan.selects[instruction.b].cases) {
        resolve(select_case.on_done);
        resolve(select_case.on_closed);
      }
    } else {
      resolve(instruction.c);
      instruction.cost = std::clamp<int32_t>(1 - instruction.c, 1, UINT8_MAX);
    }
  }
}

}  // namespace sluice
