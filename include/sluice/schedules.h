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
/// It has no state, so a run that loads its optimizer's state goes on where the schedule was.
using Schedule = std::function<Var(const Var& step)>;

/// Rises evenly from 1 / steps to 1, and stays there or follows `then` from its start.
Schedule warm_up(const Operand& steps, Schedule then = {});
/// Falls from 1 to `last` along half a cosine, as CosineAnnealingLR, and stays there.
Schedule cosine_decay(const Operand& steps, double last = 0);
/// Likewise along a straight line, as LinearLR.
Schedule linear_decay(const Operand& steps, double last = 0);
/// Is multiplied by `factor` after every so many steps, as StepLR.
Schedule step_decay(const Operand& steps, double factor = 0.1);

}  // namespace sluice::optim
#pragma GCC visibility pop
