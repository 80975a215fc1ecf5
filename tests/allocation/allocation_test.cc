// An executable of its own, since it replaces operator new.
#include <atomic>
#include <cstdlib>
#include <map>
#include <new>

#include "executor/fixture.h"

namespace {
std::atomic<int64_t> allocations{0};
std::atomic<size_t> allocated_bytes{0};
}  // namespace

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  allocated_bytes += bytes;
  return std::malloc(bytes);
}
void* operator new(size_t bytes) {
  if (void* memory = operator new(bytes, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace sluice::text {
namespace {

TEST(AllocationTest, ScalarOpsChannelOpsAndCallsAllocateNothing) {
  constexpr int64_t kTurns = 100'000;
  const std::string tensors = "channel { elements { " + kFloats + " } }";
  const std::string others =
      block("echo", param("in", tensors) + param("out", kInts) +
                        drain("in", {"x"}, call("half", {"3"}, {"v"}) + send("out", {"v"}))) +
      block("half", param("n") + result("half") + let("real", "mul", {"0.5", "2"}) +
                        let("half", "div", {"n", "2"}));
  const Program chatter =
      program(param("n") + create("there", 0, kFloats) + create("back", 1) +
                  go("echo", {"there", "back"}) + let("x", "fill", {"1.0", "9"}) +
                  repeat("n", send("there", {"x"}, "is_copy: true") +
                                  op("select", R"(cases { recv { channel: "back" out: "v" } }
                                          cases { timeout { ms: "1e6" } })")),
              others);
  Executor executor({.workers = 2});
  const int64_t at_first = allocations;
  executor.run(chatter, {{"n", 1}});
  const int64_t before = allocations;
  executor.run(chatter, {{"n", kTurns}});
  EXPECT_GT(before, at_first);
  // Starting the run and looking for a deadlock now and then take some.
  EXPECT_LT(allocations - before, kTurns / 50);
}

TEST(AllocationTest, NorDoKernelsOnScalarsAndSmallTensorsInASteadyLoop) {
  constexpr int64_t kTurns = 20'000;
  const Program steps = program(
      param("n") + result("x", kFloats) + let("x", "fill", {"1.0", "9"}) +
      let("grid", "fill", {"0.0", "9", "500"}) + create("line", 1, kFloats) +
      repeat("n", let("at", "mod", {"i", "9"}) + let("old", "gather", {"x", "at"}) +
                      let("new", "sin", {"old"}) + let("y", "fill", {"new", "9"}) +
                      let("z", "mul", {"x", "y"}) + let("z", "tanh", {"z"}) +
                      let("sum", "reduce_sum", {"z"}) + let("z", "softmax", {"z"}) +
                      let("row", "gather", {"grid", "at"}) +
                      let("row", "scatter_slices", {"row", "at", "sum"}) +
                      let("grid", "scatter_slices", {"grid", "at", "row"}) + send("line", {"z"}) +
                      recv("line", {"y"}) + let("x", "add", {"x", "y"})));
  for (const bool native_code : {true, false}) {
    Executor executor({.workers = 1, .native_code = native_code});
    executor.run(steps, {{"n", 1}});
    const int64_t before = allocations;
    executor.run(steps, {{"n", kTurns}});
    EXPECT_LT(allocations - before, kTurns / 50) << native_code;
  }
}

// `pattern` once for each number below `count`, with the number for each #.
std::string numbered(int count, const std::string& pattern) {
  std::string text;
  for (int i = 0; i < count; ++i) {
    for (const char c : pattern) text += c == '#' ? std::to_string(i) : std::string(1, c);
  }
  return text;
}

// Blocks in which many objects are live across many edges, or die on each of them.
std::map<std::string, std::string> wide_blocks(int n) {
  const std::string tensors = numbered(n, let("t#", "fill", {"1.0", "2"}));
  const std::string both = tensors + numbered(n, create("c#", 1, kFloats));
  const std::string use = print({"t#"});
  const auto select = [n](const std::string& each_case) {
    return op("select", numbered(n, "cases { " + each_case + " }"));
  };
  const std::string receive = R"(recv { channel: "c#" out: "v" ok: "ok" })";
  const auto branches = [&](const std::string& then_op) {
    return numbered(n, if_else("b", then_op) + use);
  };
  return {
      {"receives", both + select(receive + use + close("c#"))},
      {"sends", both + select(R"(send { channel: "c#" values: "t#" ok: "ok" })")},
      {"a select in a loop", both + forever(select(receive + use + if_else("b", jump("BREAK"))))},
      {"branches", tensors + branches(use)},
      {"returns", tensors + branches(jump("RETURN"))},
      {"failures", tensors + branches(op("fail", ""))},
      {"breaks", tensors + forever(branches(jump("BREAK")))},
  };
}

TEST(SlowAllocationTest, CompilingGrowsLinearlyWithBranchesAndLiveObjects) {
  const auto cost = [](const std::string& main) {
    const Program wide = program(param("b", "dtype: BOOL") + main);
    const int64_t count = allocations;
    const size_t bytes = allocated_bytes;
    wide.check();
    return std::pair(allocations - count, allocated_bytes - bytes);
  };
  const std::map<std::string, std::string> large = wide_blocks(16'000);
  for (const auto& [name, small] : wide_blocks(2'000)) {
    const auto [count, bytes] = cost(small);
    const auto [large_count, large_bytes] = cost(large.at(name));
    EXPECT_LT(large_count, 10 * count) << name;
    EXPECT_LT(large_bytes, 10 * bytes) << name;
  }
}

}  // namespace
}  // namespace sluice::text
