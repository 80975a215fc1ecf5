#include "sluice/optim.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "builder/core/absence.h"
#include "builder/narrow_floats.h"
#include "sluice/ops.h"

namespace sluice::optim {
namespace {

Builder& builder_of(const nn::Weights& weights, Origin origin) {
  if (weights.empty()) refuse_at(origin, "there are no parameters to train");
  return weights[0].second.builder();
}

void check_one_gradient_each(size_t gradients, size_t parameters, Origin origin) {
  if (gradients == parameters) return;
  refuse_at(origin, fmt::format("there must be one gradient for each parameter, not {} for {}",
                                gradients, parameters));
}

// A default in a header has that header's line, so the origin is given separately.
Operand as_float64(const Operand& number, Origin origin) {
  if (!number.is_number()) return {cast<double>(number.var(), origin), origin};
  return std::visit([&](auto value) { return Operand(value, origin); }, number.number());
}

Attributes adam_attributes(const AdamOptions& options, bool decoupled) {
  return {{"beta1", options.beta1},
          {"beta2", options.beta2},
          {"epsilon", options.epsilon},
          {"weight_decay", options.weight_decay.value_or(decoupled ? 0.01 : 0)},
          {"decoupled", decoupled}};
}

// Emits `body` so that it runs only if the gradient is present.
void when_present(Builder& b, const building::Absence& absence, const Function& body,
                  Origin origin) {
  if (!absence.absent) {
    body();
  } else if (absence.unless != nullptr) {
    b.if_else({Draft::of(b).wrap(absence.unless), origin}, body);
  }
}

// A count that costs nothing in a program that never changes it.
Var count_of_skipped_steps(Builder& b, Origin origin) {
  Var count = b.var({0, origin}).named("skipped_steps");
  Draft::of(b).body().ops->back().speculative = true;
  building::variable_of(count)->stays_zero = true;
  building::variable_of(count)->optional = true;
  return count;
}

Var own_step(const Var& step, const Var& skipped) {
  Var own = step - skipped;
  Draft::of(step.builder()).body().ops->back().speculative = true;
  return own;
}

bool is_frozen(const Var& weight) { return building::variable_of(weight)->frozen; }

Var no_gradient(const Var& weight, Origin origin) {
  Var zeros = zeros_like(weight, origin);
  Draft::of(weight.builder()).body().ops->back().speculative = true;
  building::mark_absent(zeros);
  return zeros;
}

// A frozen weight takes no gradient, wherever one was computed.
building::Absence absence_for(const Var& weight, const Var& gradient, Origin origin) {
  return is_frozen(weight) ? building::Absence{.absent = true}
                           : building::absence_of(gradient, origin);
}

std::set<size_t> places_of_group(const ParameterGroup& group, size_t number,
                                 const nn::Weights& parameters, Origin origin) {
  const auto variable = [](const auto& named) { return building::variable_of(named.second); };
  std::set<size_t> places;
  for (const auto& member : group.parameters) {
    const auto found = std::ranges::find(parameters, variable(member), variable);
    if (found == parameters.end()) {
      refuse_at(origin, fmt::format("{} of group {} is not among the optimizer's parameters",
                                    quote(member.first), number));
    }
    places.insert(found - parameters.begin());
  }
  return places;
}

}  // namespace

Trainable::Trainable(const std::vector<Var>& vars) {
  for (const Var& var : vars) emplace_back(std::to_string(size()), var);
}

Optimizer::Optimizer(const Trainable& trainable, const Operand& rate,
                     std::optional<double> clip_norm, const std::vector<ParameterGroup>& groups,
                     Schedule schedule, Rule rule, Origin origin)
    : parameters_(trainable),
      rule_(std::move(rule)),
      clip_norm_(clip_norm),
      rate_(builder_of(trainable, origin)
                .var(as_float64(rate, origin), DType::kFloat64)
                .named("rate")),
      step_(rate_.builder().var({0, origin}).named("step")),
      schedule_(std::move(schedule)) {
  const OriginScope scope(rate_.builder(), origin);
  state_.emplace_back("rate", rate_);
  state_.emplace_back("step", step_);
  if (schedule_) factor_ = rate_.builder().var(1, DType::kFloat64).named("rate_factor");
  add_groups(groups, origin);
  std::set<const building::Variable*> listed;
  for (const auto& [name, weight] : parameters_) {
    std::vector<Var>& moments = moments_.emplace_back();
    for (const std::string& moment : rule_.moments) {
      moments.push_back(weight.builder().var(zeros_like(weight)).named(moment));
      state_.emplace_back(fmt::format("{}.{}", name, moment), moments.back());
    }
    repeated_.push_back(!listed.insert(building::variable_of(weight)).second);
  }
  if (!rule_.takes_step) return;
  // They come last, and may be left out, because release 1.0.0 saved the state without them.
  for (const auto& [name, weight] : parameters_) {
    skipped_steps_.push_back(count_of_skipped_steps(rate_.builder(), origin));
    state_.emplace_back(name + ".skipped_steps", skipped_steps_.back());
  }
}

void Optimizer::add_groups(const std::vector<ParameterGroup>& groups, Origin origin) {
  own_rates_.resize(parameters_.size());
  own_decays_.resize(parameters_.size());
  for (const ParameterGroup& group : groups) {
    const size_t number = group_rates_.size();
    Var& rate = group_rates_.emplace_back();
    if (group.rate) {
      rate = rate_.builder().var(as_float64(*group.rate, origin), DType::kFloat64).named("rate");
      state_.emplace_back(fmt::format("groups.{}.rate", number), rate);
    }
    for (const size_t i : places_of_group(group, number, parameters_, origin)) {
      const bool two_rates = group.rate && own_rates_[i].has_value();
      if (two_rates || (group.weight_decay && own_decays_[i])) {
        refuse_at(origin, fmt::format("two groups give {} a {}", quote(parameters_[i].first),
                                      two_rates ? "rate" : "weight decay"));
      }
      if (group.rate) own_rates_[i] = rate;
      if (group.weight_decay) own_decays_[i] = group.weight_decay;
    }
  }
}

Var Optimizer::minimize(const Var& loss, Origin origin) const {
  // Knowing this ahead spares a backward pass through what was computed before the loop.
  Draft& draft = Draft::of(rate_.builder());
  for (const auto& [name, weight] : parameters_) {
    if (!is_frozen(weight)) draft.expect_write(*draft.use(weight, origin));
  }
  apply(gradients(loss, origin), origin);
  return loss;
}

std::vector<Var> Optimizer::gradients(const Var& loss, Origin origin) const {
  const nn::Weights trained = parameters_.filter(
      [](const std::string& /*name*/, const Var& weight) { return !is_frozen(weight); });
  if (trained.empty()) refuse_at(origin, "every parameter of the optimizer is frozen");
  const std::vector<Var> found = sluice::gradients(loss, trained, origin);
  std::vector<Var> all;
  all.reserve(parameters_.size());
  auto next = found.begin();
  for (const auto& [name, weight] : parameters_) {
    all.push_back(is_frozen(weight) ? no_gradient(weight, origin) : *next++);
  }
  return all;
}

void Optimizer::apply(const std::vector<Var>& gradients, Origin origin) const {
  check_one_gradient_each(gradients.size(), parameters_.size(), origin);
  const OriginScope scope(rate_.builder(), origin);
  std::vector<size_t> stepped;
  std::vector<Var> given;
  for (size_t i = 0; i < parameters_.size(); ++i) {
    if (!takes(i, gradients[i], origin)) continue;
    stepped.push_back(i);
    given.push_back(gradients[i]);
  }
  const std::vector<Var> clipped = clip_norm_ ? clip_by_norm(given, *clip_norm_) : given;
  count_step(gradients, origin);
  for (size_t i = 0; i < stepped.size(); ++i) update(stepped[i], clipped[i], origin);
}

bool Optimizer::takes(size_t parameter, const Var& gradient, Origin origin) const {
  return !repeated_[parameter] &&
         !absence_for(parameters_[parameter].second, gradient, origin).is_certain();
}

void Optimizer::count_step(const std::vector<Var>& gradients, Origin origin) const {
  Builder& b = rate_.builder();
  const OriginScope scope(b, origin);
  if (schedule_) factor_.assign(rate_factor());
  apply_to({step_}, "add", {step_, 1});
  for (size_t i = 0; i < skipped_steps_.size(); ++i) {
    const building::Absence absence = absence_for(parameters_[i].second, gradients[i], origin);
    if (!absence.absent) continue;
    const Operand skipped =
        absence.is_certain() ? Operand(1) : cast<int64_t>(!Draft::of(b).wrap(absence.unless));
    apply_to({skipped_steps_[i]}, "add", {skipped_steps_[i], skipped});
  }
}

void Optimizer::update(size_t parameter, const Var& gradient, Origin origin) const {
  const OriginScope scope(rate_.builder(), origin);
  const auto step = [&] {
    std::vector<Var> out{parameters_[parameter].second};
    const Var& rate = own_rates_[parameter].has_value() ? own_rates_[parameter] : rate_;
    std::vector<Operand> args{out[0], gradient, schedule_ ? rate * factor_ : rate};
    if (rule_.takes_step) args.emplace_back(own_step(step_, skipped_steps_[parameter]));
    for (const Var& moment : moments_[parameter]) {
      out.push_back(moment);
      args.emplace_back(moment);
    }
    Attributes attributes = rule_.attributes;
    if (own_decays_[parameter]) attributes["weight_decay"] = *own_decays_[parameter];
    apply_to(out, rule_.kernel, args, attributes);
  };
  when_present(rate_.builder(), building::absence_of(gradient, origin), step, origin);
}

void Optimizer::set_rate(const Operand& rate) const {
  rate_.assign(as_float64(rate, rate.origin()));
}

Var Optimizer::group_rate(size_t group, Origin origin) const {
  if (group >= group_rates_.size() || !group_rates_[group].has_value()) {
    refuse_at(origin, fmt::format("the optimizer has no group {} with a rate of its own", group));
  }
  return group_rates_[group];
}

void Optimizer::set_group_rate(size_t group, const Operand& rate) const {
  group_rate(group, rate.origin()).assign(as_float64(rate, rate.origin()));
}

Var Optimizer::rate_factor(Origin origin) const {
  const OriginScope scope(rate_.builder(), origin);
  return schedule_ ? cast<double>(schedule_(step_)) : rate_.builder().constant(Tensor(1.0));
}

Sgd::Sgd(const Trainable& trainable, const SgdOptions& options, Origin origin)
    : Optimizer(trainable, options.rate, options.clip_norm, options.groups, options.schedule,
                {"sgd_step",
                 {{"momentum", options.momentum},
                  {"nesterov", options.nesterov},
                  {"weight_decay", options.weight_decay}},
                 std::vector<std::string>(options.momentum == 0 ? 0 : 1, "momentum_buffer")},
                origin) {}

Adam::Adam(const Trainable& trainable, const AdamOptions& options, Origin origin)
    : Optimizer(trainable, options.rate, options.clip_norm, options.groups, options.schedule,
                {"adam_step", adam_attributes(options, false), {"exp_avg", "exp_avg_sq"}, true},
                origin) {}

AdamW::AdamW(const Trainable& trainable, const AdamOptions& options, Origin origin)
    : Optimizer(trainable, options.rate, options.clip_norm, options.groups, options.schedule,
                {"adam_step", adam_attributes(options, true), {"exp_avg", "exp_avg_sq"}, true},
                origin) {}

Accumulator::Accumulator(const Trainable& trainable, Origin origin)
    : total_(builder_of(trainable, origin).var({0, origin}, DType::kFloat64).named("total")) {
  const OriginScope scope(total_.builder(), origin);
  for (const auto& [name, weight] : trainable) {
    dtypes_.push_back(weight.type().dtype());
    sums_.push_back(weight.builder().var(widened(zeros_like(weight), origin)).named("sum"));
    reached_.push_back(weight.builder().var(false).named("reached"));
  }
}

void Accumulator::add(const std::vector<Var>& gradients, const Operand& weight,
                      Origin origin) const {
  check_one_gradient_each(gradients.size(), sums_.size(), origin);
  const OriginScope scope(total_.builder(), origin);
  const Var share = total_.builder().var(as_float64(weight, origin), DType::kFloat64);
  apply_to({total_}, "add", {total_, share});
  for (size_t i = 0; i < sums_.size(); ++i) {
    const auto add_one = [&] {
      apply_to({sums_[i]}, "add",
               {sums_[i], widened(gradients[i], origin) * cast(share, sums_[i].type().dtype())});
      reached_[i].assign(true);
    };
    when_present(total_.builder(), building::absence_of(gradients[i], origin), add_one, origin);
  }
}

std::vector<Var> Accumulator::take(Origin origin) const {
  const OriginScope scope(total_.builder(), origin);
  const Var divisor = where(total_ == 0, 1, total_);
  std::vector<Var> means;
  for (size_t i = 0; i < sums_.size(); ++i) {
    const Var& sum = sums_[i];
    means.push_back(narrowed(sum / cast(divisor, sum.type().dtype()), dtypes_[i], origin));
    building::mark_absent(means.back(), sum.builder().var(reached_[i]));
    sum.assign(zeros_like(sum));
    reached_[i].assign(false);
  }
  total_.assign(0);
  return means;
}

std::vector<Var> clip_by_norm(const std::vector<Var>& gradients, const Operand& max_norm) {
  if (gradients.empty()) return {};
  std::vector<Operand> args{max_norm};
  args.insert(args.end(), gradients.begin(), gradients.end());
  return apply_all("clip_by_norm", args, {}, max_norm.origin());
}

}  // namespace sluice::optim
