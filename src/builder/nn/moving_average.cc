#include <map>

#include "base/fail.h"
#include "builder/core/draft.h"
#include "builder/narrow_floats.h"
#include "builder/sizes.h"
#include "sluice/ops.h"
#include "sluice/optim.h"

namespace sluice::optim {

MovingAverage::MovingAverage(const Trainable& followed, double decay, Origin origin)
    : decay_(decay) {
  if (followed.empty()) refuse_at(origin, "there are no weights to average");
  if (!(decay >= 0 && decay <= 1)) {
    refuse_at(origin, fmt::format("the decay is {}, not in [0, 1]", decay));
  }
  Builder& b = followed[0].second.builder();
  const OriginScope scope(b, origin);
  count_ = b.var(0).named("n_averaged");
  std::map<const building::Variable*, Var> made;  // A tied weight has one average.
  for (const auto& [name, weight] : followed) {
    Var& average = made[building::variable_of(weight)];
    if (!average.has_value()) {
      // In 16 bits, an update's small share would be lost.
      average = b.var(stop_gradient(widened(weight, origin))).named("average");
      distinct_followed_.emplace_back(name, weight);
      distinct_averages_.emplace_back(name, average);
      const bool rounds = average.type().dtype() != weight.type().dtype();
      remainders_.push_back(rounds ? b.var(zeros_like(average)).named("remainder") : Var());
    }
    averages_.emplace_back(name, average);
  }
}

void MovingAverage::update(Origin origin) const {
  const OriginScope scope(count_.builder(), origin);
  Draft& draft = Draft::of(count_.builder());
  const Var is_first = count_ == 0;
  for (size_t i = 0; i < distinct_averages_.size(); ++i) {
    const Var& average = distinct_averages_[i].second;
    const Var weight = widened(distinct_followed_[i].second, origin);
    draft.overwrite(average, is_float(weight.type().dtype())
                                 ? where(is_first || weight == average, weight,
                                         average + (weight - average) * (1 - decay_))
                                 : weight);
  }
  count_.assign(count_ + 1);
}

void MovingAverage::exchange(Origin origin) const {
  Builder& b = count_.builder();
  const OriginScope scope(b, origin);
  for (size_t i = 0; i < distinct_averages_.size(); ++i) {
    const Var &average = distinct_averages_[i].second, &weight = distinct_followed_[i].second;
    const Var kept = b.var(widened(weight, origin));
    Draft::of(b).overwrite(weight, in_dtype(average, weight.type().dtype()));
    const Var& remainder = remainders_[i];
    if (!remainder.has_value()) {
      Draft::of(b).overwrite(average, kept);
      continue;
    }
    const Var rounded = widened(weight, origin);
    const Var lost = where(is_inf(rounded), 0, average - rounded);
    Draft::of(b).overwrite(average, kept + remainder);
    Draft::of(b).overwrite(remainder, lost);
  }
}

nn::Weights MovingAverage::state() const {
  nn::Weights all = averages_;
  all.emplace_back("n_averaged", count_);
  return all;
}

}  // namespace sluice::optim
