#include "sluice/parallel.h"

#include "sluice/kernels.h"
#include "sluice/ops.h"
#include "sluice/optim.h"
#include "support/built.h"
#include "support/near.h"

namespace sluice::built {
namespace {

using testing::HasSubstr;

const std::vector<Type> kRowsAndLabels{{DType::kFloat32, {-1, 3}}, {DType::kInt64, {-1}}};

using TakeStep = std::function<TrainingStep(const std::vector<Var>&)>;
using Scheme = std::function<TakeStep(const nn::Sequential&, const Var& parts)>;

TakeStep sequentially(const nn::Sequential& model, const Var& /*parts*/) {
  return [&model](const std::vector<Var>& batch) {
    const Var loss = cross_entropy(model(batch[0]), batch[1]);
    return TrainingStep{loss, gradients(loss, model.parameters())};
  };
}

TakeStep in_replicas(const nn::Sequential& model, const Var& parts) {
  const auto loss = [&](Var x, Var y) { return cross_entropy(model(x), y); };
  const DataParallel replicas(model, loss, kRowsAndLabels, {.replicas = parts});
  return [replicas](const std::vector<Var>& batch) { return replicas.step(batch); };
}

TakeStep in_stages(const nn::Sequential& model, const Var& parts) {
  const auto loss = [](Var scores, Var y) { return cross_entropy(scores, y); };
  const PipelineParallel stages(model, loss, kRowsAndLabels, {.microbatches = parts});
  return [stages](const std::vector<Var>& batch) { return stages.step(batch); };
}

// Two steps, on five stages of which one has no weights and two share theirs. The results are the
// second step's loss and gradients, and the weights after it.
Program two_steps(const Scheme& scheme) {
  Builder b;
  const nn::Linear shared(b, 5, 5);
  const nn::Sequential model{nn::Linear(b, 3, 5), [](Var x) { return tanh(x); },
                             nn::Sequential{shared, nn::Relu()}, shared, nn::Linear(b, 5, 4)};
  const optim::Sgd sgd(model, {.rate = 0.5});
  const Var x = b.param("x", kRowsAndLabels[0]);
  const Var y = b.param("y", kRowsAndLabels[1]);
  const TakeStep take_step = scheme(model, b.param("parts", 1));
  b.result("loss", 0.0);
  b.results("gradients", model.parameters().vars());
  b.repeat(2, [&] {
    const TrainingStep step = take_step({x, y});
    sgd.apply(step.gradients);
    b.result("loss", step.loss);
    b.results("gradients", step.gradients);
  });
  b.results("weights", model.parameters());
  return b.build();
}

Results run_on_rows(const Program& program, int64_t rows, int64_t parts, int workers = 2,
                    int64_t missing_labels = 0) {
  std::mt19937 random(rows);
  std::vector<int64_t> labels(rows - missing_labels);
  for (int64_t& label : labels) label = random() % 4;
  return Executor({.workers = workers})
      .run(program, {{"x", random_eighths(random, {rows, 3})},
                     {"y", Tensor({std::ssize(labels)}, labels)},
                     {"parts", parts}});
}

class ConcurrentTraining : public testing::TestWithParam<Scheme> {};

// Eight rows in three parts are 3, 3 and 2; one and two parts are fewer than the stages; and two
// rows leave parts without any.
TEST_P(ConcurrentTraining, GivesTheSequentialGradientsForAnySplit) {
  const Program sequential = two_steps(sequentially);
  const Program concurrent = two_steps(GetParam());
  for (const auto& [rows, parts] : {std::pair{8, 3}, {8, 1}, {8, 2}, {2, 4}, {23, 12}}) {
    const Results actual = run_on_rows(concurrent, rows, parts);
    for (const auto& [name, expected] : run_on_rows(sequential, rows, 1)) {
      EXPECT_TRUE(is_near(actual[name].tensor(), expected.tensor()))
          << name << " of " << rows << " rows in " << parts << " parts";
    }
  }
}

TEST_P(ConcurrentTraining, GivesTheSameBitsOnAnyNumberOfWorkers) {
  const Program program = two_steps(GetParam());
  const Results alone = run_on_rows(program, 23, 5, 1);
  for (const auto& [name, value] : run_on_rows(program, 23, 5, 4)) {
    EXPECT_EQ(value.tensor(), alone[name].tensor()) << name;
  }
}

TEST_P(ConcurrentTraining, FailsOnABatchThatCannotBeSplit) {
  const Program program = two_steps(GetParam());
  const auto fails_with = [](const char* text) {
    return testing::ThrowsMessage<RunError>(HasSubstr(text));
  };
  EXPECT_THAT([&] { run_on_rows(program, 0, 2); }, fails_with("the rows of a batch"));
  EXPECT_THAT([&] { run_on_rows(program, 4, 0); }, fails_with("the number of"));
  EXPECT_THAT([&] { run_on_rows(program, 4, 2, 2, 1); }, fails_with("differ in their rows"));
}

TEST_P(ConcurrentTraining, BringsBuffersBack) {
  Builder b;
  const nn::BatchNorm norm(b, 3, {.momentum = 1});
  const nn::Sequential model{norm, nn::Linear(b, 3, 4)};
  GetParam()(model,
             b.constant(2))({b.var(7, {DType::kFloat32, {4, 3}}), b.var(0, {DType::kInt64, {4}})});
  b.result("mean", norm.running_mean);
  EXPECT_EQ(outcome(b.build()), "mean = [7, 7, 7]");
}

INSTANTIATE_TEST_SUITE_P(Schemes, ConcurrentTraining, testing::Values(in_replicas, in_stages),
                         [](const auto& info) { return info.index == 0 ? "Data" : "Pipeline"; });

TEST(ConcurrentTrainingBlocks, EndWhenStopped) {
  Builder b;
  const nn::Mlp model(b, {3, 4, 4});
  b.scope([&] {
    DataParallel(
        model, [&](Var x, Var y) { return cross_entropy(model(x), y); }, kRowsAndLabels)
        .stop();
    PipelineParallel(
        model, [](Var s, Var y) { return cross_entropy(s, y); }, kRowsAndLabels)
        .stop();
  });
  b.result("ended", true);
  EXPECT_EQ(outcome(b.build()), "ended = true");
}

TEST(ConcurrentTrainingBlocks, MinimizeUpdatesOnlyTheOptimizersParameters) {
  for (const Placement placement : {Placement::kLocal, Placement::kAcrossRanks}) {
    Builder b;
    const nn::Linear frozen(b, 3, 1), trained(b, 1, 1);
    const nn::Sequential model{frozen, trained};
    const Var weight = b.var(frozen.weight), bias = b.var(trained.bias);
    const PipelineParallel stages(model, [](Var y) { return reduce_mean(y); }, {kRowsAndLabels[0]},
                                  {.placement = placement});
    stages.minimize(optim::Sgd(trained, {.rate = 2}), {b.var(1, {DType::kFloat32, {4, 3}})});
    b.results("change", {frozen.weight - weight, round(trained.bias - bias)});
    EXPECT_EQ(outcome(b.build()), "change.0 = [[0, 0, 0]]; change.1 = [-2]");
  }
}

TEST(ConcurrentTrainingBlocks, MisuseIsRefusedAtTheCallersLine) {
  Builder b;
  const nn::Mlp model(b, {3, 4, 4});
  const std::vector<Var> x{b.var(1, {DType::kFloat32, {4, 3}})};
  const auto mean = [](Var y) { return reduce_mean(y); };
  const DataParallel replicas(model, [&](Var rows) { return mean(model(rows)); }, {x[0].type()});
  const PipelineParallel stages(model, mean, {x[0].type()});
  const optim::Sgd other(nn::Linear(b, 1, 1));
  const auto refused_with = [](const char* text, Origin here = {}) {
    return testing::ThrowsMessage<InvalidProgram>(
        testing::AllOf(HasSubstr(line_below(0, here)), HasSubstr(text)));
  };
  EXPECT_THAT([&] { replicas.step_on_own_rows(x); }, refused_with("needs Placement::kAcrossRanks"));
  EXPECT_THAT([&] { stages.minimize(other, x); }, refused_with("is not the model's"));
  EXPECT_THAT([&] { own_rows({}); }, refused_with("at least one tensor"));
}

TEST(ConcurrentTrainingBlocks, AStageAlternatesOneForwardWithOneBackward) {
  Kernels kernels;
  const auto announce = [](Gradient& g) {
    g.grad().builder().print("B");
    g.set(0, g.grad());
  };
  kernels.add("traced", [](Tensor x) { return x; }, {.gradient = announce});
  Builder b(kernels);
  const auto traced = [&](Var x) {
    b.print("F");
    return apply("traced", {x});
  };
  const nn::Sequential model{nn::Sequential{nn::Linear(b, 3, 4), traced}, nn::Relu(), nn::Relu()};
  PipelineParallel(model, [](Var s, Var y) { return cross_entropy(s, y); }, kRowsAndLabels,
                   {.microbatches = 5})
      .step({b.var(1, {DType::kFloat32, {5, 3}}), b.var(0, {DType::kInt64, {5}})});
  EXPECT_EQ(outcome(b.build()), "F; F; F; B; F; B; F; B; B; B");
}

// An episode counts to three, and each step's reward is its action, which is the model's bias.
TEST(ActorsAndLearner, EpisodesReachTheLearnerAndWeightsReachThePolicy) {
  Builder b;
  const nn::Linear model(b, 1, 1);
  model.bias.assign(model.bias * 0 + 1);
  const Environment counter{
      .reset = [&] { return b.constant(0); },
      .observe = [](Var count) { return count; },
      .step = [](Var count, Var action) { return std::tuple{count + 1, action, count == 2}; }};
  const auto policy = [&](Var counts) { return cast<float>(counts) * 0 + model.bias; };
  const Var first = b.var(true);
  const auto learn = [&](Var totals, Var discounted, Var observations, Var actions) {
    b.if_else(first, [&] { b.print("first", {totals, discounted, observations, actions}); });
    first.assign(false);
    model.bias.assign(model.bias * 0 + 2);
    b.if_else(reduce_min(totals) == 6, [&] { b.break_loop(); });
  };
  act_and_learn(model, counter, policy, learn, {.actors = 3, .episodes = 2, .discount = 0.5});
  EXPECT_EQ(outcome(b.build()),
            "first [3, 3] [1.75, 1.5, 1, 1.75, 1.5, 1] [0, 1, 2, 0, 1, 2] [1, 1, 1, 1, 1, 1]");
}

}  // namespace
}  // namespace sluice::built
