// Each helper's program is built twice: placed locally and run here, and placed across ranks and
// run by the command under mpirun.
#include <gtest/gtest.h>

#include "sluice/executor.h"
#include "sluice/ops.h"
#include "sluice/parallel.h"
#include "sluice/parameter_server.h"
#include "sluice/tensor_files.h"
#include "support/mpirun.h"
#include "support/near.h"

namespace sluice::placed {
namespace {

const std::vector<Type> kBatch{{DType::kFloat32, {-1, 3}}, {DType::kInt64, {-1}}};

// A program for `ranks` ranks, or its twin that does the work of them all in one process.
struct Job {
  bool is_local() const { return placement == Placement::kLocal; }

  // Runs `body` on a random batch of each size.
  void for_batches(const std::vector<int64_t>& sizes, const Function& body) {
    const Var all = b.constant(Tensor({std::ssize(sizes)}, sizes));
    b.repeat(std::ssize(sizes), [&](Var i) {
      const Var rows = gather(all, i);
      body({random_normal(b, {rows, 3}),
            random_uniform(b, {rows}, {.high = 4, .dtype = DType::kInt64})});
    });
  }

  // Results, which fail the run unless every rank has the same bits.
  void report(const std::string& name, const std::vector<Var>& values) {
    const std::vector<Var> first = broadcast(name, values, 0);
    for (size_t i = 0; i < values.size(); ++i) {
      b.if_else(reduce_max(values[i] != first[i]), [&] { b.fail(name + " differs by rank"); });
    }
    b.results("out." + name, values);
  }

  void on_rank(const Operand& number, const Function& body) {
    b.if_else(is_local() ? b.constant(true) : rank(b) == number, body);
  }

