// A stage with k stages after it runs k microbatches forward, then alternates one forward with one
// backward, and ends with k backward. It holds at most k + 1 microbatches' activations. Channels
// between stages have room for that many, so two neighbours never wait to send to each other.
#include "builder/parallel/pipeline_stages.h"

#include <optional>

#include "builder/narrow_floats.h"
#include "builder/parallel/parts.h"
#include "sluice/ops.h"

namespace sluice::parallel {
namespace {

// Activations go forward between two stages, and their gradients come back. The first stage passes
// none of those back, and the last has no neighbour after it.
struct Neighbour {
  Var activations;
  Var gradients;
};

// What lies between two stages: channels, or across ranks links whose ends each stage opens.
class Boundary {
 public:
  Boundary(const Ranks& ranks, const std::string& name, const Type& type, int capacity,
           const Var& rank_before, const Var& rank_after, Origin origin)
      : ranks_(ranks),
        forward_(name + "_activations"),
        back_(name + "_gradients"),
        type_(type),
        capacity_(capacity),
        rank_before_(rank_before),
        rank_after_(rank_after),
        origin_(origin) {
    if (!ranks.is_local()) return;
    Builder& b = rank_before.builder();
    channels_.emplace(Neighbour{b.channel({type}, capacity, origin).named(forward_),
                                b.channel({type}, capacity, origin).named(back_)});
  }

  const Type& type() const { return type_; }

  Neighbour open_to_next() const {
    if (channels_) return *channels_;
    return {ranks_.link_to(rank_after_, forward_, {type_}, capacity_, origin_),
            ranks_.link_from(rank_after_, back_, {type_}, capacity_, origin_)};
  }

  Neighbour open_to_previous() const {
    if (channels_) return *channels_;
    return {ranks_.link_from(rank_before_, forward_, {type_}, capacity_, origin_),
            ranks_.link_to(rank_before_, back_, {type_}, capacity_, origin_)};
  }

 private:
  const Ranks& ranks_;
  std::string forward_;
  std::string back_;
  Type type_;
  int capacity_;
  Var rank_before_;
  Var rank_after_;
  Origin origin_;
  std::optional<Neighbour> channels_;
};

// What a stage's gradients are taken for.
std::vector<Var> differentiated(const nn::Module& module, const Var& x, bool is_first) {
  return is_first ? module.parameters().vars() : joined(module.parameters().vars(), {x});
}

// The types of a stage's output, followed by those that its backward pass saves.
std::vector<Type> forward_types(Builder& b, const nn::Module& module, const Type& input,
                                bool is_first, Origin origin) {
  const auto forward = [&](const Var& x) {
    const Var y = module(x, origin);
    return joined({y}, BackwardPass({y}, differentiated(module, x, is_first), origin).saved());
  };
  return b.result_types(forward, {input}, origin);
}

// Emits a stage's work on the microbatches of one step. Each method returns the reply up to the
// buffers.
class Schedule {
 public:
  Schedule(const nn::Module& module, Neighbour before, Neighbour after, Origin origin)
      : b_(before.activations.builder()),
        module_(module),
        parameters_(module.parameters()),
        before_(std::move(before)),
        after_(std::move(after)),
        origin_(origin) {}

  std::vector<Var> run_inner(const Var& count, int later_stages,
                             const std::vector<Type>& saved_types) {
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
        send_copies(after_.activations, {y}, origin_);
      });
      b_.if_else(turn >= lead, [&] {
        const Var gradient = b_.recv(after_.gradients);
        sums.add(turn - lead, pass_back((*backward)(b_.recv_all(waiting), {gradient})));
      });
    });
    return sums.values();
  }

  std::vector<Var> run_last(const Var& count, const Var& targets, const Function& loss) {
    const OriginScope at_caller(b_, origin_);
    const Sums sums(b_, joined({b_.var(0, targets.type().elements()[0])}, parameters_), origin_);
    b_.repeat(count, [&](Var turn) {
      const Var x = b_.recv(before_.activations);
      Message target(b_.recv_all(targets));
      const Var share = target.next();
      const Var mean = widened(loss(joined({module_(x)}, target.rest()))[0], origin_);
      sums.add(turn, joined({mean * share}, pass_back(gradients({mean}, {share}, inputs(x)))));
    });
    return sums.values();
  }

  // As in Stage. Valid once the stage's work has been emitted.
  const std::vector<bool>& reached() const { return reached_; }

 private:
  bool is_first() const { return !before_.gradients.has_value(); }
  std::vector<Var> inputs(const Var& x) const { return differentiated(module_, x, is_first()); }

  // Takes the gradients of inputs(), and returns those of the parameters.
  std::vector<Var> pass_back(std::vector<Var> found) {
    reached_ = which_reached(found, origin_);
    Message all(std::move(found));
    std::vector<Var> own = all.next(parameters_.size());
    if (!is_first()) send_copies(before_.gradients, all.rest(), origin_);
    return own;
  }

  Builder& b_;
  const nn::Module& module_;
  std::vector<Var> parameters_;
  Neighbour before_;
  Neighbour after_;
  Origin origin_;
  std::vector<bool> reached_;
};

