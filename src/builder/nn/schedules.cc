#include <numbers>

#include "builder/sizes.h"
#include "sluice/builder.h"
#include "sluice/ops.h"
#include "sluice/optim.h"

namespace sluice::optim {
namespace {

// `factor` takes the step and the count of steps, both INT64.
Schedule over_steps(const Operand& steps, std::function<Var(const Var&, const Var&)> factor) {
  if (steps.is_number() && known_integer(steps).value_or(0) < 1) {
    refuse_for(steps, "a schedule's steps must be an integer from 1 up");
  }
  return [steps, factor = std::move(factor)](const Var& step) {
    const OriginScope scope(step.builder(), steps.origin());
    const Var count = step.builder().apply("check_range", {steps, 1},
                                           {{"what", "the schedule's count of steps"}});
    return factor(step, count);
  };
}

// From 0 to 1.
Var share_done(const Var& step, const Var& steps) {
  const Var done = cast<double>(minimum(step, steps));
  return done / cast<double>(steps);
}

}  // namespace

Schedule warm_up(const Operand& steps, Schedule then) {
  return over_steps(steps, [then = std::move(then)](const Var& step, const Var& count) {
    Var rising = share_done(step + 1, count);
    if (!then) return rising;
    const Var later = cast<double>(then(maximum(step - count, 0)));
    return where(step < count, rising, later);
  });
}

Schedule cosine_decay(const Operand& steps, double last) {
  return over_steps(steps, [last](const Var& step, const Var& count) {
    return last + (1 - last) / 2 * (1 + cos(std::numbers::pi * share_done(step, count)));
  });
}

Schedule linear_decay(const Operand& steps, double last) {
  return over_steps(steps, [last](const Var& step, const Var& count) {
    return last + (1 - last) * (1 - share_done(step, count));
  });
}

Schedule step_decay(const Operand& steps, double factor) {
  return over_steps(steps, [factor](const Var& step, const Var& count) {
    return pow(factor, cast<double>(step / count));
  });
}

}  // namespace sluice::optim
