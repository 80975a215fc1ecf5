// The calling block of each rank keeps the weights and the optimizer, and lends the weights to the
// stages on that rank with each job, which copies nothing. A weight that several stages share is
// kept up to date on every rank, from the sum of their gradients.

#include <algorithm>
#include <ranges>

#include "builder/parallel/parts.h"
#include "builder/parallel/pipeline_stages.h"
#include "program/emitter.h"
#include "sluice/ops.h"

namespace sluice {

class PipelineParallel::Wiring {
 public:
  // One of the model's parameters.
  struct Weight {
    bool is_shared() const { return users > 1; }

    Var var;
    Var rank;  // Of the first stage that uses it.
    int users = 0;
  };

  Wiring(const nn::Sequential& model, const Function& loss, const std::vector<Type>& batch,
         const PipelineParallelOptions& options, Origin origin)
      : b(parallel::builder_of(model, origin)),
        ranks(b, options.placement, "pipeline", origin),
        microbatches(
            checked_range(b, options.microbatches, "the number of microbatches", 1, {}, origin)),
        stages(parallel::start_stages(ranks, model, loss, batch, origin)) {
    for (const Var& parameter : model.parameters().vars()) weights.push_back({parameter});
    for (const parallel::Stage& stage : stages.all) {
      for (const Var& parameter : stage.parameters) {
        Weight& weight = weights[index_of(parameter, origin)];
        if (weight.users++ == 0) weight.rank = stage.rank;
      }
    }
    find_reached(origin);
    ranks.check_same(microbatches, "the number of microbatches", origin);
    for (const Weight& weight : weights) {
      if (weight.is_shared()) ranks.copy_from(weight.rank, "shared_weight", {weight.var}, origin);
    }
  }

  size_t index_of(const Var& parameter, Origin origin) const {
    const auto found = std::ranges::find_if(weights, [&](const Weight& weight) {
      return parallel::same_variable(weight.var, parameter, origin);
    });
    if (found == weights.end()) {
      refuse_at(origin, "the optimizer has a parameter that is not the model's");
    }
    return found - weights.begin();
  }

  // Every rank gets the loss and the gradients of shared weights, or with `all_gradients` of all
  // weights. The other gradients are valid only on their weight's rank.
  TrainingStep run(const std::vector<Var>& batch, bool all_gradients, Origin origin) const {
    const OriginScope at_caller(b, origin);
    feed(batch, origin);
    const auto is_summed = [&](const Weight& weight) {
      return weight.is_shared() || (all_gradients && !ranks.is_local());
    };
    TrainingStep step{.loss = b.var(0, loss_type()).named("loss")};
    std::vector<Var> summed{step.loss};
    for (const Weight& weight : weights) {
      const Var initial = is_summed(weight) ? zeros_like(weight.var) : weight.var;
      step.gradients.push_back(b.var(initial).named("gradient"));
      if (is_summed(weight)) summed.push_back(step.gradients.back());
    }
    for (const parallel::Stage& stage : stages.all) {
      ranks.on(stage.rank, [&] {
        parallel::Message reply(b.recv_all(stage.replies));
        if (&stage == &stages.all.back()) step.loss.assign(reply.next());
        for (const Var& parameter : stage.parameters) {
          const size_t i = index_of(parameter, origin);
          const Var& gradient = step.gradients[i];
          gradient.assign(weights[i].is_shared() ? gradient + reply.next() : reply.next());
        }
        parallel::assign_all(stage.buffers, reply.rest(), origin);
      });
    }
    if (!ranks.is_local()) parallel::assign_all(summed, ranks.sum("step", summed, origin), origin);
    parallel::mark_unreached(step.gradients, reached);
    return step;
  }