// `loss` is the type of what a reply has before the gradients, if anything.
Stage make_stage(const nn::Module& module, const std::string& name, const Var& rank,
                 const std::vector<Type>& loss, Origin origin) {
  Builder& b = rank.builder();
  const std::vector<Var> buffers = buffers_of(module, origin);
  const std::vector<Type> state = joined(module.parameters().types(), types_of(buffers));
  return {rank, module.parameters(), buffers,
          b.channel(joined({DType::kInt64}, state), 1).named(name + "_jobs"),
          b.channel(joined(loss, state), 1).named(name + "_replies")};
}

// `work` takes the number of microbatches.
void serve_jobs(const Stage& stage, const Function& work, Origin origin) {
  Builder& b = stage.jobs.builder();
  const std::vector<Var> state = joined(stage.parameters, stage.buffers);
  b.keep_private(state, origin);
  b.for_each(stage.jobs, [&](std::vector<Var> values) {
    Message job(std::move(values));
    const Var count = job.next().named("microbatches");
    assign_all(state, job.rest(), origin);
    send_copies(stage.replies, joined(work({count}), stage.buffers), origin);
  });
}

}  // namespace

Stages start_stages(const Ranks& ranks, const nn::Sequential& model, const Function& loss,
                    const std::vector<Type>& batch, Origin origin) {
  Builder& b = builder_of(model, origin);
  const OriginScope at_caller(b, origin);
  const std::vector<Type> rows = with_any_rows(batch, origin);
  const int count = static_cast<int>(model.layers.size());
  const auto rank_of = [&](int index) { return index * minimum(ranks.count(), count) / count; };
  Stages stages{.inputs = b.channel({rows[0]}, count).named("inputs")};
  std::optional<Boundary> before;
  for (int index = 0; index < count; ++index) {
    const nn::Module& module = model.layers[index].module();
    const std::string name = "stage_" + std::to_string(index);
    const int later = count - 1 - index;
    const Var rank = rank_of(index);
    const std::vector<Type> forward =
        forward_types(b, module, before ? before->type() : rows[0], index == 0, origin);
    std::optional<Boundary> after;
    std::vector<Type> scalar;
    if (later > 0) {
      after.emplace(ranks, name, forward[0], later + 1, rank, rank_of(index + 1), origin);
    } else {
      const std::vector<Type> others = all_but_first(rows);
      scalar.push_back(checked_loss(b.result_types(loss, joined({forward[0]}, others)), origin));
      stages.targets = b.channel(joined(scalar, others), count).named("targets");
    }
    Stage& stage = stages.all.emplace_back(make_stage(module, name, rank, scalar, origin));
    const auto run = [&] {
      Schedule schedule(module, before ? before->open_to_previous() : Neighbour{stages.inputs, {}},
                        after ? after->open_to_next() : Neighbour{}, origin);
      const auto work = [&](Var microbatches) {
        return after ? schedule.run_inner(microbatches, later, all_but_first(forward))
                     : schedule.run_last(microbatches, stages.targets, loss);
      };
      serve_jobs(stage, work, origin);
      stage.reached = schedule.reached();
    };
    ranks.on(rank, [&] { b.go(name, run); });
    if (after) before.emplace(*after);
  }
  return stages;
}

}  // namespace sluice::parallel
