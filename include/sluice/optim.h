// Optimizers, with PyTorch's update rules and defaults. They only emit ordinary ops. Their state is
// variables of the block where they are constructed, so construct them outside the training loop.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sluice/nn.h"

#pragma GCC visibility push(default)
namespace sluice {
class PipelineParallel;
}

namespace sluice::optim {

/// Takes the INT64 number of steps taken so far, and returns a scalar that multiplies the rates.
/// It has no state, so a run that loads its optimizer's state continues the schedule where it
/// stopped.
///
///     optim::AdamW adam(model, {.schedule = optim::warm_up(100, optim::cosine_decay(900))});
using Schedule = std::function<Var(const Var& step)>;

// In each of these, `steps` is an integer of at least 1.

/// Rises linearly from 1 / steps to 1. Afterwards it stays at 1, or follows `then` from step 0.
Schedule warm_up(const Operand& steps, Schedule then = {});
/// Falls from 1 to `last` along half a cosine, as CosineAnnealingLR, and stays there.
Schedule cosine_decay(const Operand& steps, double last = 0);
/// Likewise along a straight line, as LinearLR.
Schedule linear_decay(const Operand& steps, double last = 0);
/// Multiplies the rate by `factor` every `steps` steps, as StepLR.
Schedule step_decay(const Operand& steps, double factor = 0.1);

/// What to train: a module's parameters, or any float variables made by Builder::var(). A variable
/// that is listed twice takes one step, with the first of its gradients.
struct Trainable : nn::Weights {
  Trainable(const nn::Module& module) : Weights(module.parameters()) {}
  Trainable(const nn::Weights& weights) : Weights(weights) {}
  Trainable(const std::vector<Var>& vars);
  Trainable(std::initializer_list<Var> vars) : Trainable(std::vector<Var>(vars)) {}
};

/// Settings for some of an optimizer's parameters, which override the optimizer's. Two groups may
/// share a parameter only if they set different fields.
struct ParameterGroup {
  Trainable parameters;
  std::optional<Operand> rate;
  std::optional<double> weight_decay;
};

class Optimizer {
 public:
  /// One step: apply(gradients(loss)). Returns `loss`.
  Var minimize(const Var& loss, Origin origin = {}) const;
  /// Returns a gradient for each parameter. They are ordinary values, which may be sent, added up
  /// or changed.
  std::vector<Var> gradients(const Var& loss, Origin origin = {}) const;
  /// Clips the gradients if the options ask for it, and updates the parameters in place. A
  /// parameter that the loss does not depend on is skipped: its value, moments and step count stay
  /// unchanged. docs/training.md says which ops on its gradient preserve that.
  void apply(const std::vector<Var>& gradients, Origin origin = {}) const;

  /// The FLOAT64 learning rate, before the schedule, of parameters without a group's rate.
  Var rate() const { return rate_; }
  /// Applies to the steps that run afterwards.
  void set_rate(const Operand& rate) const;
  /// The same for a group that has a rate, by its index in the options.
  Var group_rate(size_t group, Origin origin = {}) const;
  void set_group_rate(size_t group, const Operand& rate) const;
  /// What the schedule multiplies every rate by in the next step, as FLOAT64.
  Var rate_factor(Origin origin = {}) const;

  const nn::Weights& parameters() const { return parameters_; }
  /// The rates, the counts of steps and the moments: what resuming needs beside the model's state.
  const nn::Weights& state() const { return state_; }

 private:
  friend class Sgd;
  friend class Adam;
  friend class AdamW;
  friend class sluice::PipelineParallel;  // Its ranks each update some of the parameters.

  struct Rule {
    std::string kernel;
    Attributes attributes;
    std::vector<std::string> moments;
    bool takes_step = false;
  };
  Optimizer(const Trainable& trainable, const Operand& rate, std::optional<double> clip_norm,
            const std::vector<ParameterGroup>& groups, Schedule schedule, Rule rule, Origin origin);