  Placement placement;
  int ranks;
  Builder b;
};

Function loss_of(const nn::Module& model) {
  return [&model](Var x, Var y) { return cross_entropy(model(x), y); };
}

// Against one replica. The ranks start from different weights, and some get no rows.
void train_in_replicas(Job& job) {
  Builder& b = job.b;
  const nn::Mlp model(b, {3, 5, 4});
  for (const Var& weight : model.parameters().vars()) weight.assign(weight + cast<float>(rank(b)));
  const optim::Sgd sgd(model, {.rate = 0.3, .momentum = 0.5});
  const DataParallel replicas(model, loss_of(model), kBatch,
                              {.replicas = job.is_local() ? 1 : 2, .placement = job.placement});
  job.for_batches({11, 2, 1, 7}, [&](Var x, Var y) { sgd.apply(replicas.step({x, y}).gradients); });
  job.report("weights", model.state());
  const Var count = where(rank(b) == rank_count(b) - 1, b.constant(5), 0);
  const std::vector<Var> rows{random_normal(b, {count, 3}), fill(b, 2, {count})};
  const TrainingStep step = job.is_local() ? replicas.step(rows) : replicas.step_on_own_rows(rows);
  job.report("loss_on_the_last_rank", {step.loss});
  job.report("gradients_on_the_last_rank", step.gradients);
  replicas.stop();
}

// Batch norm and dropout see the parts, so this is against a replica for each rank.
void train_with_buffers_in_replicas(Job& job) {
  Builder& b = job.b;
  const nn::Sequential model{nn::BatchNorm(b, 3), nn::Dropout(), nn::Linear(b, 3, 4)};
  const optim::Sgd sgd(model, {.rate = 0.3});
  const DataParallel replicas(
      model, loss_of(model), kBatch,
      {.replicas = job.is_local() ? job.ranks : 1, .placement = job.placement});
  job.for_batches({11, 13}, [&](Var x, Var y) { sgd.apply(replicas.step({x, y}).gradients); });
  job.report("normed", model.state());
  replicas.stop();
}

void train_in_stages(Job& job, const std::string& name, const nn::Sequential& model,
                     const std::vector<int64_t>& sizes, std::optional<double> clip_norm) {
  const optim::Adam adam(model, {.rate = 0.05, .clip_norm = clip_norm});
  const PipelineParallel stages(model, [](Var scores, Var y) { return cross_entropy(scores, y); },
                                kBatch, {.microbatches = 3, .placement = job.placement});
  const Var losses = job.b.var(0.0);
  job.for_batches(sizes,
                  [&](Var x, Var y) { losses.assign(losses + stages.minimize(adam, {x, y})); });
  stages.collect(adam);
  job.report(name + "_losses", {losses});
  job.report(name + "_collected", model.state());
  job.report(name + "_optimizer", adam.state());
  job.for_batches(sizes, [&](Var x, Var y) { adam.apply(stages.step({x, y}).gradients); });
  job.report(name + "_stepped", model.state());
  stages.stop();
}

// Each rank trains rows of its own on all shards, for a number of steps of its own, and pushes to
// rows that all share.
void train_sparse_rows(Job& job, const ParameterServer& server) {
  Builder& b = job.b;
  const auto client = [&](const Var& number) {
    const Var keys = range(b, 0, 12) + 100 * number;
    b.repeat(2 + number, [&] {
      const PulledRows rows = server.pull(keys);
      const Var loss = reduce_sum(pow(rows.embeddings - 1, 2));
      server.push(keys,
                  {.clicks = 1, .embedding_gradients = gradients(loss, {rows.embeddings})[0]});
      server.push(range(b, -7, 0), {});
    });
  };
  b.scope([&] {
    b.repeat(2 * job.ranks,
             [&](Var number) { job.on_rank(number / 2, [&] { b.go([&] { client(number); }); }); });
  });
  barrier(b, "trained");
}

// The last rank copies the table to a server with fewer shards than ranks, and reads it there,
// while the other ranks already wait to stop.
void serve_sparse_rows(Job& job, const std::string& file) {
  Builder& b = job.b;
  const SparseAccessor accessor{.width = 2,
                                .embedding = {.kind = SparseRule::kAdam, .initial_range = 0.5},
                                .embedx_threshold = 0,
                                .delete_threshold = 2.5};
  const ParameterServer many(b, accessor, {.shards = 5, .requests = 2, .placement = job.placement});
  const ParameterServer one(b, accessor, {.shards = 1, .placement = job.placement});
  train_sparse_rows(job, many);
  const Var keys = range(b, -7, 600);
  const std::vector<Var> found{b.var(0), b.var(0), b.var(0, {DType::kFloat32, {607}}),
                               b.var(0, {DType::kFloat32, {607, 2}})};
  job.on_rank(job.ranks - 1, [&] {
    found[0].assign(many.shrink());
    many.save(b.constant(file));
    one.load(b.constant(file));
    found[1].assign(one.size());
    found[2].assign(many.pull(keys, {.create = false}).shows);
    found[3].assign(one.pull(keys, {.create = false}).embeddings);
  });
  many.stop();
  one.stop();
  job.report("table", broadcast("found", found, rank_count(b) - 1));
}

// The file must hold just the results of that group.
void expect_group_near(const std::string& file, const std::string& group, const Results& expected,
                       double tolerance = 1e-5) {
  const NamedTensors found = load_group(file);
  EXPECT_EQ(std::ssize(found), std::ranges::count_if(expected, [&](const auto& result) {
              return result.first.starts_with(group + ".");
            }));
  for (const auto& [name, tensor] : found) {
    EXPECT_TRUE(is_near(tensor, expected[group + "." + name].tensor(), tolerance)) << name;
  }
}

class SlowPlacement : public testing::TestWithParam<std::tuple<int, Fabric>> {
 protected:
  void expect_same_as_in_one_process(const std::function<void(Job&)>& write) const {
    const auto [ranks, fabric] = GetParam();
    const auto build = [&, count = ranks](Placement placement) {
      Job job{placement, count};
      // It waits for the helpers' blocks, so the run ends only if stop() ends them all.
      job.b.scope([&] { write(job); });
      return job.b.build();
    };
    build(Placement::kAcrossRanks).save(scratch_ / "p.pb");
    const Ended ended =
        sluice_on_ranks(scratch_, ranks, {"run", "p.pb", "--fetch", "out=out.safetensors"}, fabric);
    ASSERT_EQ(ended.status, 0) << ended.err;
    expect_group_near(scratch_ / "out.safetensors", "out",
                      Executor().run(build(Placement::kLocal)));
  }

  Scratch scratch_;
};

TEST_P(SlowPlacement, ReplicasTrainAsInOneProcess) {
  expect_same_as_in_one_process([](Job& job) {
    train_in_replicas(job);
    train_with_buffers_in_replicas(job);
  });
}

// Of the six stages, one has buffers, one has no weights, and two on different ranks share theirs.
// Two stages leave a third rank idle, and two rows are fewer than the microbatches.
TEST_P(SlowPlacement, StagesTrainAsInOneProcess) {
  expect_same_as_in_one_process([](Job& job) {
    Builder& b = job.b;
    const nn::Linear shared(b, 5, 5);
    train_in_stages(job, "six",
                    {nn::Linear(b, 3, 5), shared, [](Var x) { return tanh(x); },
                     nn::BatchNorm(b, 5), shared, nn::Linear(b, 5, 4)},
                    {14, 17, 16}, 0.7);
    train_in_stages(job, "two", {nn::Linear(b, 3, 5), nn::Mlp(b, {5, 6, 4})}, {8, 2}, {});
  });
}

TEST_P(SlowPlacement, ShardsServeAllRanksAsInOneProcess) {
  expect_same_as_in_one_process([&](Job& job) { serve_sparse_rows(job, scratch_ / "table.txt"); });
}

INSTANTIATE_TEST_SUITE_P(Mpirun, SlowPlacement,
                         testing::Combine(testing::Values(2, 3),
                                          testing::Values(Fabric::kSharedMemory,
                                                          Fabric::kLoopbackTcp)),
                         [](const auto& info) {
                           const bool tcp = std::get<Fabric>(info.param) == Fabric::kLoopbackTcp;
                           return std::to_string(std::get<int>(info.param)) +
                                  (tcp ? "OverTcp" : "OverSharedMemory");
                         });

class SlowMisplacement : public testing::Test {
 protected:
  void expect_failure(const std::string& message) {
    b_.build().save(scratch_ / "p.pb");
    const Ended ended = sluice_on_ranks(scratch_, 2, {"run", "p.pb"});
    EXPECT_NE(ended.status, 0);
    EXPECT_TRUE(says(ended.err, message));
  }

