#include "sluice/parameter_server.h"

#include <gtest/gtest.h>

#include "sluice/executor.h"
#include "sluice/ops.h"
#include "support/kernel_call.h"
#include "support/scratch.h"

namespace sluice {
namespace {

class ParameterServerTest : public testing::Test {
 protected:
  // Every weight starts at zero, and each push subtracts its gradient.
  static SparseAccessor plain_accessor() {
    const SparseRule rule{.kind = SparseRule::kSgd, .rate = 1, .initial_range = 0};
    return {.width = 2, .w = rule, .embedding = rule, .embedx_threshold = 0};
  }

  Var keys(const Shape& shape, const std::vector<int64_t>& values) {
    return b_.constant(Tensor(shape, values));
  }

  Results run(int64_t shards, int workers = 2) {
    return Executor({.workers = workers}).run(b_.build(), {{"shards", shards}});
  }

  Builder b_;
  const Var shards_ = b_.param("shards", 1);
};

TEST_F(ParameterServerTest, APullSeesEarlierPushesInTheOrderAndShapeOfItsKeys) {
  const ParameterServer server(b_, plain_accessor(), {.shards = shards_});
  server.push(keys({3}, {INT64_MIN, 4, 4}),
              {.clicks = keys({3}, {0, 1, 1}),
               .w_gradients = -1,
               .embedding_gradients = keys({3, 2}, {1, 2, 3, 4, 5, 6})});
  server.push(keys({0}, {}), {});
  const PulledRows rows = server.pull(keys({2, 2}, {4, -1, INT64_MIN, 4}), {.create = false});
  b_.results("rows", {rows.shows, rows.clicks, rows.w, rows.embeddings});
  b_.result("before", server.size());
  server.pull(b_.constant(-1));
  b_.result("after", server.size());
  for (const int64_t shards : {1, 3, 7}) {
    const Results results = run(shards);
    EXPECT_EQ(to_string(results["rows.0"]), "[[2, 0], [1, 2]]");
    EXPECT_EQ(to_string(results["rows.1"]), "[[2, 0], [0, 2]]");
    EXPECT_EQ(to_string(results["rows.2"]), "[[2, 0], [1, 2]]");
    EXPECT_EQ(to_string(results["rows.3"]), "[[[-8, -10], [0, 0]], [[-1, -2], [-8, -10]]]");
    EXPECT_EQ(results["before"].item<int64_t>(), 2);
    EXPECT_EQ(results["after"].item<int64_t>(), 3);
  }
}

TEST_F(ParameterServerTest, MoreClientsThanLanesLoseNoPushAndGetTheirOwnReplies) {
  const ParameterServer server(b_, plain_accessor(), {.shards = shards_, .requests = 3});
  const Var shared = keys({3}, {-1, -2, -3});
  b_.scope([&] {
    b_.repeat(8, [&](Var client) {
      b_.go([&] {
        b_.repeat(20, [&](Var turn) {
          server.push(shared, {});
          server.push(client, {.w_gradients = -client});
          b_.if_else(server.pull(client).w != cast<float>(client * (turn + 1)),
                     [&] { b_.fail("another client's reply"); });
        });
      });
    });
  });
  b_.result("shows", server.pull(shared).shows);
  for (const int workers : {1, 4})
    EXPECT_EQ(to_string(run(3, workers)["shows"]), "[160, 160, 160]");
}

TEST_F(ParameterServerTest, TrainingAndItsFileDoNotDependOnTheNumberOfShards) {
  const Scratch scratch;
  const SparseAccessor accessor{.embedding = {.kind = SparseRule::kAdam},
                                .embedx_threshold = 0.5,
                                .admit_by_score = true,
                                .delete_threshold = 0.45};
  const ParameterServer server(b_, accessor, {.shards = shards_});
  b_.repeat(10, [&] {
    const Var batch = random_uniform(b_, {40}, {.low = -30, .high = 30, .dtype = DType::kInt32});
    const PulledRows rows = server.pull(batch, {.create = false});
    const Var loss = reduce_sum(pow(rows.embeddings - 1, 2)) + reduce_sum(sin(rows.w));
    const std::vector<Var> slopes = gradients(loss, {rows.w, rows.embeddings});
    server.push(batch, {.shows = 2, .w_gradients = slopes[0], .embedding_gradients = slopes[1]});
  });
  b_.result("deleted", server.shrink());
  b_.result("saved", server.save(b_.constant(scratch / "table.txt")));
  server.stop();
  const Results one = run(1);
  const std::string file = file_bytes(scratch / "table.txt");
  EXPECT_GT(one["deleted"].item<int64_t>(), 0);
  EXPECT_GT(one["saved"].item<int64_t>(), 10);
  EXPECT_EQ(std::ranges::count(file, '\n'), one["saved"].item<int64_t>());
  EXPECT_EQ(run(5)["deleted"].tensor(), one["deleted"].tensor());
  EXPECT_EQ(file_bytes(scratch / "table.txt"), file);
}

TEST_F(ParameterServerTest, ASavedTableLoadsIntoAnotherNumberOfShards) {
  const Scratch scratch;
  const Var path = b_.constant(scratch / "table.txt.gz");
  const Var all = range(b_, -5, 5);
  const ParameterServer first(b_, {.embedx_threshold = 0}, {.shards = shards_});
  const ParameterServer second(b_, {.embedx_threshold = 0}, {.shards = 2});
  first.push(all, {.clicks = 1, .embedding_gradients = 0.3});
  b_.result("delta", first.save(path, SparseSaveMode::kDelta));
  second.load(path);
  first.save(path);
  second.load(path);
  b_.results("rows", {first.pull(all).embeddings, second.pull(all, {.create = false}).embeddings});
  const Results results = run(3);
  EXPECT_EQ(results["delta"].item<int64_t>(), 0);
  EXPECT_EQ(results["rows.0"].tensor(), results["rows.1"].tensor());
}

TEST_F(ParameterServerTest, StopEndsTheShardsEvenAfterAClientWasCancelled) {
  b_.scope([&] {
    const ParameterServer server(b_, plain_accessor(), {.shards = shards_});
    const Var started = b_.channel({});
    const auto client = [&] {
      b_.send(started);
      b_.loop([&] { server.push(range(b_, 0, 9), {}); });
    };
    b_.scope(
        [&] {
          b_.go(client);
          b_.recv(started);
          server.size();
        },
        {.cancel = true});
    b_.result("shows", server.pull(b_.constant(100)).shows);
    server.stop();
  });
  EXPECT_EQ(run(3)["shows"].item<float>(), 0);
}

TEST_F(ParameterServerTest, MisuseIsRefusedOrFailsTheRun) {
  EXPECT_THROW(ParameterServer(b_, {.width = -1}), InvalidProgram);
  EXPECT_THROW(ParameterServer(b_, {}, {.shards = 1.5}), InvalidProgram);
  const ParameterServer server(b_, {}, {.shards = shards_});
  EXPECT_THROW(server.pull(b_.constant(1.5)), InvalidProgram);
  EXPECT_THROW(server.push(keys({2}, {1, 2}), {.shows = keys({3}, {1, 1, 1})}), InvalidProgram);
  EXPECT_NO_THROW(run(1));
  EXPECT_THROW(run(0), RunError);
  server.stop();
  server.size();
  EXPECT_THROW(run(1), RunError);
}

}  // namespace
}  // namespace sluice
