#include <functional>

#include "executor/fixture.h"
#include "runtime/event.h"
#include "sluice/channel.h"
#include "support/scratch.h"
#include "support/usage.h"

namespace sluice::text {
namespace {

// Each program has tensors in a channel, blocks in a scope and an open file when it ends.
class EnduranceSlow : public testing::Test {
 protected:
  Program ending_in(const std::string& ending, const std::string& params = "") const {
    const std::string path =
        op("constant", R"(out: "path" value { dtype: STRING strings: ")" + table_ + "\" }");
    return program(params + result("x", kFloats) + path + let("reader", "csv_open", {"path"}) +
                       let("x", "fill", {"1.0", "500"}) + create("held", 2, kFloats) + create("c") +
                       send("held", {"x"}, "is_copy: true") +
                       scope(go("count", {"c", "9"}) + recv("c", {}) + print({}) + ending, true) +
                       let("rows", "csv_read", {"reader", "1"},
                           R"( attrs { key: "dtypes" value { strings: "INT64" } })") +
                       recv("held", {"x"}) + close("c"),
                   kCount + kWait);
  }

  void run(const Program& given, RunOptions options = {}, Feeds feeds = {}) {
    options.on_print = [](std::string_view) {};
    executor_.run(given, std::move(feeds), std::move(options));
  }

  // Calls `then` once the run has printed.
  void interrupt(RunOptions options, const std::function<void(sluice::Run&)>& then) {
    runtime::Event printed;
    options.on_print = [&](std::string_view) { printed.set(); };
    sluice::Run running = executor_.start(sleeping_, {}, std::move(options));
    printed.wait_until(runtime::kNever);
    then(running);
  }

  void common_run(int turn) {
    const auto cancel = [](sluice::Run& running) {
      running.cancel();
      running.wait();
    };
    switch (turn % 10) {
      case 0:
        ASSERT_THROW(run(failing_), RunError);
        return;
      case 1:
        ASSERT_THROW(run(stuck_), Deadlock);
        return;
      case 2:
        ASSERT_THROW(run(sleeping_, {.timeout = Seconds(1e-4)}), TimedOut);
        return;
      case 3:
        ASSERT_THROW(interrupt({}, cancel), Cancelled);
        return;
      case 4:
        return interrupt({}, [](sluice::Run&) {});
      case 5:
        return run(hosted_, {}, {{"out", Channel({DType::kInt64}, 1)}});
      case 6:
        return rare_run(turn);
      default:
        return run(good_, {.stats = turn % 10 == 7});
    }
  }

  void rare_run(int turn) {
    const Scratch folder;
    const auto save = [](sluice::Run& running) {
      running.save_and_stop();
      running.wait();
    };
    switch (turn / 10 % 10) {
      case 0:
        ASSERT_THROW(interrupt({.checkpoint = {folder.folder()}}, save), Cancelled);
        return;
      case 1:
        ASSERT_THROW(run(failing_, {.trace = folder / "trace.json"}), RunError);
        return;
      case 2:
        ASSERT_THROW(run(stuck_, {.replay = "s1"}), Deadlock);
        return;
      case 3:
        ASSERT_THROW(run(ending_in(print({"unknown"}))), InvalidProgram);
        return;
      case 4:
        ASSERT_THROW(run(ending_in(let("x", "fill", {"1.0", "9000000"}))), RunError);
        return;
      case 5:
        Executor({.workers = 2}).run(good_, {}, {.on_print = [](std::string_view) {}});
        return;
      default:  // A new program, which pushes another out of the cache.
        return run(ending_in(set("turn", std::to_string(turn))));
    }
  }

  const Scratch folder_;
  const std::string table_ = folder_.write("table.csv", "1,2\n3,4\n");
  const Program good_ = ending_in("");
  const Program failing_ = ending_in(op("fail", ""));
  const Program stuck_ = ending_in(create("never") + recv("never", {}));
  const Program sleeping_ = ending_in(sleep("1e9"));
  const Program hosted_ = ending_in(send("out", {"1"}), param("out", kInts));
  // Anything that a run failed to give back would soon add up to this limit.
  Executor executor_{
      {.workers = 2, .cached_plans = 16, .memory_limit = 64 << 10, .log_level = LogLevel::kOff}};
};

TEST_F(EnduranceSlow, TenThousandRunsOfEveryEndingLeaveMemoryThreadsAndDescriptorsFlat) {
  constexpr int kWarmUp = 1000;
  constexpr int kRuns = 10'000;
  ProcessUsage warm;
  for (int turn = 0; turn < kWarmUp + kRuns; ++turn) {
    if (turn == kWarmUp) warm = ProcessUsage::now();
    ASSERT_NO_FATAL_FAILURE(common_run(turn)) << "run " << turn;
  }
  const ProcessUsage end = ProcessUsage::now();
  RecordProperty("heap_growth", std::to_string(end.heap_bytes - warm.heap_bytes));
  EXPECT_EQ(end.descriptors, warm.descriptors);
  // A thread that was joined may still be listed, and a busy moment may call for one more fiber.
  EXPECT_LE(end.threads, warm.threads + 3);
  EXPECT_LE(end.mappings, warm.mappings + 20);
  // The allocator's own caches vary by less. The smallest leak in every run would be 320,000.
  EXPECT_LT(end.heap_bytes - warm.heap_bytes, 100'000);
}

}  // namespace
}  // namespace sluice::text
