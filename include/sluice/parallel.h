// Training across blocks. Each helper only emits ordinary ops, and misuse throws InvalidProgram
// with the caller's line. docs/concurrent-training.md has examples.
#pragma once

#include <vector>

#include "sluice/builder.h"
#include "sluice/nn.h"

namespace sluice {

/// What the whole model gives on a whole batch.
struct TrainingStep {
  Var loss;
  /// In the order of the model's parameters(), as Optimizer::apply() takes them.
  std::vector<Var> gradients;
};

struct DataParallelOptions {
  Operand replicas = 2;
};

/// Replicas of a model in go blocks, each of which takes a share of a batch's rows. Construct it
/// outside the training loop. One block at a time may take steps.
class DataParallel {
 public:
  /// Starts the replicas. `loss` takes tensors of the types `batch`, whose first axis is the rows,
  /// and returns the mean loss over those rows.
  DataParallel(const nn::Module& model, const Function& loss, const std::vector<Type>& batch,
               const DataParallelOptions& options = {}, Origin origin = {});

  /// Uses the model's current weights. Its buffers become those of the first replica.
  TrainingStep step(const std::vector<Var>& batch, Origin origin = {}) const;
  /// Ends the replicas. Needed only in a scope that waits for them.
  void stop(Origin origin = {}) const;

 private:
  std::vector<Var> parameters_;
  std::vector<Var> buffers_;
  Var jobs_;
  Var replies_;
};

struct PipelineOptions {
  Operand microbatches = 4;
};

/// A model whose layers run in a go block each, one-forward-one-backward on microbatches. Construct
/// it outside the training loop. One block at a time may take steps.
class PipelineParallel {
 public:
  /// Starts a stage for each layer of `model`; nest Sequentials to group layers. Of the tensors of
  /// the types `batch`, the first goes through the model. `loss` takes the model's output and the
  /// others, and returns the mean loss over their rows.
  PipelineParallel(const nn::Sequential& model, const Function& loss,
                   const std::vector<Type>& batch, const PipelineOptions& options = {},
                   Origin origin = {});

  /// Uses the model's current weights, and updates its buffers once for each microbatch.
  TrainingStep step(const std::vector<Var>& batch, Origin origin = {}) const;
  /// Ends the stages. Needed only in a scope that waits for them.
  void stop(Origin origin = {}) const;

 private:
  struct Stage {
    std::vector<Var> parameters;
    std::vector<Var> buffers;
    Var jobs;
    Var replies;
  };

  std::vector<Var> parameters_;
  std::vector<Stage> stages_;
  Var microbatches_;
  Var inputs_;
  Var targets_;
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
/// the current block, in a loop that it leaves with Builder::break_loop(). After each turn, the
/// state of `model` goes to the batcher. Actors do not wait for it, so some steps are of an older
/// policy.
///
/// `policy` takes observations, and returns an action for each row, then whatever else the learner
/// needs for that row. `learn` takes the total reward of each episode and then, with a row for each
/// step of them all: the discounted rewards from there on, the observation, and each of the
/// policy's outputs. Rewards are FLOAT32.
void act_and_learn(const nn::Module& model, const Environment& environment, const Function& policy,
                   const Function& learn, const ActorOptions& options = {}, Origin origin = {});

}  // namespace sluice
