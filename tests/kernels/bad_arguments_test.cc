// Calls every kernel with arguments that fit its signature but are otherwise random.
#include <gtest/gtest.h>

#include <algorithm>

#include "support/random_call.h"

namespace sluice {
namespace {

void call_every_kernel(unsigned first_seed, unsigned last_seed) {
  int tried = 0;
  int exercised = 0;
  for (const auto& [name, kernel] : Registry::builtin()->kernels()) {
    if (has_tests_of_its_own(*kernel)) continue;
    int accepted = 0;
    for (unsigned seed = first_seed; seed < last_seed && !testing::Test::HasFailure(); ++seed) {
      SCOPED_TRACE(name + " with the seed " + std::to_string(seed));
      accepted += RandomCall(*kernel, seed).run() ? 1 : 0;
    }
    ++tried;
    exercised += accepted > 0 ? 1 : 0;
  }
  EXPECT_GT(exercised, tried * 3 / 4) << "too few calls got past the kernels' checks";
}

// Returns whether the call was valid.
bool expect_same_as_when_wide(const Kernel& kernel, unsigned seed, DType dtype) {
  RandomCall narrow(kernel, seed, dtype);
  // The greatest of nothing is each dtype's own least value.
  if (narrow.has_empty_tensor()) return false;
  const auto expected = narrow.with_wide_arguments().run();
  const auto results = narrow.run();
  EXPECT_EQ(results.has_value(), expected.has_value());
  if (!results || !expected) return false;
  for (size_t i = 0; i < results->size(); ++i) {
    if ((*results)[i].kind() != Type::Kind::kTensor) continue;
    const Tensor& result = (*results)[i].tensor();
    const Tensor& wide = (*expected)[i].tensor();
    // A narrow float is written with the fewest digits for its own dtype.
    if (result.dtype() == DType::kString) continue;
    if (result.count() == 0 || result.count() > 100) continue;
    EXPECT_EQ(to_string(result), to_string(call("cast", {wide}, {{"to", result.dtype()}})));
  }
  return true;
}

TEST(SlowBadArgumentsTest, EveryKernelGivesForANarrowDTypeWhatItGivesThroughCasts) {
  int compared = 0;
  for (const auto& [name, kernel] : Registry::builtin()->kernels()) {
    const bool takes_list = std::ranges::count(kernel->args, Role::kList, &Arg::role) > 0;
    if (has_tests_of_its_own(*kernel) || takes_list) continue;
    for (const DType dtype : {DType::kInt8, DType::kFloat16, DType::kBFloat16}) {
      if (name == "adam_step" && dtype == DType::kFloat16) continue;  // Refused on purpose.
      for (unsigned seed = 0; seed < 60 && !HasFailure(); ++seed) {
        SCOPED_TRACE(fmt::format("{} of {} with the seed {}", name, to_string(dtype), seed));
        compared += expect_same_as_when_wide(*kernel, seed, dtype) ? 1 : 0;
      }
    }
  }
  EXPECT_GT(compared, 5000);
}

TEST(BadArgumentsTest, EveryKernelGivesItsInferredTypesOrAnError) { call_every_kernel(0, 80); }

TEST(SlowBadArgumentsTest, EveryKernelGivesItsInferredTypesOrAnError) {
  call_every_kernel(80, 400);
}

}  // namespace
}  // namespace sluice
