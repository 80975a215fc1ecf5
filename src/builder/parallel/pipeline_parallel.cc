// For each step, a stage gets a job (the number of microbatches and its part of the model's state)
// and gives a reply (the loss if it is the last, its gradients, and its buffers).
//
// A stage with k stages after it runs k microbatches forward, then alternates one forward with one
// backward, and ends with k backward. It holds at most k + 1 microbatches' activations. Channels
// between stages have room for that many, so two neighbours never wait to send to each other.

#include <optional>

#include "builder/parallel/parts.h"

namespace sluice {
namespace parallel {
namespace {

// Activations go forward over a link, and their gradients come back. The first has none of those.
struct Link {
  Var activations;
  Var gradients;
};

class StageWriter {
 public:
  StageWriter(const nn::Module& module, Link before, Origin origin)
      : b_(before.activations.builder()),
        module_(module),
        parameters_(module.parameters()),
        buffers_(buffers_of(module, origin)),
        before_(std::move(before)),
        origin_(origin) {}

  const std::vector<Var>& parameters() const { return parameters_; }
  const std::vector<Var>& buffers() const { return buffers_; }
  std::vector<Var> state() const { return joined(parameters_, buffers_); }

  // Of the output, and then of what the backward pass needs.
  std::vector<Type> forward_types() const {
    const auto forward = [&](const Var& x) {
      const Var y = module_(x, origin_);
      return joined({y}, BackwardPass({y}, inputs(x), origin_).saved());
    };
    return b_.result_types(forward, before_.activations.type().elements(), origin_);
  }

  // `work` takes the number of microbatches, and returns the reply up to the buffers.
  void start(const std::string& name, const Var& jobs, const Var& replies,
             const Function& work) const {
    const OriginScope at_caller(b_, origin_);
    b_.go(name, [&] {
      b_.keep_private(state(), origin_);
      b_.for_each(jobs, [&](std::vector<Var> values) {
        Message job(std::move(values));
        const Var count = job.next().named("microbatches");
        assign_all(state(), job.rest(), origin_);
        send_copies(replies, joined(work({count}), buffers_), origin_);
      });
    });
  }

  std::vector<Var> run_inner(const Var& count, int later_stages, const Link& after,
                             const std::vector<Type>& saved_types) const {
    const OriginScope at_caller(b_, origin_);
    const Var waiting = b_.channel(saved_types, later_stages + 1).named("saved_activations");
    const Var lead = apply("min", {count, later_stages}).named("lead");
    const Sums sums(b_, parameters_, origin_);
    b_.repeat(count + lead, [&](Var turn) {
      std::optional<BackwardPass> backward;
      b_.if_else(turn < count, [&] {
        const Var x = b_.recv(before_.activations);
        const Var y = module_(x);
        send_copies(waiting, backward.emplace(std::vector{y}, inputs(x), origin_).saved(), origin_);
        send_copies(after.activations, {y}, origin_);
      });
      b_.if_else(turn >= lead, [&] {
        const Var gradient = b_.recv(after.gradients);
        sums.add(turn - lead, pass_back((*backward)(b_.recv_all(waiting), {gradient})));
      });
    });
    return sums.values();
  }

  std::vector<Var> run_last(const Var& count, const Var& targets, const Function& loss) const {
    const OriginScope at_caller(b_, origin_);
    const Sums sums(b_, joined({b_.var(0, targets.type().elements()[0])}, parameters_), origin_);
    b_.repeat(count, [&](Var turn) {
      const Var x = b_.recv(before_.activations);
      Message target(b_.recv_all(targets));
      const Var share = target.next();
      const Var mean = loss(joined({module_(x)}, target.rest()))[0];
      sums.add(turn, joined({mean * share}, pass_back(gradients({mean}, {share}, inputs(x)))));
    });
    return sums.values();
  }

 private:
  std::vector<Var> inputs(const Var& x) const {
    return before_.gradients.has_value() ? joined(parameters_, {x}) : parameters_;
  }