  // `gradients` are run()'s, in the order of the optimizer's parameters.
  void apply_on_own_rank(const optim::Optimizer& optimizer, const std::vector<Var>& gradients,
                         Origin origin) const {
    const OriginScope at_caller(b, origin);
    const Var scale = optimizer.clip_norm_ ? clipping(optimizer, gradients, origin) : Var();
    optimizer.count_step(gradients, origin);
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!optimizer.takes(i, gradients[i], origin)) continue;
      const Weight& weight = trained(optimizer, i, origin);
      const Var& gradient = gradients[i];
      ranks.on(weight.is_shared() ? ranks.own() : weight.rank, [&] {
        optimizer.update(
            i, scale.has_value() ? gradient * cast(scale, gradient.type().dtype()) : gradient,
            origin);
      });
    }
  }

  void collect_moments(const optim::Optimizer& optimizer, Origin origin) const {
    for (size_t i = 0; i < optimizer.parameters().size(); ++i) {
      ranks.copy_from(trained(optimizer, i, origin).rank, "moments", optimizer.moments_[i], origin);
    }
  }

  Builder& b;
  const parallel::Ranks ranks;
  const Var microbatches;
  const parallel::Stages stages;
  std::vector<Weight> weights;
  std::vector<bool> reached;  // Whether the loss depends on each weight.

 private:
  void find_reached(Origin origin) {
    reached.resize(weights.size());
    for (const parallel::Stage& stage : std::views::reverse(stages.all)) {
      for (size_t i = 0; i < stage.parameters.size(); ++i) {
        if (stage.reached[i]) reached[index_of(stage.parameters[i], origin)] = true;
      }
      if (&stage != &stages.all.front() && !stage.reached.back()) return;
    }
  }

  const Type& loss_type() const { return stages.targets.type().elements()[0]; }

  const Weight& trained(const optim::Optimizer& optimizer, size_t i, Origin origin) const {
    return weights[index_of(optimizer.parameters()[i].second, origin)];
  }

  void feed(const std::vector<Var>& batch, Origin origin) const {
    using namespace parallel;
    const Split split(batch, microbatches, origin);
    const Var rows = checked_rows(split.rows(), origin);
    for (const Stage& stage : stages.all) {
      const std::vector<Var> job = joined(joined({split.parts()}, stage.parameters), stage.buffers);
      ranks.on(stage.rank, [&] { send_copies(stage.jobs, job, origin); });
    }
    b.repeat(split.parts(), [&](Var i) {
      const std::vector<Var> part = split.part(i);
      const Var share = split.share(i, rows, loss_type().dtype());
      ranks.on(stages.all.front().rank, [&] { send_copies(stages.inputs, {part[0]}, origin); });
      ranks.on(stages.all.back().rank,
               [&] { send_copies(stages.targets, joined({share}, all_but_first(part)), origin); });
    });
  }

  // The factor that clip_by_norm would compute, for gradients that are spread over ranks.
  Var clipping(const optim::Optimizer& optimizer, const std::vector<Var>& gradients,
               Origin origin) const {
    const Var squares = b.var(0, DType::kFloat64).named("squares");
    for (size_t i = 0; i < gradients.size(); ++i) {
      if (!optimizer.takes(i, gradients[i], origin)) continue;
      ranks.on(trained(optimizer, i, origin).rank, [&] {
        const Var wide = cast<double>(gradients[i]);
        squares.assign(squares + reduce_sum(wide * wide));
      });
    }
    const Var norm = sqrt(ranks.sum("norm", {squares}, origin)[0]);
    return minimum(*optimizer.clip_norm_ / (norm + 1e-6), 1);
  }
};

PipelineParallel::PipelineParallel(const nn::Sequential& model, const Function& loss,
                                   const std::vector<Type>& batch,
                                   const PipelineParallelOptions& options, Origin origin)
    : wiring_(std::make_shared<Wiring>(model, loss, batch, options, origin)) {}

TrainingStep PipelineParallel::step(const std::vector<Var>& batch, Origin origin) const {
  TrainingStep step = wiring_->run(batch, true, origin);
  for (const parallel::Stage& stage : wiring_->stages.all) {
    wiring_->ranks.copy_from(stage.rank, "buffers", stage.buffers, origin);
  }
  return step;
}

Var PipelineParallel::minimize(const optim::Optimizer& optimizer, const std::vector<Var>& batch,
                               Origin origin) const {
  const Wiring& w = *wiring_;
  const TrainingStep step = w.run(batch, false, origin);
  std::vector<Var> gradients;
  gradients.reserve(optimizer.parameters().size());
  for (const auto& [name, parameter] : optimizer.parameters()) {
    gradients.push_back(step.gradients[w.index_of(parameter, origin)]);
  }
  if (w.ranks.is_local()) {
    optimizer.apply(gradients, origin);
  } else {
    w.apply_on_own_rank(optimizer, gradients, origin);
  }
  return step.loss;
}

void PipelineParallel::collect(Origin origin) const {
  for (const parallel::Stage& stage : wiring_->stages.all) {
    wiring_->ranks.copy_from(stage.rank, "state", parallel::joined(stage.parameters, stage.buffers),
                             origin);
  }
}

void PipelineParallel::collect(const optim::Optimizer& optimizer, Origin origin) const {
  collect(origin);
  wiring_->collect_moments(optimizer, origin);
}

void PipelineParallel::stop(Origin origin) const {
  for (const parallel::Stage& stage : wiring_->stages.all) wiring_->b.close(stage.jobs, origin);
}

}  // namespace sluice
