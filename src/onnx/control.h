// Branches and loops whose bodies give terms.
#pragma once

#include "onnx/term.h"

namespace sluice::onnx {

using Arm = FunctionRef<Terms()>;

// If the condition is known, only the arm that it selects is translated. A variable has one rank,
// so if the arms give different ranks, `on_mismatch` is called and taking `otherwise` fails the
// run.
Terms branch(const Term& condition, Arm then, Arm otherwise, FunctionRef<void()> on_mismatch);
Terms branch(const Term& condition, Arm then, Arm otherwise);

// Fails the run unless the BOOL scalar is true. Throws Error if it is known to be false.
void require(const Term& condition, std::string_view message);
inline constexpr std::string_view kOtherRankMessage =
    "the branches of this If give tensors of different ranks, and only the other was imported; "
    "fixed shapes for the inputs may settle which is needed";

// Calls `apply` with the axis of x that the scalar `axis` names, which may be known only at run
// time.
Term on_axis(const Term& x, const Term& axis, FunctionRef<Term(int)> apply);

struct Turn {
  Terms state;
  Terms scanned;  // Each is stacked over the iterations.
  Term goes_on;   // If not given, the condition is unchanged.
};
using LoopBody = FunctionRef<Turn(const Term& turn, const Terms& state, const Term& goes_on)>;

// At most `count` iterations, while the condition holds; either may be absent. The body is
// translated again until the types of the state are settled. Gives the final state and then the
// stacked scan outputs.
Terms loop(Writer& writer, const Term& count, const Term& condition, const Terms& state,
           LoopBody body);

}  // namespace sluice::onnx
