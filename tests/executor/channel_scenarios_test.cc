// The scenarios of Fluid's channel tests, on a host's channel and between blocks. Where Fluid
// judged blocking by sleeping, these use a timeout of 0 or wait for the outcome.
#include <future>
#include <thread>

#include "executor/fixture.h"
#include "sluice/channel.h"

namespace sluice::text {
namespace {

using Status = Channel::Status;
constexpr Seconds kNow{0};

Channel numbers(int capacity) { return Channel({DType::kInt64}, capacity); }
int64_t next_number(const Channel& channel) { return channel.recv().values.at(0).item<int64_t>(); }

template <class Action>
auto five_at_once(const Action& action) {
  std::vector<std::future<decltype(action())>> all(5);
  for (auto& one : all) one = std::async(std::launch::async, action);
  return all;
}

TEST(ChannelScenarioTest, ABufferTakesExactlyItsCapacityAndOutlivesTheClose) {
  const Channel channel = numbers(10);
  EXPECT_EQ(channel.capacity(), 10);
  EXPECT_EQ(numbers(0).capacity(), 0);
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(channel.send({i}, kNow), i < 10 ? Status::kOk : Status::kTimedOut);
  }
  for (int i = 0; i < 5; ++i) EXPECT_EQ(next_number(channel), i);
  EXPECT_TRUE(channel.close());
  EXPECT_FALSE(channel.close());
  EXPECT_EQ(channel.type(), Type::channel({DType::kInt64}));
  for (int i = 5; i < 10; ++i) EXPECT_EQ(next_number(channel), i);
  for (int i = 0; i < 10; ++i) EXPECT_EQ(channel.recv().status, Status::kClosed);
}

TEST(ChannelScenarioTest, AfterACloseSendsFailAndReceivesEnd) {
  for (const int capacity : {0, 10}) {
    const Channel channel = numbers(capacity);
    std::jthread sender([&] { channel.send({5}); });
    EXPECT_EQ(next_number(channel), 5);
    channel.close();
    EXPECT_EQ(channel.send({5}), Status::kClosed);
    EXPECT_FALSE(channel.recv());
  }
}

TEST(ChannelScenarioTest, ACloseWakesAllWhoWait) {
  for (const int capacity : {0, 1}) {
    const Channel empty = numbers(capacity);
    const Channel full = numbers(capacity);
    auto receivers = five_at_once([&] { return empty.recv().status; });
    auto senders = five_at_once([&] { return full.send({1}); });
    next_number(full);
    empty.close();
    full.close();
    int sent = 0;
    for (auto& receiver : receivers) EXPECT_EQ(receiver.get(), Status::kClosed);
    for (auto& sender : senders) sent += sender.get() == Status::kOk ? 1 : 0;
    int received = 1;
    while (full.recv()) ++received;
    EXPECT_EQ(sent, received);
    EXPECT_LE(sent, 1 + capacity);
  }
}

TEST(ChannelScenarioTest, AnUnbufferedSendCompletesOnlyWithItsReceive) {
  const Channel channel = numbers(0);
  auto completed = std::async(std::launch::async, [&] {
    int sum = 0;
    for (int i = 0; i < 4; ++i) sum += channel.send({i}) == Status::kOk ? i : 0;
    return sum;
  });
  for (int i = 0; i < 3; ++i) EXPECT_EQ(next_number(channel), i);
  channel.close();
  EXPECT_EQ(completed.get(), 3);
}

TEST(ChannelScenarioTest, SendersReceiversAndClosersAtOnceAllEnd) {
  const Channel channel = numbers(10);
  auto senders = five_at_once([&] { return channel.send({10}); });
  auto receivers = five_at_once([&] { return channel.recv(); });
  auto closers = five_at_once([&] { return channel.close(); });
  int first_closers = 0;
  for (auto& closer : closers) first_closers += closer.get() ? 1 : 0;
  EXPECT_EQ(first_closers, 1);
  for (auto& receiver : receivers) {
    for (const Value& value : receiver.get().values) EXPECT_EQ(value.item<int64_t>(), 10);
  }
}

TEST(ChannelScenarioTest, TheWrongTypeOrAChannelNeverCreatedIsAnError) {
  EXPECT_THROW(numbers(1).send({0.5}), InvalidInput);
  EXPECT_THROW(numbers(0).send({1, 2}), InvalidInput);
  EXPECT_THROW(numbers(-1), InvalidInput);
  EXPECT_THROW(Channel::from(Value()), Error);
  EXPECT_THROW(program(send("c", {"1"})).check(), InvalidProgram);
  EXPECT_THROW(program(recv("c", {})).check(), InvalidProgram);
  EXPECT_THROW(program(create("c") + set("x", "0.5") + recv("c", {"x"})).check(), InvalidProgram);
}

class BlockScenarioTest : public OnWorkers {};
INSTANTIATE_TEST_SUITE_P(Workers, BlockScenarioTest, testing::Values(1, 2, 4));

TEST_P(BlockScenarioTest, OrderHoldsAtAnyCapacity) {
  for (const auto& [capacity, items] : {std::pair(0, 20), {10, 5}, {10, 10}, {10, 20}}) {
    const Channel channel = numbers(capacity);
    sluice::Run running =
        executor_.start(program(param("c", kInts) + param("n") + call("count", {"c", "n"}), kCount),
                        {{"c", channel}, {"n", items}});
    for (int i = 0; i < items; ++i) EXPECT_EQ(next_number(channel), i);
    running.wait();
  }
}

TEST_P(BlockScenarioTest, EightWaitingReceiversAreServedFiveAndThenThree) {
  const std::string pass = block(
      "pass", param("c", kInts) + param("back", kInts) + recv("c", {"v"}) + send("back", {"v"}));
  const auto serve = [](const std::string& count, const std::string& first) {
    return repeat(count, let("v", "add", {"i", first}) + send("c", {"v"})) +
           repeat(count, recv("back", {"v"}) + let("sum", "add", {"sum", "v"})) + print({"sum"});
  };
  EXPECT_EQ(run(create("c") + create("back") + repeat("8", go("pass", {"c", "back"})) +
                    set("sum", "0") + serve("5", "0") + serve("3", "5"),
                pass),
            "10; 28");
}

TEST_P(BlockScenarioTest, ChannelsMadeInALoopAreDistinctAndOutliveTheirMaker) {
  const std::string maker =
      block("maker", param("out", "channel { elements { " + kInts + " } }") +
                         repeat("3", create("c", 1) + send("c", {"i"}) + send("out", {"c"})));
  EXPECT_EQ(run(create("out", 3, kInts) + scope(go("maker", {"out"})) +
                    repeat("3", recv("out", {"c"}) + recv("c", {"v"}) + print({"v"})),
                maker),
            "0; 1; 2");
}

}  // namespace
}  // namespace sluice::text
