// An executable of its own, since it replaces operator new.
#include <atomic>
#include <cstdlib>
#include <new>

#include "executor/fixture.h"

namespace {
std::atomic<int64_t> allocations{0};
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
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

}  // namespace
}  // namespace sluice::text
