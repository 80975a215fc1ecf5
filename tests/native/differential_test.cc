#include <gtest/gtest.h>

#include <set>

#include "native/engines.h"
#include "native/outline.h"
#include "native/random_computation.h"
#include "passes/random_tensors.h"

namespace sluice::native {
namespace {

// The first seed, and how many.
class RandomComputations : public NativeTest,
                           public testing::WithParamInterface<std::pair<uint64_t, uint64_t>> {
 protected:
  void for_each_seed(FunctionRef<void(uint64_t)> check) {
    const auto [first, count] = GetParam();
    for (uint64_t seed = first; seed < first + count && !HasFailure(); ++seed) {
      SCOPED_TRACE("seed " + std::to_string(seed));
      EXPECT_NO_THROW(check(seed));
    }
  }
};

INSTANTIATE_TEST_SUITE_P(Quick, RandomComputations, testing::Values(std::pair(0, 24)));
INSTANTIATE_TEST_SUITE_P(Slow, RandomComputations, testing::Values(std::pair(24, 600)));

TEST_P(RandomComputations, GiveTheSameBitsAndFailuresAsTheInterpreter) {
  Executor plain_native(engine(true, false)), plain_interpreter(engine(false, false));
  uint64_t failed = 0;
  std::set<Treatment> treatments;
  for_each_seed([&](uint64_t seed) {
    const auto [text, feeds] = random_computation(seed);
    const Program program = Program::parse(text);
    const std::string expected = transcript(interpreter_, program, feeds);
    EXPECT_EQ(transcript(native_, program, feeds), expected);
    // With statistics, tensors go through the kernels and not through their shortcuts.
    EXPECT_EQ(transcript(native_, program, feeds, {.stats = true}), expected);
    EXPECT_EQ(transcript(plain_native, program, feeds), expected);
    EXPECT_EQ(transcript(plain_interpreter, program, feeds), expected);
    failed += expected.find("failed: ") == std::string::npos ? 0 : 1;
    if (seed >= GetParam().first + 24) return;
    const std::shared_ptr<Plan> plan = compile(program, true).plan;
    const Outline outline(*plan);
    for (uint32_t i = 0; i < plan->code.size(); ++i) treatments.insert(outline[i].treatment);
  });
  EXPECT_GT(failed, 0);
  EXPECT_LT(failed, GetParam().second / 3);
  EXPECT_EQ(treatments.size(), 7);
}

TEST_P(RandomComputations, OfThePassesTestsDoToo) {
  for_each_seed([&](uint64_t seed) {
    const Program program = passes::random_tensor_program(seed);
    EXPECT_EQ(transcript(native_, program, {}), transcript(interpreter_, program, {}));
  });
}

}  // namespace
}  // namespace sluice::native
