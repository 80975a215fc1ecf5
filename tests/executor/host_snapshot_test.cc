// Snapshots of runs that have channels of the host's.
#include <gmock/gmock.h>

#include <filesystem>
#include <future>
#include <numeric>
#include <random>

#include "executor/fixture.h"
#include "sluice/channel.h"
#include "support/scratch.h"

namespace sluice::text {
namespace {

class HostSnapshotTest : public OnWorkers {
 protected:
  sluice::Run start(const Program& given, Feeds feeds, Feeds replies = {}) {
    return executor_.start(
        given, std::move(feeds),
        {.checkpoint = {
             .folder = folder_.folder(), .resume = true, .reply_channels = std::move(replies)}});
  }
  SavedChannel saved(const std::string& name) const {
    for (const SavedChannel& channel : saved_channels(folder_.folder())) {
      if (channel.name == name) return channel;
    }
    return {"", DType::kBool};
  }
  static void save(sluice::Run& run) {
    run.save_and_stop();
    EXPECT_TRUE(run.was_saved());
  }

  const Scratch folder_;
};
INSTANTIATE_TEST_SUITE_P(Workers, HostSnapshotTest, testing::Values(1, 2, 4));

// Sends the sum so far for each number, through a buffer of its own.
Program running_sums() {
  return program(
      param("in", kInts) + param("out", kInts) + create("sums", 3) + go("add_up", {"in", "sums"}) +
          drain("sums", {"v"}, send("out", {"v"})) + close("out"),
      block("add_up",
            param("in", kInts) + param("sums", kInts) + set("sum", "0") +
                drain("in", {"v"},
                      let("sum", "add", {"sum", "v"}) + send("sums", {"sum"}, "is_copy: true")) +
                close("sums")));
}

// Passes messages until the output closes. Calls `now_and_then` after each.
void exchange(const Channel& in, const Channel& out, int64_t next, int64_t count,
              std::vector<int64_t>& received, const std::function<void()>& now_and_then) {
  for (bool sends = true;; now_and_then()) {
    if (next == count) in.close();
    std::vector cases{Channel::Case::recv(out)};
    if (sends && next < count) cases.push_back(Channel::Case::send(in, {next}));
    const Channel::Selected taken = Channel::select(cases);
    if (taken.index == 0 && !taken) return;
    if (taken.index == 0) received.push_back(taken.values[0].item<int64_t>());
    if (taken.index == 1) taken ? static_cast<void>(++next) : static_cast<void>(sends = false);
  }
}

std::vector<int64_t> sums_up_to(int64_t count) {
  std::vector<int64_t> sums(count);
  for (int64_t i = 0; i < count; ++i) sums[i] = i * (i + 1) / 2;
  return sums;
}

TEST_P(HostSnapshotTest, StoppingAtRandomUnderLoadLosesAndRepeatsNothing) {
  constexpr int64_t kCount = 3000;
  std::mt19937_64 random(GetParam());
  std::vector<int64_t> received;
  int stops = 0;
  for (bool stopped = true; stopped; ++stops) {
    ASSERT_EQ(saved("out").from_run, std::ssize(received));
    const int64_t next = saved("in").to_run;
    const Channel in({DType::kInt64}, static_cast<int64_t>(random() % 5));
    const Channel out({DType::kInt64}, GetParam() == 2 ? 0 : 4);
    sluice::Run run = start(running_sums(), {{"in", in}, {"out", out}});
    exchange(in, out, next, kCount, received, [&, left = 1 + random() % 500]() mutable {
      if (--left == 0) run.save_and_stop();
    });
    stopped = run.was_saved();
  }
  EXPECT_EQ(received, sums_up_to(kCount));
  EXPECT_GT(stops, 3);
}

// As after a kill: the run went on past its last snapshot, and the host goes back to the counts.
TEST_P(HostSnapshotTest, APeriodicSnapshotHasWhatTheHostHadYetToReceive) {
  const Channel in({DType::kInt64}), out({DType::kInt64}, 4);
  std::promise<void> has_settled;
  const auto on_saved = [&, told = false](const std::vector<SavedChannel>& channels) mutable {
    const bool settled =
        channels.at(0).to_run == 6 && channels.at(1).from_run == 2 && out.length() == 4;
    if (settled && !std::exchange(told, true)) has_settled.set_value();
  };
  {
    const sluice::Run run = executor_.start(
        running_sums(), {{"in", in}, {"out", out}},
        {.checkpoint = {
             .folder = folder_.folder(), .every = Seconds(0.002), .on_saved = on_saved}});
    for (int64_t i = 0; i < 6; ++i) in.send({i});
    out.recv();
    out.recv();
    has_settled.get_future().wait();
  }
  const Channel new_in({DType::kInt64}), new_out({DType::kInt64}, 4);
  const int64_t next = saved("in").to_run;
  std::vector<int64_t> received{0, 1};
  const sluice::Run run = start(running_sums(), {{"in", new_in}, {"out", new_out}});
  exchange(new_in, new_out, next, 10, received, [] {});
  EXPECT_EQ(received, sums_up_to(10));
}

TEST_P(HostSnapshotTest, StoppingTakesBackTheRunsMessagesFromBehindThoseOfOthers) {
  const Channel out({DType::kInt64}, 8);
  const Channel step({DType::kInt64});
  sluice::Run run = start(program(param("out", kInts) + param("step", kInts) +
                                  drain("step", {"v"}, send("out", {"v"}) + send("step", {"0"}))),
                          {{"out", out}, {"step", step}});
  for (const int64_t number : {1, 2}) {
    out.send({-number});
    step.send({number});
    step.recv();
  }
  out.send({-3});
  save(run);
  std::vector<int64_t> left;
  while (const auto message = out.recv(Seconds(0)))
    left.push_back(message.values[0].item<int64_t>());
  EXPECT_THAT(left, testing::ElementsAre(-1, -2, -3));
  EXPECT_EQ(saved("out").from_run, 0);
}

TEST_P(HostSnapshotTest, ANewChannelNeedsRoomForWhatIsSentAgain) {
  const Program two =
      program(param("out", kInts) + param("gate", kInts) + send("out", {"1"}) + send("out", {"2"}) +
              close("out") + recv("gate", {}) + recv("gate", {}));
  const Channel gate({DType::kInt64});
  {
    sluice::Run run = start(two, {{"out", Channel({DType::kInt64}, 2)}, {"gate", gate}});
    gate.send({0});
    save(run);
  }
  const Channel new_gate({DType::kInt64}), small({DType::kInt64}, 1), out({DType::kInt64}, 2);
  EXPECT_TRUE(throws<InvalidInput>([&] { start(two, {{"out", small}, {"gate", new_gate}}); },
                                   {"\"out\" needs room for the 2 messages"}));
  EXPECT_EQ(small.length(), 0);
  const sluice::Run run = start(two, {{"out", out}, {"gate", new_gate}});
  EXPECT_EQ(out.recv().values.at(0).item<int64_t>(), 1);
  EXPECT_EQ(out.recv().values.at(0).item<int64_t>(), 2);
  EXPECT_EQ(out.recv().status, Channel::Status::kClosed);
}

TEST_P(HostSnapshotTest, RepliesInFlightAreNamedByTheirRequestsAndGoToNewChannels) {
  const std::vector<Type> elements{DType::kInt64, Type::channel({DType::kInt64})};
  const std::string type = "channel { elements { dtype: INT64 } elements { " + kInts + " } }";
  const Program gated = program(
      param("requests", type) + param("gate", kInts) +
          scope(
              drain("requests", {"n", "reply"},
                    let("now", "less", {"n", "12"}) +
                        if_else("now", send("reply", {"n"}), go("later", {"n", "reply", "gate"})))),
      block("later", param("n") + param("reply", kInts) + param("gate", kInts) + recv("gate", {}) +
                         send("reply", {"n"})));
  const auto new_reply = [] { return Channel({DType::kInt64}, 1); };
  {
    const Channel requests(elements);
    sluice::Run run = start(gated, {{"requests", requests}, {"gate", Channel({DType::kInt64})}});
    const std::vector replies{new_reply(), new_reply(), new_reply(), new_reply()};
    for (int64_t i = 0; i < 4; ++i) requests.send({10 + i, replies[i]});
    replies[0].recv();
    save(run);
    for (int i = 1; i < 4; ++i) EXPECT_EQ(replies[i].recv().status, Channel::Status::kClosed);
  }
  std::vector<std::string> names;
  for (const SavedChannel& channel : saved_channels(folder_.folder()))
    names.push_back(channel.name);
  EXPECT_THAT(
      names, testing::ElementsAre("gate", "requests", "requests[1]", "requests[2]", "requests[3]"));

  const Channel requests(elements), gate({DType::kInt64}), unread = new_reply(),
                                                           awaited = new_reply();
  const Feeds feeds{{"requests", requests}, {"gate", gate}};
  EXPECT_TRUE(throws<InvalidInput>([&] { start(gated, feeds, {{"requests[0]", unread}}); },
                                   {"no reply channel \"requests[0]\""}));
  EXPECT_TRUE(throws<InvalidInput>([&] { start(gated, feeds, {{"requests[1]", Channel({}, 0)}}); },
                                   {"\"requests[1]\" must be channel<INT64>"}));
  sluice::Run run = start(gated, feeds, {{"requests[1]", unread}, {"requests[2]", awaited}});
  gate.close();
  requests.close();
  EXPECT_EQ(unread.recv().values.at(0).item<int64_t>(), 11);
  EXPECT_EQ(awaited.recv().values.at(0).item<int64_t>(), 12);
  EXPECT_NO_THROW(run.wait());
}

TEST_P(HostSnapshotTest, AChannelThatTheRunGaveTheHostIsRefusedByName) {
  const Channel handles({Type::channel({DType::kInt64})});
  sluice::Run run = start(program(param("handles", "channel { elements { " + kInts + " } }") +
                                  create("mine") + send("handles", {"mine"}) + recv("mine", {})),
                          {{"handles", handles}});
  const Channel::Received given = handles.recv();
  run.save_and_stop();
  EXPECT_FALSE(run.was_saved());
  EXPECT_TRUE(
      throws<Cancelled>([&] { run.wait(); }, {"channel \"mine\"", "has been sent to the host"}));
}

}  // namespace
}  // namespace sluice::text
