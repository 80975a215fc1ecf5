// Training across blocks and ranks. Each helper only emits ordinary ops, and misuse throws
// InvalidProgram with the caller's line. docs/concurrent-training.md has examples.
#pragma once

#include <memory>
#include <vector>

#include "sluice/builder.h"
#include "sluice/distributed.h"
#include "sluice/nn.h"
#include "sluice/optim.h"

#pragma GCC visibility push(default)
namespace sluice {

/// The loss and gradients of the whole model on a whole batch. Across ranks, it is the same on
/// each.
struct TrainingStep {
  /// FLOAT32, if the loss function gives a 16-bit float.
  Var loss;
  /// In the order of the model's parameters(), as Optimizer::apply() takes them.
  std::vector<Var> gradients;
};

struct DataParallelOptions {
  /// The number of replicas on each rank.
  Operand replicas = 1;
  Placement placement = Placement::kLocal;
};

/// Replicas of a model in go blocks, each of which takes a share of a batch's rows. Construct it
/// outside the training loop. One block at a time may take steps.
class DataParallel {
 public:
  /// Starts the replicas. `loss` takes tensors of the types `batch`, whose first axis is the rows,
  /// and returns the mean loss over those rows. Across ranks, the model gets the state of rank 0's.
  DataParallel(const nn::Module& model, const Function& loss, const std::vector<Type>& batch,
               const DataParallelOptions& options = {}, Origin origin = {});

  /// Uses the model's current weights. Its buffers become those of the first replica. Across ranks,
  /// each gives the same batch.
  TrainingStep step(const std::vector<Var>& batch, Origin origin = {}) const;
  /// As step(), but each rank passes only its own share of the batch, as own_rows() returns it. A
  /// share may be empty. Requires Placement::kAcrossRanks.
  TrainingStep step_on_own_rows(const std::vector<Var>& rows, Origin origin = {}) const;
  /// Ends the replicas. Without this call, an enclosing scope waits for them forever, and a run
  /// that continues logs a warning about them.
  void stop(Origin origin = {}) const;

 private:
  class Wiring;
  std::shared_ptr<const Wiring> wiring_;
};

/// This rank's rows of a batch that every rank has. The shares are in the order of the ranks and
/// differ by at most one row, the larger first, so a short batch leaves the last ranks with none.
std::vector<Var> own_rows(const std::vector<Var>& batch, Origin origin = {});

struct PipelineParallelOptions {
  Operand microbatches = 4;
  /// Across ranks, each has a run of neighbouring stages, and the first is on rank 0.
  Placement placement = Placement::kLocal;
};

/// A model whose layers run in a go block each, one-forward-one-backward on microbatches. Construct
/// it outside the training loop. One block at a time may take steps. Across ranks, each gives the
/// same batches.
class PipelineParallel {
 public:
  /// Starts a stage for each layer of `model`; nest Sequentials to group layers. Of the tensors of
  /// the types `batch`, the first goes through the model. `loss` takes the model's output and the
  /// others, and returns the mean loss over their rows.
  PipelineParallel(const nn::Sequential& model, const Function& loss,
                   const std::vector<Type>& batch, const PipelineParallelOptions& options = {},
                   Origin origin = {});

  /// Uses the model's current weights, and updates its buffers once for each microbatch. Across
  /// ranks, it sends every gradient to every rank.
  TrainingStep step(const std::vector<Var>& batch, Origin origin = {}) const;
  /// A step whose gradients `optimizer` applies; returns the loss. Across ranks, each updates only
  /// its own stages, and its copy of the other stages is unspecified until collect().
  Var minimize(const optim::Optimizer& optimizer, const std::vector<Var>& batch,
               Origin origin = {}) const;
  /// Gives every rank the state of the whole model, and that of `optimizer`.
  void collect(Origin origin = {}) const;
  void collect(const optim::Optimizer& optimizer, Origin origin = {}) const;
  /// Ends the stages. Without this call, an enclosing scope waits for them forever, and a run
  /// that continues logs a warning about them.
  void stop(Origin origin = {}) const;

 private:
  class Wiring;
  std::shared_ptr<const Wiring> wiring_;
};

/// A simulator, as functions of its state, which is any number of tensors.
struct Environment {
  /// Returns a first state.
  Function reset;
  /// Takes a state and returns the tensor that the policy sees.
  Function observe;
  /// Takes a state and an action. Returns the next state, the reward, and whether the episode ends.
  Function step;
};

struct ActorOptions {
  Operand actors = 32;
  /// The episodes that the learner takes at a time.
  Operand episodes = 8;
  /// An episode is cut off after this many steps.
  Operand max_steps = 1000;
  double discount = 0.99;
};

/// Actors play episodes in go blocks, and ask a batcher for their actions, while `learn` runs in
/// the current block, in a loop that it leaves with Builder::break_loop(). After each iteration,
/// the state of `model` goes to the batcher. Actors do not wait for it, so some steps are of an
/// older policy.
///
/// `policy` takes observations, and returns an action for each row, then whatever else the learner
/// needs for that row. `learn` takes the total reward of each episode and then, with a row for each
/// step of them all: the discounted rewards from there on, the observation, and each of the
/// policy's outputs. Rewards are FLOAT32.
void act_and_learn(const nn::Module& model, const Environment& environment, const Function& policy,
                   const Function& learn, const ActorOptions& options = {}, Origin origin = {});

struct RolloutOptions {
  Operand actors = 8;
  /// The steps that each simulator takes in one rollout.
  Operand steps = 32;
  /// An episode is cut off after this many steps.
  Operand max_steps = 1000;
};

/// What the simulators recorded in one call of play(). All but `totals` are [steps, simulators,
/// ...].
struct Rollout {
  Var observations;
  /// The policy's outputs: the actions, and whatever else it returns.
  std::vector<Var> outputs;
  /// FLOAT32.
  Var rewards;
  /// The observation after each step, before any reset of the episode.
  Var next_observations;
  /// Whether the environment ended the episode with this step.
  Var terminated;
  /// Whether the episode terminated, or was cut off at `max_steps`.
  Var ended;
  /// A vector: the total reward of each episode that ended, the earliest first.
  Var totals;
};

/// Actors in go blocks, each with a copy of the model and a batch of simulators. They play only
/// during play(), so every action comes from the current weights, and one seed gives the same bits
/// on any number of workers. Construct it outside the training loop. One block at a time may use
/// it.
class RolloutActors {
 public:
  /// Starts the actors. The functions of `environment` work on one actor's batch: each tensor has a
  /// row for each simulator, though the reward may be one scalar for all. `policy` is as for
  /// act_and_learn().
  RolloutActors(const nn::Module& model, const Environment& environment, const Function& policy,
                const RolloutOptions& options = {}, Origin origin = {});

  /// Episodes continue from where the last call left them.
  Rollout play(Origin origin = {}) const;
  /// Ends the actors. Without this call, an enclosing scope waits for them forever, and a run
  /// that continues logs a warning about them.
  void stop(Origin origin = {}) const;

 private:
  class Wiring;
  std::shared_ptr<const Wiring> wiring_;
};

}  // namespace sluice
#pragma GCC visibility pop
