// Tests the argument at the top of src/executor/stuck.cc: searches follow each other without a
// pause, while the only way to wake the entry block moves between lists, messages and the host.
#include <random>
#include <thread>

#include "executor/fixture.h"
#include "executor/run_state.h"
#include "runtime/tasks.h"
#include "sluice/channel.h"

namespace sluice::text {
namespace {

// Each turn, "main" sends out a list that holds "reply", keeps that list in a buffer, and waits for
// the reply. It also holds many other channels, which draw out the search's reading of counts.
// "relay" replies from a list that it has copied and dropped in long work.
Program requests_in_lists(int list_length) {
  const std::string list = "list { " + kInts + " }";
  const std::string lists = "channel { elements { " + list + " } }";
  const auto list_of = [](const std::string& out, const std::string& item, int length,
                          const std::string& before_each) {
    return before_each + let(out, "sequence_construct", {item}) +
           repeat(std::to_string(length - 1),
                  before_each + let(out, "sequence_insert", {out, item}));
  };
  return program(
      param("requests", lists) + param("relayed", lists) + go("relay", {"relayed"}) +
          create("reply") + list_of("others", "other", 1000, create("other")) +
          create("store", 1, list) + list_of("first", "reply", list_length, "") +
          send("store", {"first"}) +
          forever(recv("store", {"request"}) + send("store", {"request"}, "is_copy: true") +
                  send("requests", {"request"}) + recv("reply", {}) +
                  let("kept", "sequence_length", {"others"})),
      block("relay",
            param("relayed", lists) +
                drain("relayed", {"request"},
                      let("copy", "sequence_erase", {"request"}) +
                          let("reply", "sequence_at", {"copy", "0"}) + send("reply", {"1"}))));
}

class StuckSearchTest : public testing::TestWithParam<int> {
 protected:
  // Takes `request` by a random route to a reply, and never holds more than one way to it.
  void answer(Value request) {
    const auto take_item = [&] {
      dawdle();
      request = Value(request.items()[0]);
    };
    const auto wrap = [&] { request = Value::list({request}); };
    const auto pass_through = [&](const Type& element) {
      const Channel own({element}, 1);
      own.send({std::exchange(request, {})});
      dawdle();
      request = own.recv().values.at(0);
    };
    if (chance()) pass_through(kList);
    if (chance()) {
      wrap();
      take_item();
    }
    if (chance() && chance()) {
      dawdle();
      std::vector<Value> message;
      message.push_back(std::exchange(request, {}));
      relayed_.send(std::move(message), kPatience);
      return;
    }
    take_item();
    if (chance()) pass_through(kReply);
    if (chance()) {
      wrap();
      take_item();
    }
    dawdle();
    Channel::from(request).send({1}, kPatience);
  }

  bool chance() { return random_() % 2 == 0; }
  // Spins, so that what follows falls anywhere in a search.
  void dawdle() {
    const auto nanoseconds = static_cast<runtime::Time>(random_() % 300'000);
    for (const runtime::Time end = runtime::steady_time() + nanoseconds;
         runtime::steady_time() < end;) {
      relax_cpu();
    }
  }

  // Only a false alarm, which ends the run, makes a send wait this long.
  static constexpr std::chrono::seconds kPatience{60};
  inline static const Type kReply = Type::channel({DType::kInt64});
  inline static const Type kList = Type::list(kReply);
  const Channel requests_{{kList}};
  const Channel relayed_{{kList}};
  std::mt19937 random_{static_cast<unsigned>(GetParam())};
};
// The length of the list, which is the seed too. Copying the longer one is long work.
INSTANTIATE_TEST_SUITE_P(Lengths, StuckSearchTest, testing::Values(2, 2100));

TEST_P(StuckSearchTest, AReferenceInMotionRaisesNoAlarmAndADroppedOneDoes) {
  constexpr int kTurns = 500;
  Engine engine({.workers = 2, .log_level = LogLevel::kError});
  RunState run(engine, engine.plans.get(requests_in_lists(GetParam())),
               {{"requests", requests_}, {"relayed", relayed_}}, {});
  std::atomic<int> searches{0};
  std::atomic<int> alarms{0};
  std::atomic<bool> done{false};
  runtime::StepTask searcher(engine.scheduler, [&](runtime::Worker& worker, runtime::Task& self) {
    engine.scheduler.stop_world(worker, [&] {
      const std::optional<std::vector<FoundBlock>> stuck =
          run.deadlock_watch().stuck_among(run.blocks());
      alarms += stuck && !stuck->empty();
      searches += stuck.has_value();
    });
    if (done) return true;
    worker.spend_slice();
    worker.yield(self);
    return false;
  });
  run.launch();
  engine.scheduler.inject(searcher);

  for (int turn = 0; (turn < kTurns || searches < kTurns) && alarms == 0; ++turn) {
    Channel::Received request = requests_.recv();
    if (!request) break;
    answer(std::move(request.values[0]));
  }
  EXPECT_EQ(alarms, 0) << "in " << searches << " searches";

  relayed_.close();
  EXPECT_TRUE(requests_.recv());
  run.ending().wait_until(runtime::kNever);
  done = true;
  searcher.join();
  EXPECT_TRUE(throws<Deadlock>([&] { run.ending().results(); }, {"receive from \"reply\""}));
}

}  // namespace
}  // namespace sluice::text
