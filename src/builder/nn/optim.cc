#include "sluice/optim.h"

#include "base/fail.h"
#include "builder/core/draft.h"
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

}  // namespace

Trainable::Trainable(const std::vector<Var>& vars) {
  for (const Var& var : vars) emplace_back(std::to_string(size()), var);
}

Optimizer::Optimizer(const Trainable& trainable, const Operand& rate,
                     std::optional<double> clip_norm, Rule rule, Origin origin)
    : parameters_(trainable),
      rule_(std::move(rule)),
      clip_norm_(clip_norm),
      rate_(builder_of(trainable, origin)
                .var(as_float64(rate, origin), DType::kFloat64)
                .named("rate")),
      step_(rate_.builder().var({0, origin}).named("step")) {
  const OriginScope scope(rate_.builder(), origin);
  state_.emplace_back("rate", rate_);
  state_.emplace_back("step", step_);
  for (const auto& [name, weight] : parameters_) {
    std::vector<Var>& moments = moments_.emplace_back();
    for (const std::string& moment : rule_.moments) {
      moments.push_back(weight.builder().var(zeros_like(weight)).named(moment));
      state_.emplace_back(fmt::format("{}.{}", name, moment), moments.back());
    }
  }
}

Var Optimizer::minimize(const Var& loss, Origin origin) const {
  apply(gradients(loss, origin), origin);
  return loss;
}

std::vector<Var> Optimizer::gradients(const Var& loss, Origin origin) const {
  return sluice::gradients(loss, parameters_, origin);
}

void Optimizer::apply(const std::vector<Var>& gradients, Origin origin) const {
  check_one_gradient_each(gradients.size(), parameters_.size(), origin);
  const OriginScope scope(rate_.builder(), origin);
  const std::vector<Var> clipped = clip_norm_ ? clip_by_norm(gradients, *clip_norm_) : gradients;
  count_step(origin);
  for (size_t i = 0; i < parameters_.size(); ++i) update(i, clipped[i], origin);
}

void Optimizer::count_step(Origin origin) const {
  const OriginScope scope(rate_.builder(), origin);
  apply_to({step_}, "add", {step_, 1});
}

void Optimizer::update(size_t parameter, const Var& gradient, Origin origin) const {
  const OriginScope scope(rate_.builder(), origin);
  std::vector<Var> out{parameters_[parameter].second};
  std::vector<Operand> args{out[0], gradient, rate_};
  if (rule_.takes_step) args.emplace_back(step_);
  for (const Var& moment : moments_[parameter]) {
    out.push_back(moment);
    args.emplace_back(moment);
  }
  apply_to(out, rule_.kernel, args, rule_.attributes);
}

void Optimizer::set_rate(const Operand& rate) const {
  rate_.assign(as_float64(rate, rate.origin()));
}

Sgd::Sgd(const Trainable& trainable, const SgdOptions& options, Origin origin)
    : Optimizer(trainable, options.rate, options.clip_norm,
                {"sgd_step",
                 {{"momentum", options.momentum},
                  {"nesterov", options.nesterov},
                  {"weight_decay", options.weight_decay}},
                 std::vector<std::string>(options.momentum == 0 ? 0 : 1, "momentum_buffer")},
                origin) {}

Adam::Adam(const Trainable& trainable, const AdamOptions& options, Origin origin)
    : Optimizer(trainable, options.rate, options.clip_norm,
                {"adam_step", adam_attributes(options, false), {"exp_avg", "exp_avg_sq"}, true},
                origin) {}

AdamW::AdamW(const Trainable& trainable, const AdamOptions& options, Origin origin)
    : Optimizer(trainable, options.rate, options.clip_norm,
                {"adam_step", adam_attributes(options, true), {"exp_avg", "exp_avg_sq"}, true},
                origin) {}

Accumulator::Accumulator(const Trainable& trainable, Origin origin)
    : total_(builder_of(trainable, origin).var({0, origin}, DType::kFloat64).named("total")) {
  const OriginScope scope(total_.builder(), origin);
  for (const auto& [name, weight] : trainable) {
    sums_.push_back(weight.builder().var(zeros_like(weight)).named("sum"));
  }
}

void Accumulator::add(const std::vector<Var>& gradients, const Operand& weight,
                      Origin origin) const {
  check_one_gradient_each(gradients.size(), sums_.size(), origin);
  const OriginScope scope(total_.builder(), origin);
  const Var share = total_.builder().var(as_float64(weight, origin), DType::kFloat64);
  apply_to({total_}, "add", {total_, share});
  for (size_t i = 0; i < sums_.size(); ++i) {
    apply_to({sums_[i]}, "add", {sums_[i], gradients[i] * cast(share, sums_[i].type().dtype())});
  }
}

std::vector<Var> Accumulator::take(Origin origin) const {
  const OriginScope scope(total_.builder(), origin);
  const Var divisor = where(total_ == 0, 1, total_);
  std::vector<Var> means;
  for (const Var& sum : sums_) {
    means.push_back(sum / cast(divisor, sum.type().dtype()));
    sum.assign(zeros_like(sum));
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
