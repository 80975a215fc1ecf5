// The passes drop, share and move calls on the word of each kernel's traits.
#include <gtest/gtest.h>

#include <algorithm>

#include "support/random_call.h"

namespace sluice {
namespace {

constexpr unsigned kCallsOfEachKernel = 150;

void append_bits(const Value& value, std::string& bits) {
  if (value.kind() == Type::Kind::kList) {
    for (const Value& item : value.items()) append_bits(item, bits);
  } else if (const Tensor& tensor = value.tensor(); tensor.dtype() == DType::kString) {
    for (const std::string& text : tensor.values<std::string>()) bits += text + ',';
  } else if (tensor.count() > 0) {
    bits.append(elements<char>(tensor), byte_count(tensor));
  }
}

std::string bits_of_call(const Kernel& kernel, unsigned seed, InlineHost& host) {
  const auto results = RandomCall(kernel, seed).run(host);
  if (!results) return "failed";
  std::string bits;
  for (const Value& result : *results) append_bits(result, bits);
  return bits;
}

TEST(EffectsTest, KernelsThatWaitOrTouchAResourceMayHaveAny) {
  for (const auto& [name, kernel] : Registry::builtin()->kernels()) {
    EXPECT_TRUE(!has_tests_of_its_own(*kernel) || kernel->effects == Effects::kAny) << name;
  }
  for (const char* name : {"now", "progress", "warn", "sparse_table", "label_classes"}) {
    EXPECT_EQ(Registry::builtin()->kernel(name).effects, Effects::kAny) << name;
  }
}

TEST(EffectsTest, KernelsReadNoMoreOfTheRunThanTheyState) {
  for (const auto& [name, kernel] : Registry::builtin()->kernels()) {
    if (kernel->effects == Effects::kAny) continue;
    for (unsigned seed = 0; seed < kCallsOfEachKernel && !HasFailure(); ++seed) {
      SCOPED_TRACE(name + " with the seed " + std::to_string(seed));
      InlineHost first, second;
      second.clock_ms = 7;
      second.worker_count = 3;
      if (kernel->effects == Effects::kNone) second.run_seed = 99;
      EXPECT_EQ(bits_of_call(*kernel, seed, first), bits_of_call(*kernel, seed, second));
      EXPECT_TRUE(first.warnings.empty() && first.progress_lines.empty());
    }
  }
}

TEST(EffectsTest, KernelsThatFailOnlyOnSizesComputeWhateverTheirTypeRuleAccepts) {
  int accepted = 0;
  for (const auto& [name, kernel] : Registry::builtin()->kernels()) {
    if (!kernel->fails_only_on_sizes) continue;
    for (unsigned seed = 0; seed < kCallsOfEachKernel; ++seed) {
      RandomCall call(*kernel, seed);
      if (!call.fits_by_sizes()) continue;
      ++accepted;
      EXPECT_TRUE(call.run()) << name << " with the seed " << seed;
    }
  }
  EXPECT_GT(accepted, 5000);
}

}  // namespace
}  // namespace sluice