  // Takes the gradients of inputs(), and returns those of the parameters.
  std::vector<Var> pass_back(std::vector<Var> found) const {
    Message all(std::move(found));
    std::vector<Var> own = all.next(parameters_.size());
    if (before_.gradients.has_value()) send_copies(before_.gradients, all.rest(), origin_);
    return own;
  }

  Builder& b_;
  const nn::Module& module_;
  std::vector<Var> parameters_;
  std::vector<Var> buffers_;
  Link before_;
  Origin origin_;
};

}  // namespace
}  // namespace parallel

PipelineParallel::PipelineParallel(const nn::Sequential& model, const Function& loss,
                                   const std::vector<Type>& batch, const PipelineOptions& options,
                                   Origin origin)
    : parameters_(model.parameters()) {
  using namespace parallel;
  Builder& b = builder_of(model, origin);
  const OriginScope at_caller(b, origin);
  const std::vector<Type> rows = with_any_rows(batch, origin);
  const int count = static_cast<int>(model.layers.size());
  microbatches_ =
      checked_range(b, options.microbatches, "the number of microbatches", 1, {}, origin);
  inputs_ = b.channel({rows[0]}, count).named("inputs");
  std::vector<Link> links{{inputs_, {}}};
  for (int index = 0; index < count; ++index) {
    const StageWriter writer(model.layers[index].module(), links.back(), origin);
    const std::vector<Type> forward = writer.forward_types();
    const std::vector<Type> state = types_of(writer.state());
    const std::string name = "stage_" + std::to_string(index);
    const auto start = [&](const std::vector<Type>& reply, const Function& work) {
      stages_.push_back({writer.parameters(), writer.buffers(),
                         b.channel(joined({DType::kInt64}, state), 1).named(name + "_jobs"),
                         b.channel(reply, 1).named(name + "_replies")});
      writer.start(name, stages_.back().jobs, stages_.back().replies, work);
    };
    if (const int later = count - 1 - index; later > 0) {
      links.push_back({b.channel({forward[0]}, later + 1).named(name + "_activations"),
                       b.channel({forward[0]}, later + 1).named(name + "_gradients")});
      const std::vector<Type> saved(forward.begin() + 1, forward.end());
      start(state, [&](Var n) { return writer.run_inner(n, later, links.back(), saved); });
    } else {
      const std::vector<Type> others(rows.begin() + 1, rows.end());
      const Type scalar = checked_loss(b.result_types(loss, joined({forward[0]}, others)), origin);
      targets_ = b.channel(joined({scalar}, others), count).named("targets");
      start(joined({scalar}, state), [&](Var n) { return writer.run_last(n, targets_, loss); });
    }
  }
}

TrainingStep PipelineParallel::step(const std::vector<Var>& batch, Origin origin) const {
  using namespace parallel;
  Builder& b = inputs_.builder();
  const OriginScope at_caller(b, origin);
  const Split split(batch, microbatches_, origin);
  for (const Stage& stage : stages_) {
    send_copies(stage.jobs, joined(joined({split.parts()}, stage.parameters), stage.buffers),
                origin);
  }
  b.repeat(split.parts(), [&](Var i) {
    Message part(split.part(i, targets_.type().elements()[0].dtype()));
    const Var share = part.next();
    send_copies(inputs_, {part.next()}, origin);
    send_copies(targets_, joined({share}, part.rest()), origin);
  });
  TrainingStep step{.gradients = std::vector<Var>(parameters_.size())};
  for (const Stage& stage : stages_) {
    Message reply(b.recv_all(stage.replies));
    if (&stage == &stages_.back()) step.loss = reply.next();
    for (const Var& parameter : stage.parameters) {
      const Var gradient = reply.next();
      // A weight that several stages share gets the sum of their gradients.
      for (size_t i = 0; i < parameters_.size(); ++i) {
        if (!same_variable(parameter, parameters_[i], origin)) continue;
        Var& sum = step.gradients[i];
        sum = sum.has_value() ? sum + gradient : gradient;
      }
    }
    assign_all(stage.buffers, reply.rest(), origin);
  }
  return step;
}

void PipelineParallel::stop(Origin origin) const {
  for (const Stage& stage : stages_) stage.jobs.builder().close(stage.jobs, origin);
}

}  // namespace sluice
