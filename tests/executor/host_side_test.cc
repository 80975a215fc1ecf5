// What a host with an event loop needs of channels and runs, and which channels a run closes.
#include <gmock/gmock.h>
#include <poll.h>

#include <atomic>
#include <future>
#include <semaphore>
#include <thread>

#include "executor/fixture.h"
#include "sluice/channel.h"
#include "sluice/kernels.h"

namespace sluice::text {
namespace {

using Status = Channel::Status;
constexpr Seconds kAtOnce{0};

class HostSideTest : public OnWorkers {
 protected:
  // It runs `handler` for each request, with "n" and "reply".
  sluice::Run serve(const std::string& handler, const std::string& others = "") {
    const std::string type = "channel { elements { dtype: INT64 } elements { " + kInts + " } }";
    return executor_.start(
        program(param("requests", type) + drain("requests", {"n", "reply"}, handler), others),
        {{"requests", requests_}});
  }
  Channel ask(int64_t n, int64_t capacity = 1) {
    Channel reply({DType::kInt64}, capacity);
    EXPECT_EQ(requests_.send({n, reply}), Status::kOk);
    return reply;
  }
  static bool is_open(const Channel& channel) {
    return channel.recv(kAtOnce).status == Status::kTimedOut;
  }

  const Channel requests_{{DType::kInt64, Type::channel({DType::kInt64})}, 4};
  const std::string answer_ = let("q", "div", {"12", "n"}) + send("reply", {"q"});
};
INSTANTIATE_TEST_SUITE_P(Workers, HostSideTest, testing::Values(1, 2, 4));

bool is_readable(int descriptor, int timeout_ms = 0) {
  pollfd one{descriptor, POLLIN, 0};
  return ::poll(&one, 1, timeout_ms) == 1;
}

TEST(HostDescriptorTest, IsReadableExactlyWhileTheOpWouldNotWait) {
  const Channel channel({DType::kInt64}, 2);
  const auto state = [&] {
    return std::pair(is_readable(channel.descriptor()),
                     is_readable(channel.descriptor(Channel::Op::kSend)));
  };
  EXPECT_EQ(state(), std::pair(false, true));
  channel.send({1});
  EXPECT_EQ(state(), std::pair(true, true));
  channel.send({2});
  EXPECT_EQ(state(), std::pair(true, false));
  EXPECT_EQ(channel.length(), 2);
  channel.recv();
  channel.recv();
  EXPECT_EQ(state(), std::pair(false, true));
  channel.close();
  EXPECT_EQ(state(), std::pair(true, true));
}

TEST_P(HostSideTest, APollingHostMissesNoMessageAndSeesTheRunEnd) {
  for (const int capacity : {0, 3}) {
    const Channel out({DType::kInt64}, capacity);
    sluice::Run run = executor_.start(
        program(param("c", kInts) + call("count", {"c", "3000"}), kCount), {{"c", out}});
    EXPECT_FALSE(is_readable(run.descriptor()));
    for (int64_t expected = 0; expected < 3000; ++expected) {
      ASSERT_TRUE(is_readable(out.descriptor(), -1));
      ASSERT_EQ(out.recv(kAtOnce).values.at(0).item<int64_t>(), expected);
    }
    EXPECT_TRUE(is_readable(run.descriptor(), -1));
    EXPECT_TRUE(run.wait_for(kAtOnce));
  }
}

TEST_P(HostSideTest, ACallbackMayDrainTheChannelItselfAndMissesNothing) {
  for (const int capacity : {0, 3}) {
    const Channel out({DType::kInt64}, capacity);
    int64_t sum = 0;
    std::promise<void> closed;
    out.on_ready(Channel::Op::kRecv, [&] {
      Channel::Received message = out.recv(kAtOnce);
      for (; message; message = out.recv(kAtOnce)) sum += message.values[0].item<int64_t>();
      if (message.status == Status::kTimedOut) return;
      out.on_ready(Channel::Op::kRecv, {});
      closed.set_value();
    });
    const std::string by_select =
        block("selects", param("c", kInts) + create("never") +
                             repeat("1000", op("select", R"(cases { recv { channel: "never" } }
                                                            cases { send { channel: "c" values: "i" } })")));
    executor_.run(program(param("c", kInts) +
                              scope(go("count", {"c", "1000"}) + go("selects", {"c"})) + close("c"),
                          kCount + by_select),
                  {{"c", out}});
    closed.get_future().wait();
    EXPECT_EQ(sum, 999'000);
  }
}

TEST(HostCallbackTest, ComesAtOnceIfReadyAndNotAfterItsRemoval) {
  const Channel channel({}, 1);
  int calls = 0;
  channel.on_ready(Channel::Op::kSend, [&] { ++calls; });
  EXPECT_EQ(calls, 1);
  channel.send({});
  channel.recv();
  EXPECT_EQ(calls, 2);
  channel.on_ready(Channel::Op::kSend, {});
  channel.send({});
  channel.recv();
  EXPECT_EQ(calls, 2);
}

TEST_P(HostSideTest, TheEndCallbackComesOnceWhetherItIsSetBeforeOrAfterTheEnd) {
  const Program quick = program(result("n") + set("n", "4"));
  for (int i = 0; i < 300; ++i) {
    std::atomic<int64_t> sum = 0;
    {
      sluice::Run run = executor_.start(quick);
      if (i % 3 == 0) run.wait();
      run.on_end([&] { sum += run.wait()["n"].item<int64_t>(); });
      run.wait();
    }
    ASSERT_EQ(sum, 4);
  }
}

TEST(HostCallbackTest, TheEndCallbackMayDestroyTheRunAndItsExecutor) {
  const Channel start({DType::kInt64});
  std::optional<Executor> executor(std::in_place);
  std::optional<sluice::Run> run =
      executor->start(program(param("c", kInts) + recv("c", {})), {{"c", start}});
  std::promise<bool> done;
  std::future<bool> destroyed = done.get_future();
  run->on_end([&, done = std::make_shared<std::promise<bool>>(std::move(done))] {
    run.reset();
    executor.reset();
    done->set_value(true);
  });
  start.send({1});
  EXPECT_TRUE(destroyed.get());
}

TEST_P(HostSideTest, AHostSelectSendsAndReceivesEachMessageOnce) {
  const Channel in({DType::kInt64}), out({DType::kInt64}), idle({DType::kString});
  sluice::Run run = executor_.start(program(param("in", kInts) + param("out", kInts) +
                                            drain("in", {"v"}, send("out", {"v"})) + close("out")),
                                    {{"in", in}, {"out", out}});
  int64_t sent = 0, sum = 0;
  for (;;) {
    std::vector cases{Channel::Case::send(idle, {"never"}), Channel::Case::recv(out)};
    if (sent < 2000) cases.push_back(Channel::Case::send(in, {sent}));
    const Channel::Selected taken = Channel::select(cases);
    ASSERT_NE(taken.index, 0);
    if (!taken) break;
    if (taken.index == 1) sum += taken.values.at(0).item<int64_t>();
    if (taken.index == 2 && ++sent == 2000) in.close();
  }
  EXPECT_EQ(sum, 1'999'000);
  for (const Seconds timeout : {kAtOnce, Seconds(0.001)}) {
    EXPECT_EQ(
        Channel::select({Channel::Case::recv(idle), Channel::Case::send(idle, {"x"})}, timeout)
            .status,
        Status::kTimedOut);
  }
  EXPECT_THROW(Channel::select({}), InvalidInput);
}

TEST_P(HostSideTest, StatisticsComeWhileTheRunGoesOnWithTheHostsChannels) {
  const Channel in({DType::kInt64}, 8), out({DType::kInt64});
  in.send({3});
  const std::string work =
      let("x", "fill", {"1.5", "n"}) + let("y", "fill", {"2.5", "n"}) + print({"x", "y"});
  sluice::Run run = executor_.start(program(param("in", kInts) + param("out", kInts) +
                                            drain("in", {"n"}, work + send("out", {"n"}))),
                                    {{"in", in}, {"out", out}},
                                    {.on_print = [](std::string_view) {}, .stats = true});
  in.send({4});
  out.recv();
  ASSERT_TRUE(is_readable(out.descriptor(), -1));
  in.send({5});
  const Stats stats = run.stats_so_far();
  ASSERT_EQ(stats.channels.size(), 2);
  const Stats::Channel& fed = stats.channels[0];
  EXPECT_EQ(std::tuple(fed.name, fed.where, fed.messages, fed.length),
            std::tuple("in", "the host", 3, 1));
  EXPECT_EQ(stats.channels[1].messages, 1);
  EXPECT_EQ(stats.blocks.at(0).live, 1);
  EXPECT_GT(run.stats_so_far().blocks.at(0).sending, stats.blocks.at(0).sending);
  EXPECT_EQ(stats.kernels.size(), 2);
  ASSERT_EQ(stats.kernel_totals.size(), 1);
  EXPECT_EQ(std::pair(stats.kernel_totals[0].name, stats.kernel_totals[0].calls),
            std::pair(std::string("fill"), 4L));
  run.cancel();
  EXPECT_EQ(run.stats().blocks.at(0).live, 0);
}

TEST_P(HostSideTest, AFailedRunClosesTheRepliesThatItHeldOrHadYetToTakeButNotThoseThatItGave) {
  const Channel answered = ask(3), failing = ask(0), queued = ask(1);
  sluice::Run run = serve(answer_);
  EXPECT_EQ(failing.recv().status, Status::kClosed);
  EXPECT_EQ(queued.recv().status, Status::kClosed);
  EXPECT_TRUE(run.has_failed());
  EXPECT_THROW(run.wait(), RunError);
  EXPECT_EQ(answered.recv().values.at(0).item<int64_t>(), 4);
  EXPECT_TRUE(is_open(answered));
}

TEST_P(HostSideTest, AReplyThatWasHalfSentIsClosedWhenAFailOpEndsTheRun) {
  sluice::Run run = serve(send("reply", {"1"}) + let("bad", "equal", {"n", "0"}) +
                          if_else("bad", fail_with("bad")) + send("reply", {"2"}));
  const Channel reply = ask(0);
  EXPECT_EQ(reply.recv().status, Status::kOk);
  EXPECT_EQ(reply.recv().status, Status::kClosed);
}

TEST_P(HostSideTest, ARunThatEndsWellClosesOnlyTheRepliesThatItLeftUnserved) {
  const std::string slow = block(
      "slow", param("reply", kInts) + send("reply", {"1"}) + sleep("1e9") + send("reply", {"2"}));
  sluice::Run run =
      serve(let("first", "equal", {"n", "1"}) + let("second", "equal", {"n", "2"}) +
                if_else("first", send("reply", {"n"}), if_else("second", go("slow", {"reply"}))),
            slow);
  const Channel answered = ask(1), cut_off = ask(2), dropped = ask(3);
  answered.recv();
  cut_off.recv();
  requests_.close();
  run.wait();
  EXPECT_TRUE(is_open(answered));
  EXPECT_FALSE(is_open(cut_off));
  EXPECT_FALSE(is_open(dropped));
}

TEST_P(HostSideTest, AContainedFailureClosesOnlyTheReplyThatNoBlockCanServeAnyMore) {
  const std::string handler =
      block("handler", param("n") + param("reply", kInts) + contain(answer_));
  sluice::Run run = serve(go("handler", {"n", "reply"}), handler);
  const Channel waiting = ask(2, 0);
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(ask(0).recv().status, Status::kClosed);
    EXPECT_EQ(ask(4).recv().values.at(0).item<int64_t>(), 3);
  }
  EXPECT_EQ(waiting.recv().values.at(0).item<int64_t>(), 6);
  EXPECT_FALSE(run.wait_for(kAtOnce));
  EXPECT_FALSE(run.has_failed());
}

TEST_P(HostSideTest, AReplyThatIsStillHeldOutsideTheFailedScopeStaysOpen) {
  sluice::Run run =
      serve(contain(answer_) + sleep("10") + if_else("ok", sleep("0"), send("reply", {"-1"})));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(ask(0).recv().values.at(0).item<int64_t>(), -1);
}

TEST_P(HostSideTest, ACppBlockThatFailsLeavesNobodyWaiting) {
  const auto half = [](const Sender<int64_t>& reply) {
    reply.send(1);
    throw std::runtime_error("lost");
  };
  const std::string type = "channel { elements { dtype: INT64 } elements { " + kInts + " } }";
  const sluice::Run run =
      executor_.start(program(param("requests", type) +
                              drain("requests", {"n", "reply"}, contain(go("half", {"reply"}))))
                          .with_kernels(Kernels().add_block("half", half)),
                      {{"requests", requests_}});
  const Channel reply = ask(0);
  EXPECT_EQ(reply.recv().status, Status::kOk);
  EXPECT_EQ(reply.recv().status, Status::kClosed);
}

TEST_P(HostSideTest, OneFailingRunDoesNotCloseAChannelThatRunsShare) {
  requests_.mark_shared();
  sluice::Run doomed = serve(answer_);
  const Channel failing = ask(0);
  EXPECT_THROW(doomed.wait(), RunError);
  EXPECT_FALSE(is_open(failing));
  const Channel queued = ask(6);
  const sluice::Run next = serve(answer_);
  EXPECT_EQ(queued.recv().values.at(0).item<int64_t>(), 2);
}

TEST_P(HostSideTest, AChannelThatTheRunGaveTheHostIsClosedWhenTheRunIsCancelled) {
  const Channel handles({Type::channel({DType::kInt64})});
  sluice::Run run =
      executor_.start(program(param("handles", "channel { elements { " + kInts + " } }") +
                              create("c") + send("handles", {"c"}) + forever(send("c", {"1"}))),
                      {{"handles", handles}});
  const Channel given = Channel::from(handles.recv().values.at(0));
  EXPECT_TRUE(is_readable(given.descriptor(), -1));
  run.cancel();
  while (given.recv()) continue;
  EXPECT_EQ(given.recv().status, Status::kClosed);
}

}  // namespace
}  // namespace sluice::text
