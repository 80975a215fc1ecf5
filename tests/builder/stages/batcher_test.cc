#include "sluice/batcher.h"

#include <thread>

#include "sluice/channel.h"
#include "support/streams.h"

namespace sluice::streams {
namespace {

constexpr double kNeverMs = 1e9;

// A request is a vector of integers. Its reply is 1200 divided by their sum, times a weight, and
// the size of the batch that it was in. So a sum of 0 makes a kernel fail.
class BatcherTest : public testing::Test {
 protected:
  void start(Feeds feeds) {
    Builder b;
    const Var weight = b.var(1);
    const auto model = [&](Var x) {
      const Var answer = 1200 / apply("reduce_sum", {x}, {{"axes", 1}}) * weight;
      return std::tuple{answer, answer * 0 + apply("row_count", {x})};
    };
    serve(b.param("requests", requests_.type()), model,
          {.size = b.param("size", 4),
           .deadline_ms = b.param("deadline_ms", kNeverMs),
           .patience_ms = b.param("patience_ms", kNeverMs),
           .updates = b.param("updates", updates_.type()),
           .weights = {weight}});
    feeds.emplace("requests", requests_);
    feeds.emplace("updates", updates_);
    run_.emplace(executor_.start(Program::parse(b.build().serialize()), std::move(feeds)));
  }

  Channel request(const Ints& values, int capacity = 1) const {
    Channel reply({DType::kInt64, DType::kInt64}, capacity);
    send_request(values, reply);
    return reply;
  }

  void send_request(const Ints& values, const Channel& reply) const {
    EXPECT_EQ(requests_.send({Tensor({std::ssize(values)}, values), reply}), Channel::Status::kOk);
  }

  // Empty for a refusal.
  static Ints answer(const Channel& reply) {
    Ints values;
    for (const Value& value : reply.recv().values) values.push_back(value.item<int64_t>());
    return values;
  }

  void stop() {
    requests_.close();
    run_->wait();
  }

