#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <fstream>
#include <random>

#include "executor/engine.h"
#include "native/engines.h"
#include "support/programs.h"
#include "support/scratch.h"

namespace sluice::native {
namespace {

using namespace text;

// Prints now and then, and takes many slices.
Program long_computation() {
  return program(
      result("v") + result("bins", "dtype: INT64 shape: -1") + result("x", "dtype: FLOAT32") +
          set("v", "1") + set("x", "0.5") + let("bins", "fill", {"0", "16"}) +
          repeat("6", print({"v"}) + call("count", {"v", "bins", "x"}, {"v", "bins", "x"})),
      block("count",
            param("v") + param("bins", "dtype: INT64 shape: -1") + param("x", "dtype: FLOAT32") +
                result("v") + result("bins", "dtype: INT64 shape: -1") +
                result("x", "dtype: FLOAT32") +
                repeat("20000", let("v", "mul", {"v", "48271"}) +
                                    let("v", "mod", {"v", "2147483647"}) +
                                    let("bin", "mod", {"v", "16"}) + let("x", "cos", {"x"}) +
                                    let("bins", "scatter_slices", {"bins", "bin", "i"}))));
}

bool has_code(const Program& given, bool native_code = true, bool simulated = false) {
  return Engine(engine(native_code), simulated).plan_of(given)->native != nullptr;
}

TEST_F(NativeTest, CodeIsMadeUnlessItIsDeclinedOrTheRunIsSimulated) {
  EXPECT_TRUE(has_code(long_computation()));
  EXPECT_FALSE(has_code(long_computation(), false));
  EXPECT_FALSE(has_code(long_computation(), true, true));
  EXPECT_FALSE(has_code(program(create("c", 1) + send("c", {"1"}))));
}

TEST_F(NativeTest, TheCodesMemoryIsNotWritable) {
  // Those that no file backs.
  const auto executable_mappings = [] {
    std::vector<std::string> found;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      const std::string rights = line.substr(line.find(' ') + 1, 3);
      if (rights[2] == 'x' && line.find_first_of("/[") == std::string::npos)
        found.push_back(rights);
    }
    return found;
  };
  const size_t before = executable_mappings().size();
  native_.run(long_computation(), {}, {.on_print = [](std::string_view) {}});
  EXPECT_EQ(executable_mappings(), std::vector<std::string>(before + 1, "r-x"));
}

// For this process from now on, as a hardened system does.
void refuse_protection(uint32_t bits) {
  const std::array<sock_filter, 7> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_mprotect, 0, 4),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[2])),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, bits),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, bits, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EACCES),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog filter{rules.size(), const_cast<sock_filter*>(rules.data())};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) != 0) {
    std::_Exit(2);
  }
}

using NativeDeathTest = NativeTest;

TEST_F(NativeDeathTest, WhereExecutableMemoryIsRefusedTheInterpreterRuns) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::string expected = transcript(native_, long_computation(), {});
  const auto run_refusing = [&](uint32_t bits, bool gets_code) {
    refuse_protection(bits);
    Executor executor(engine(true));
    const bool is_right = transcript(executor, long_computation(), {}) == expected;
    std::_Exit(is_right && has_code(long_computation()) == gets_code ? 0 : 1);
  };
  EXPECT_EXIT(run_refusing(PROT_EXEC, false), testing::ExitedWithCode(0), "");
  EXPECT_EXIT(run_refusing(PROT_EXEC | PROT_WRITE, true), testing::ExitedWithCode(0), "");
}

TEST_F(NativeTest, ASnapshotMovesBetweenMachineCodeAndTheInterpreter) {
  const Program given = long_computation();
  const std::string whole = transcript(interpreter_, given, {});
  const Scratch folder;
  const CheckpointOptions checkpoint{.folder = folder.folder(), .resume = true};
  std::string printed;
  for (Executor* executor : {&native_, &interpreter_, &native_}) {
    // Each run is stopped after its first line, and so within the called loop that follows.
    std::atomic<sluice::Run*> started{nullptr};
    const auto stop = [&](std::string_view line) {
      printed += std::string(line) + "\n";
      started.wait(nullptr);
      started.load()->save_and_stop();
    };
    sluice::Run run = executor->start(given, {}, {.on_print = stop, .checkpoint = checkpoint});
    started = &run;
    started.notify_all();
    EXPECT_TRUE(throws<Cancelled>([&] { run.wait(); }, {"is saved"}));
  }
  EXPECT_EQ(printed + transcript(interpreter_, given, {}, {.checkpoint = checkpoint}), whole);
}

