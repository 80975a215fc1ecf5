// One block's instructions before their jumps are resolved, with what each does to the variables.
#pragma once

#include <cstdint>
#include <vector>

#include "compiler/diagnostics.h"
#include "compiler/plan.h"
#include "compiler/variables.h"

namespace sluice {

using Label = int32_t;
inline constexpr Label kNoLabel = 0;

struct Step {
  Instruction instruction;
  SiteId site;
  // The labels that the step may jump to. A jump's `c` and a select's cases hold labels until
  // assembly. If a step has several successors, it is their only predecessor, so code for an edge
  // can go at the start of the successor.
  std::vector<Label> targets;
  bool falls_through = true;
  std::vector<Instruction> drops_before;  // For the objects that die on the edge that leads here.
  std::vector<Slot> drops_after;
  Label on_failure = kNoLabel;  // Where a contained failure of this step jumps.
};

// In the order of the steps, and within one step in the order of their effect.
struct Use {
  enum class Kind : uint8_t {
    kRead,
    kPass,  // Read through `field`, which becomes a move if nothing reads the variable again.
    kWrite,
    kMoved,  // The program moved it, so reading it now is an error.
  };

  Kind kind;
  Slot slot;
  uint32_t step;
  SiteId site;
  uint32_t field = 0;
  Label edge = kNoLabel;           // For a kPass that happens only on the way to this label.
  bool undone_on_failure = false;  // For a kPass: a failure leaves the variable as it was.
};

struct Flow {
  std::vector<Step> steps;
  std::vector<Use> uses;
  std::vector<uint32_t> label_steps{0};  // The step that each label stands before.
};

// Reports every read of a variable that may hold no value. Turns each last read into a move, and
// drops objects where they die: so a slot that holds an object will still be used.
void analyze_liveness(Flow& flow, Variables& variables, Plan& plan, Diagnostics& diagnostics,
                      std::span<HeldObjects* const> asked);

// Appends the steps to the plan's code.
void assemble(const Flow& flow, Plan& plan);

}  // namespace sluice
