// Schedules for an optimizer's rates. Each count of steps is an integer from 1 up.
//
//     optim::AdamW adam(model, {.rate = 3e-4,
//                               .schedule = optim::warm_up(100, optim::cosine_decay(steps -
//                               100))});
#pragma once

#include <functional>

#include "sluice/var.h"

#pragma GCC visibility push(default)
namespace sluice::optim {

/// Takes the INT64 number of steps taken so far, and returns a scalar that multiplies the rates.
/// It has no state, so a run that loads its optimizer's state continues the schedule where it
/// stopped.
using Schedule = std::function<Var(const Var& step)>;

/// Rises linearly from 1 / steps to 1. Afterwards it stays at 1, or follows `then` from step 0.
Schedule warm_up(const Operand& steps, Schedule then = {});
/// Falls from 1 to `last` along half a cosine, as CosineAnnealingLR, and stays there.
Schedule cosine_decay(const Operand& steps, double last = 0);
/// Likewise along a straight line, as LinearLR.
Schedule linear_decay(const Operand& steps, double last = 0);
/// Multiplies the rate by `factor` every `steps` steps, as StepLR.
Schedule step_decay(const Operand& steps, double factor = 0.1);

}  // namespace sluice::optim
#pragma GCC visibility pop