  void add_groups(const std::vector<ParameterGroup>& groups, Origin origin);
  bool takes(size_t parameter, const Var& gradient, Origin origin) const;
  void count_step(const std::vector<Var>& gradients, Origin origin) const;
  void update(size_t parameter, const Var& gradient, Origin origin) const;

  nn::Weights parameters_;
  nn::Weights state_;
  Rule rule_;
  std::optional<double> clip_norm_;
  Var rate_;
  Var step_;
  std::vector<std::vector<Var>> moments_;
  std::vector<Var> skipped_steps_;  // For each parameter, if the rule takes the step.
  std::vector<bool> repeated_;      // Whether each parameter is also listed earlier.
  Schedule schedule_;
  Var factor_;                    // The schedule's, for the step that is being taken.
  std::vector<Var> group_rates_;  // For each group; empty if the group has no rate.
  // For each parameter, what a group gives it.
  std::vector<Var> own_rates_;
  std::vector<std::optional<double>> own_decays_;
};

struct SgdOptions {
  Operand rate = 1e-3;
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
  /// Scales the gradients down so that their joint Euclidean norm is at most this.
  std::optional<double> clip_norm;
  std::vector<ParameterGroup> groups;
  /// Scales every rate by a function of the number of steps taken so far.
  Schedule schedule;
};

class Sgd : public Optimizer {
 public:
  explicit Sgd(const Trainable& trainable, const SgdOptions& options = {}, Origin origin = {});
};

struct AdamOptions {
  Operand rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// If absent, 0 for Adam and 0.01 for AdamW.
  std::optional<double> weight_decay;
  /// These are as in SgdOptions.
  std::optional<double> clip_norm;
  std::vector<ParameterGroup> groups;
  Schedule schedule;
};

class Adam : public Optimizer {
 public:
  explicit Adam(const Trainable& trainable, const AdamOptions& options = {}, Origin origin = {});
};

/// Adam whose weight decay shrinks the weights directly rather than through the gradient.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const Trainable& trainable, const AdamOptions& options = {}, Origin origin = {});
};

/// The weighted mean of several sets of gradients. With each microbatch's rows as its weight, that
/// is the gradient of the mean loss over the whole batch.
class Accumulator {
 public:
  explicit Accumulator(const Trainable& trainable, Origin origin = {});

  void add(const std::vector<Var>& gradients, const Operand& weight = 1, Origin origin = {}) const;
  /// Returns the mean of the gradients added since the last take(), and starts again. A parameter
  /// that no loss reached in that time gets zeros, which an optimizer does not apply.
  std::vector<Var> take(Origin origin = {}) const;

 private:
  std::vector<DType> dtypes_;
  std::vector<Var> sums_;
  std::vector<Var> reached_;
  Var total_;
};

/// An exponential moving average of weights, which often predicts better than their last values.
/// Give it `model.state()` to average running statistics too; integers are only copied.
class MovingAverage {
 public:
  /// `decay` is the share of the old average that each update keeps.
  explicit MovingAverage(const Trainable& followed, double decay = 0.999, Origin origin = {});

  /// Call it after each step. As in PyTorch's AveragedModel, the first update only copies.
  void update(Origin origin = {}) const;
  /// Swaps the averages with the weights. Call it before evaluating, and again before training on.
  void exchange(Origin origin = {}) const;

  /// The averages, under the names of the weights.
  const nn::Weights& weights() const { return averages_; }
  /// The averages and the count "n_averaged": what resuming needs.
  nn::Weights state() const;

 private:
  nn::Weights averages_;
  nn::Weights distinct_followed_;
  nn::Weights distinct_averages_;
  // For each 16-bit weight, the rounding error of its average in the last exchange.
  std::vector<Var> remainders_;
  Var count_;
  double decay_;
};

/// Scales the gradients by one factor, so that their joint Euclidean norm is at most `max_norm`.
std::vector<Var> clip_by_norm(const std::vector<Var>& gradients, const Operand& max_norm);

}  // namespace sluice::optim
#pragma GCC visibility pop