  Scratch scratch_;
  Builder b_;
};

TEST_F(SlowMisplacement, RanksThatDisagreeOnTheShardsFail) {
  ParameterServer(b_, {}, {.shards = rank(b_) + 1, .placement = Placement::kAcrossRanks}).stop();
  expect_failure("number of shards must be the same on every rank");
}

TEST_F(SlowMisplacement, ARankThatEndsWithoutStoppingTheServerIsNamed) {
  const ParameterServer server(b_, {}, {.shards = 2, .placement = Placement::kAcrossRanks});
  b_.if_else(rank(b_) == 0, [&] { b_.loop([&] { server.size(); }); });
  expect_failure("rank 1");
}

TEST_F(SlowMisplacement, AStepInWhichNoRankHasRowsFails) {
  const nn::Linear model(b_, 3, 4);
  DataParallel(model, loss_of(model), kBatch, {.placement = Placement::kAcrossRanks})
      .step({fill(b_, 0.0, {0, 3}), fill(b_, 0, {0})});
  expect_failure("the rows of a batch");
}

class SlowFashionOnRanks : public CommandTest {
 protected:
  // A data folder with the first images of the test set as both splits.
  void write_data(int rows) const {
    for (const std::string file : {"-images-idx3-ubyte.gz", "-labels-idx1-ubyte.gz"}) {
      const Tensor all = load_tensor("/usr/share/datasets/fashion-mnist/t10k" + file);
      std::string bytes{0, 0, 8, static_cast<char>(all.shape().rank())};
      for (int axis = 0; axis < all.shape().rank(); ++axis) {
        const int64_t size = axis == 0 ? rows : all.shape()[axis];
        bytes += {0, 0, static_cast<char>(size >> 8), static_cast<char>(size)};
      }
      const auto values = all.values<uint8_t>().first(rows * all.count() / all.shape()[0]);
      bytes.append(values.begin(), values.end());
      for (const char* split : {"train", "t10k"}) scratch_.write(split + file, bytes);
    }
  }
};

// Batches of 33 rows are shared out unevenly, and the tenth has one row.
TEST_F(SlowFashionOnRanks, TenStepsAloneOrOnTwoRanksGiveTheWeightsOfFashionMlp) {
  write_data(9 * 33 + 1);
  const Results expected =
      Executor().run(Program::load(example("fashion_mlp")),
                     {{"data", scratch_.folder()}, {"epochs", 1}, {"batch", 33}, {"rate", 0.002}});
  const Arguments run{"run",     example("fashion_mlp_mpi"),
                      "--feed",  "data=.",
                      "--feed",  "epochs=1",
                      "--feed",  "batch=33",
                      "--feed",  "rate=0.002",
                      "--fetch", "weights=w.safetensors"};
  for (const int ranks : {1, 2}) {
    const Ended ended = ranks == 1 ? sluice(run) : sluice_on_ranks(scratch_, ranks, run);
    ASSERT_EQ(ended.status, 0) << ended.err;
    // Adam magnifies the rounding of gradients near zero. This is a twentieth of one step.
    expect_group_near(scratch_ / "w.safetensors", "weights", expected, 1e-4);
    std::filesystem::remove(scratch_ / "w.safetensors");
  }
}

TEST_F(SlowFashionOnRanks, TwoRanksReachTheAccuracy) {
  const Ended ended = sluice_on_ranks(
      scratch_, 2,
      {"run", example("fashion_mlp_mpi"), "--workers", "1", "--fetch", "accuracy=accuracy.npy"});
  ASSERT_EQ(ended.status, 0) << ended.err;
  EXPECT_GE(load_tensor(scratch_ / "accuracy.npy").item<double>(), 0.86);
}

}  // namespace
}  // namespace sluice::placed