  Channel requests_{request_elements({Type(DType::kInt64, {-1})}, {DType::kInt64, DType::kInt64}),
                    16};
  Channel updates_{{DType::kInt64}, 4};
  Executor executor_{{.workers = 2, .log_level = LogLevel::kOff}};
  std::optional<sluice::Run> run_;
};

TEST_F(BatcherTest, AFullBatchGoesAtOnceAndClosingServesTheRest) {
  start({});
  std::vector<Channel> replies;
  for (int64_t i = 1; i <= 6; ++i) replies.push_back(request({i}));
  for (int64_t i = 1; i <= 4; ++i) EXPECT_EQ(answer(replies[i - 1]), (Ints{1200 / i, 4}));
  stop();
  EXPECT_EQ(answer(replies[4]), (Ints{240, 2}));
  EXPECT_EQ(answer(replies[5]), (Ints{200, 2}));
}

TEST_F(BatcherTest, ALoneRequestGoesAtItsDeadline) {
  start({{"deadline_ms", 1}});
  for (int64_t i = 1; i <= 3; ++i) EXPECT_EQ(answer(request({i})), (Ints{1200 / i, 1}));
  stop();
}

TEST_F(BatcherTest, WithNoDeadlineABatchStillTakesWhatIsWaiting) {
  const std::vector<Channel> replies{request({1}), request({2}), request({3})};
  start({{"deadline_ms", 0}});
  EXPECT_EQ(answer(replies[2]), (Ints{400, 3}));
  stop();
}

TEST_F(BatcherTest, EachHostThreadGetsItsOwnReplies) {
  start({{"deadline_ms", 0}});
  std::vector<std::jthread> clients;
  for (int64_t client = 1; client <= 6; ++client) {
    clients.emplace_back([this, client] {
      for (int i = 0; i < 50; ++i) EXPECT_EQ(answer(request({client}, i % 2)).at(0), 1200 / client);
    });
  }
  clients.clear();
  stop();
}

TEST_F(BatcherTest, OnlyTheRequestThatMakesTheModelFailIsRefused) {
  start({});
  for (int bad = 0; bad < 4; ++bad) {
    std::vector<Channel> replies;
    replies.reserve(4);
    for (int i = 0; i < 4; ++i) replies.push_back(request({i == bad ? 0 : i + 1}));
    for (int i = 0; i < 4; ++i) {
      EXPECT_EQ(answer(replies[i]), (i == bad ? Ints{} : Ints{1200 / (i + 1), 1}));
    }
  }
  stop();
}

TEST_F(BatcherTest, RequestsThatDoNotStackAreServedOneByOne) {
  start({{"size", 3}});
  const std::vector<Channel> replies{request({1, 2}), request({}), request({1, 2, 3})};
  EXPECT_EQ(answer(replies[0]), (Ints{400, 1}));
  EXPECT_EQ(answer(replies[1]), Ints{});
  EXPECT_EQ(answer(replies[2]), (Ints{200, 1}));
  stop();
}

TEST_F(BatcherTest, ClientsThatHaveLeftOrAreLateHoldNobodyUp) {
  start({{"size", 3}});
  const Channel closed({DType::kInt64, DType::kInt64});
  closed.close();
  send_request({1}, closed);
  const Channel late = request({2}, 0);
  EXPECT_EQ(answer(request({3})), (Ints{400, 3}));
  EXPECT_EQ(answer(late), (Ints{600, 3}));
  stop();
}

TEST_F(BatcherTest, AReplyThatNobodyTakesIsGivenUp) {
  start({{"size", 1}, {"patience_ms", 1}});
  const Channel abandoned = request({1}, 0);
  stop();
  EXPECT_EQ(abandoned.recv().status, Channel::Status::kClosed);
}

TEST_F(BatcherTest, ARequestSentAfterAnUpdateIsServedWithIt) {
  start({{"size", 1}});
  for (int64_t weight = 2; weight < 50; ++weight) {
    updates_.send({weight});
    EXPECT_EQ(answer(request({1200})), (Ints{weight, 1}));
  }
  updates_.close();
  EXPECT_EQ(answer(request({1200})), (Ints{49, 1}));
  stop();
}

TEST_F(BatcherTest, ABatchSizeOfZeroFailsTheRun) {
  start({{"size", 0}});
  EXPECT_THROWS_WITH(RunError, run_->wait(), "the batch size is 0");
}

Var requests_of_pairs(Builder& b, const Function& model) {
  const Type pair(DType::kInt64, {2});
  const Var requests = b.channel(request_elements({pair}, {pair}));
  b.go([&] { serve(requests, model, {.size = 4, .deadline_ms = 0}); });
  return requests;
}

TEST(AskTest, EachBlockGetsItsOwnReplies) {
  Builder b;
  const Var requests = requests_of_pairs(b, [](Var x) { return x + 1000; });
  const auto ask_for = [&](Var i) { return ask(requests, {ids(b, 2) + 2 * i}); };
  EXPECT_EQ(collected(b, rows({ids(b, 100)}).map(ask_for, {.workers = 9})), ints_from(1000, 1200));
}

TEST(AskTest, ARefusalFailsAskAndClearsOkForTryAsk) {
  for (const bool trying : {true, false}) {
    Builder b;
    const Var requests = requests_of_pairs(b, [](Var x) { return 6 / x; });
    if (!trying) {
      ask(requests, {ids(b, 2)});
      EXPECT_THROWS_WITH(RunError, run(b.build()), "the batcher refused the request");
      continue;
    }
    b.result("divides_by_zero", try_ask(requests, {ids(b, 2)}).ok);
    b.result("wrong_shape", try_ask(requests, {ids(b, b.param("three", 3)) + 1}).ok);
    b.result("good", try_ask(requests, {ids(b, 2) + 1}).values[0]);
    b.close(requests);
    b.result("closed", try_ask(requests, {ids(b, 2) + 1}).ok);
    const Results results = run(b.build());
    EXPECT_FALSE(results["divides_by_zero"].item<bool>());
    EXPECT_FALSE(results["wrong_shape"].item<bool>());
    EXPECT_EQ(results["good"].tensor(), Tensor({2}, Ints{6, 3}));
    EXPECT_FALSE(results["closed"].item<bool>());
  }
}

TEST(AskTest, OutputsOfTheWrongSizesAreARefusalRatherThanSomeoneElsesReply) {
  for (const int axis : {0, 1}) {
    Builder b;
    const Var copies = b.param("copies", 2);
    const auto repeated = [&](Var x) {
      const Var list = b.var(apply("sequence_construct", {x}));
      b.repeat(copies - 1, [&] { apply_to({list}, "sequence_insert", {list, x}); });
      return apply("concat_from_sequence", {list}, {{"axis", axis}});
    };
    b.result("ok", try_ask(requests_of_pairs(b, repeated), {ids(b, 2)}).ok);
    EXPECT_FALSE(run(b.build())["ok"].item<bool>());
    EXPECT_TRUE(run(b.build(), {{"copies", 1}})["ok"].item<bool>());
  }
}

TEST(AskTest, AModelOrChannelOfTheWrongTypeIsRefused) {
  Builder b;
  const auto same = [](Var x) { return x; };
  const Var requests = b.channel(request_elements({DType::kInt64}, {DType::kInt64}));
  EXPECT_THROWS_WITH(InvalidProgram, serve(b.channel({DType::kInt64}), same), "for the reply");
  EXPECT_THROWS_WITH(InvalidProgram, serve(requests, [](Var x) { return x > 0; }),
                     "the model returns (BOOL[-1]), but a batch of replies is (INT64[-1])");
  EXPECT_THROWS_WITH(InvalidProgram, serve(requests, same, {.weights = {b.var(0)}}), "or neither");
}

}  // namespace
}  // namespace sluice::streams