TEST_F(NativeTest, DividingByAConstantIsExactForEveryKindOfDivisor) {
  using Limits = std::numeric_limits<int64_t>;
  std::mt19937_64 random(1);
  std::vector<int64_t> divisors{Limits::max(), Limits::min(), -7, -1, 1};
  for (int64_t divisor = 2; divisor < 40; ++divisor) divisors.push_back(divisor);
  for (int bits = 6; bits < 63; ++bits) {
    const int64_t power = int64_t{1} << bits;
    divisors.insert(divisors.end(),
                    {power - 1, power, power + 1, power + static_cast<int64_t>(random() % power)});
  }
  const std::string numbers = "dtype: INT64 shape: -1";
  for (const int64_t divisor : divisors) {
    // A multiplier that is too coarse shows first beside the greatest multiples.
    const int64_t top = Limits::max() / divisor * divisor;
    const std::vector<int64_t> dividends{0,   1,       -1,   divisor, Limits::max(),
                                         top, top - 1, -top, 1 - top, Limits::min()};
    std::vector<int64_t> quotients, remainders;
    for (const int64_t dividend : dividends) {
      quotients.push_back(arithmetic::div(dividend, divisor));
      remainders.push_back(arithmetic::mod(dividend, divisor));
    }
    const std::string by = std::to_string(divisor);
    const Results results =
        native_.run(program(param("n", numbers) + result("q", numbers) + result("r", numbers) +
                            let("q", "neg", {"n"}) + let("r", "abs", {"n"}) +
                            repeat(std::to_string(dividends.size()),
                                   let("x", "gather", {"n", "i"}) + let("y", "div", {"x", by}) +
                                       let("x", "mod", {"x", by}) +
                                       let("q", "scatter_slices", {"q", "i", "y"}) +
                                       let("r", "scatter_slices", {"r", "i", "x"}))),
                    {{"n", Tensor({std::ssize(dividends)}, dividends)}});
    EXPECT_TRUE(std::ranges::equal(results["q"].tensor().values<int64_t>(), quotients)) << divisor;
    EXPECT_TRUE(std::ranges::equal(results["r"].tensor().values<int64_t>(), remainders)) << divisor;
  }
}

TEST_F(NativeTest, OfTwoScalarNansTheFirstIsPassedOn) {
  for (const std::string dtype : {"dtype: FLOAT32", "dtype: FLOAT64"}) {
    for (const char* kernel : {"add", "sub", "mul", "div", "min", "max"}) {
      const Program given =
          program(param("a", dtype) + result("x", dtype) + result("y", dtype) +
                  let("b", "neg", {"a"}) + set("x", "a") + set("y", "b") +
                  repeat("2", let("x", kernel, {"x", "b"}) + let("y", kernel, {"y", "a"})));
      for (Executor* executor : {&native_, &interpreter_}) {
        const Results results = executor->run(given, {{"a", std::nan("")}});
        EXPECT_EQ(to_string(results["x"]) + " " + to_string(results["y"]), "nan -nan") << kernel;
      }
    }
  }
}

TEST_F(NativeTest, AShortcutOfVaryingTimeEndsASliceThatIsOverdue) {
  const std::shared_ptr<Plan> plan =
      compile(program(param("x", kFloats) + let("y", "mod", {"x", "3.0"})), false).plan;
  const auto work_until = [&](runtime::Time deadline) {
    std::vector<Word> frame = plan->blocks[0].frame;
    frame[plan->blocks[0].params[0].slot].object =
        Access::leak(Tensor::zeros(DType::kFloat32, {8}));
    SpareTensors spares;
    const ShortcutCaller caller{plan->fields.data(), &spares, nullptr, 0, deadline, false};
    const int64_t work = caller.run(plan->kernel_calls[0], frame.data());
    for (const Slot slot : plan->blocks[0].object_slots) spares.drop(frame[slot]);
    return work;
  };
  EXPECT_LT(work_until(runtime::kNever), 100);
  EXPECT_GE(work_until(0), runtime::Worker::kSlice);
}

TEST_F(NativeTest, AWriteIsNotSeenThroughACopyAViewOrTheCallersFeed) {
  const std::string floats = "dtype: FLOAT32 shape: -1";
  const Tensor feed({4}, std::vector<float>{1, 2, 3, 4});
  const Results results = native_.run(
      program(param("x", floats) + result("copy", floats) + result("part", floats) +
              result("x", floats) + set("copy", "x") + set("part", "x") +
              repeat("3", set("copy", "x") + let("x", "scatter_slices", {"x", "i", "0.0"}) +
                              let("part", "slice", {"x", "1", "4"}) + sleep("0") +
                              let("x", "add", {"x", "10.0"}))),
      {{"x", feed}});
  EXPECT_EQ(to_string(results["copy"]), "[20, 10, 23, 24]");
  EXPECT_EQ(to_string(results["part"]), "[10, 0, 24]");
  EXPECT_EQ(to_string(results["x"]), "[30, 20, 10, 34]");
  EXPECT_EQ(to_string(feed), "[1, 2, 3, 4]");
}

}  // namespace
}  // namespace sluice::native
