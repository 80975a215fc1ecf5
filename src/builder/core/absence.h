// An input that the loss does not reach has no gradient, which is not the same as a gradient of
// zero: an optimizer leaves it alone. Users get zeros for it, and their variable is marked absent.
#pragma once

#include "builder/core/draft.h"

namespace sluice::building {

// What is known of a gradient's absence at the current point. It is present unless `absent` is set.
Absence absence_of(const Var& gradient, Origin origin);

// Marks the gradient absent until its variable is next written. If the BOOL scalar `unless` is
// given, the gradient is present in runs where that is true.
void mark_absent(const Var& gradient, const Var& unless = {});

// Marks the op's results absent if it only copies, scales, clips or adds up absent gradients, and
// clears the marks of everything else that it writes. `body` is the body that holds the op.
void carry_absence(const Op& op, const Body& body);

// An element of a channel's messages is absent if it is in every send. A receiver may be built
// before the senders, so it relies on a constant for each float element, which starts as true and
// is settled when the block is complete. Those that nothing reads are dropped.
std::vector<Variable*> emit_element_flags(Draft& draft, const std::vector<Type>& elements,
                                          Origin origin);
void note_sent(const Op& send, const Body& body);
void mark_received(const Op& receive);
void settle_element_flags(Ops& ops);

}  // namespace sluice::building
