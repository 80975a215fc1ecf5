// The blocks of a pipeline-parallel model.
#pragma once

#include <vector>

#include "builder/parallel/ranks.h"
#include "sluice/nn.h"

namespace sluice::parallel {

// For each step a stage gets a job: the number of microbatches, its parameters and its buffers. Its
// reply is the loss if it is the last, its gradients, and its buffers. These channels, like those
// of Stages, serve only on the stage's rank.
struct Stage {
  Var rank;
  std::vector<Var> parameters;
  std::vector<Var> buffers;
  Var jobs;
  Var replies;
  // Whether the stage's output (for the last stage, the loss) depends on each parameter. A final
  // entry is for the stage's input, except in the first stage.
  std::vector<bool> reached;
};

struct Stages {
  std::vector<Stage> all;
  Var inputs;   // Each microbatch's first tensor, to the first stage.
  Var targets;  // Its share of the rows and its other tensors, to the last.
};

// A stage ends when its channel of jobs is closed.
Stages start_stages(const Ranks& ranks, const nn::Sequential& model, const Function& loss,
                    const std::vector<Type>& batch, Origin origin);

}  // namespace sluice::parallel
