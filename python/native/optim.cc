#include "sluice/optim.h"

#include "building.h"

namespace sluice::python {
namespace {

using optim::Accumulator, optim::MovingAverage, optim::Optimizer, optim::ParameterGroup,
    optim::Schedule, optim::Sgd, optim::Trainable;
using TrainableArg = const std::variant<nn::Module*, nn::Weights*, std::vector<Var>>&;
using Groups = const std::vector<ParameterGroup>&;
using MaybeSchedule = const std::optional<Schedule>&;

Trainable trainable_of(TrainableArg given) {
  if (const auto* vars = std::get_if<std::vector<Var>>(&given)) return *vars;
  return given.index() == 0 ? Trainable(*std::get<0>(given)) : Trainable(*std::get<1>(given));
}

template <class Rule>
void bind_adam(nb::module_& module, const char* name, const char* doc) {
  const optim::AdamOptions defaults;
  nb::class_<Rule, Optimizer>(module, name, doc)
      .def(
          "__init__",
          [](Rule* self, TrainableArg trainable, const Operand& rate, double beta1, double beta2,
             double epsilon, std::optional<double> weight_decay, std::optional<double> clip_norm,
             Groups groups, MaybeSchedule schedule) {
            new (self) Rule(trainable_of(trainable),
                            {rate, beta1, beta2, epsilon, weight_decay, clip_norm, groups,
                             schedule.value_or(nullptr)},
                            here());
          },
          "parameters"_a, "rate"_a = 1e-3, nb::kw_only(), "beta1"_a = defaults.beta1,
          "beta2"_a = defaults.beta2, "epsilon"_a = defaults.epsilon, "weight_decay"_a = nb::none(),
          "clip_norm"_a = nb::none(), "groups"_a = nb::tuple(), "schedule"_a = nb::none());
}

void bind_optimizers(nb::module_& module) {
  const auto none = nb::none();
  nb::class_<ParameterGroup>(module, "ParameterGroup",
                             "Overrides an optimizer's settings for some of its parameters.")
      .def(
          "__init__",
          [](ParameterGroup* self, TrainableArg trainable, const std::optional<Operand>& rate,
             std::optional<double> weight_decay) {
            new (self) ParameterGroup{trainable_of(trainable), rate, weight_decay};
          },
          "parameters"_a, nb::kw_only(), "rate"_a = none, "weight_decay"_a = none);
  nb::class_<Optimizer>(
      module, "Optimizer",
      "The base of optimizers, which have PyTorch's update rules and defaults. Make an optimizer\n"
      "outside the training loop.")
      .def(
          "minimize",
          [](const Optimizer& self, const Var& loss) { return self.minimize(loss, here()); },
          "loss"_a, "Emits one step, and returns `loss`.")
      .def(
          "gradients",
          [](const Optimizer& self, const Var& loss) { return self.gradients(loss, here()); },
          "loss"_a, "Returns the gradient of `loss` for each parameter.")
      .def(
          "apply",
          [](const Optimizer& self, const std::vector<Var>& gradients) {
            self.apply(gradients, here());
          },
          "gradients"_a, "Updates the parameters in place.")
      .def("rate", &Optimizer::rate, "Returns the learning rate, before the schedule is applied.")
      .def("set_rate", &Optimizer::set_rate, "rate"_a,
           "Sets the learning rate for the steps that run after this op.")
      .def("parameters", &Optimizer::parameters, nb::rv_policy::copy,
           "Returns the weights that the optimizer trains.")
      .def(
          "state", &Optimizer::state, nb::rv_policy::copy,
          "Returns the optimizer's rates, counts and moments. Save them with the model's state to\n"
          "resume training.");
  nb::class_<Sgd, Optimizer>(module, "Sgd", "Gradient descent, with optional momentum.")
      .def(
          "__init__",
          [](Sgd* self, TrainableArg trainable, const Operand& rate, double momentum, bool nesterov,
             double weight_decay, std::optional<double> clip_norm, Groups groups,
             MaybeSchedule schedule) {
            new (self) Sgd(trainable_of(trainable),
                           {rate, momentum, nesterov, weight_decay, clip_norm, groups,
                            schedule.value_or(nullptr)},
                           here());
          },
          "parameters"_a, "rate"_a = 1e-3, nb::kw_only(), "momentum"_a = 0.0, "nesterov"_a = false,
          "weight_decay"_a = 0.0, "clip_norm"_a = none, "groups"_a = nb::tuple(),
          "schedule"_a = none);
  bind_adam<optim::Adam>(module, "Adam", "The Adam optimizer. Its weight decay is 0 by default.");
  bind_adam<optim::AdamW>(
      module, "AdamW", "Adam whose weight decay, 0.01 by default, shrinks the weights directly.");
}

void bind_schedules(nb::module_& module) {
  module.def(
      "warm_up",
      [](const Operand& steps, MaybeSchedule then) {
        return optim::warm_up(steps, then.value_or(nullptr));
      },
      "steps"_a, "then"_a = nb::none(),
      "Returns a schedule that rises linearly to 1 over `steps` steps, and then stays there or\n"
      "follows `then`. A schedule is any function from the number of steps taken to a factor for\n"
      "the learning rates.");
  module.def("cosine_decay", optim::cosine_decay, "steps"_a, "last"_a = 0.0,
             "Returns a schedule that falls from 1 to `last` along half a cosine.");
  module.def("linear_decay", optim::linear_decay, "steps"_a, "last"_a = 0.0,
             "Returns a schedule that falls linearly from 1 to `last`.");
  module.def("step_decay", optim::step_decay, "steps"_a, "factor"_a = 0.1,
             "Returns a schedule that multiplies the rate by `factor` every `steps` steps.");
}

}  // namespace

void bind_optim(nb::module_& module) {
  bind_optimizers(module);
  bind_schedules(module);
  nb::class_<Accumulator>(module, "Accumulator",
                          "Accumulates the weighted mean of several sets of gradients.")
      .def(
          "__init__",
          [](Accumulator* self, TrainableArg trainable) {
            new (self) Accumulator(trainable_of(trainable), here());
          },
          "parameters"_a)
      .def(
          "add",
          [](const Accumulator& self, const std::vector<Var>& gradients, const Operand& weight) {
            self.add(gradients, weight, here());
          },
          "gradients"_a, "weight"_a = 1, "Adds one set of gradients, with this weight.")
      .def(
          "take", [](const Accumulator& self) { return self.take(here()); },
          "Returns the mean of the gradients added since the last take().");
  nb::class_<MovingAverage>(module, "MovingAverage", "An exponential moving average of weights.")
      .def(
          "__init__",
          [](MovingAverage* self, TrainableArg followed, double decay) {
            new (self) MovingAverage(trainable_of(followed), decay, here());
          },
          "followed"_a, "decay"_a = 0.999)
      .def(
          "update", [](const MovingAverage& self) { self.update(here()); },
          "Moves the averages towards the current weights. Call it after each step.")
      .def(
          "exchange", [](const MovingAverage& self) { self.exchange(here()); },
          "Swaps the averages with the weights.")
      .def("weights", &MovingAverage::weights, nb::rv_policy::copy,
           "Returns the averages, under the names of the weights.")
      .def("state", &MovingAverage::state,
           "Returns the variables to save in order to resume averaging.");
  module.def(
      "clip_by_norm", optim::clip_by_norm, "gradients"_a, "max_norm"_a,
      "Returns the gradients, scaled so that their joint Euclidean norm is at most `max_norm`.");
}

}  // namespace sluice::python
