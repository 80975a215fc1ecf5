#include "runtime/split_policy.h"

#include <gtest/gtest.h>

#include "runtime/worker.h"

namespace sluice::runtime {
namespace {

int slices_until_offer(SplitPolicy& policy) {
  int slices = 0;
  for (; !policy.may_offer(); ++slices) policy.count_slice(Worker::kSlice, 0);
  return slices;
}

// Of slices that are spent on nothing but crossings.
int slices_until_merge(SplitPolicy& policy) {
  int slices = 0;
  for (; !policy.should_merge(); ++slices) policy.count_slice(0, Worker::kSlice);
  return slices;
}

TEST(SplitPolicyTest, FailedTrialsTakeUnderOnePercentOfTheSlices) {
  SplitPolicy policy;
  int useful = 0;
  int wasted = 0;
  for (int trial = 0; trial < 20; ++trial) {
    useful += slices_until_offer(policy);
    policy.offered();
    wasted += slices_until_merge(policy);
    policy.forgive();
  }
  EXPECT_EQ(policy.pause(), SplitPolicy::kLongestPause);
  EXPECT_LT(wasted * 100, useful);
}

TEST(SplitPolicyTest, ASplitThatPaysAllowsTheNextAtOnce) {
  SplitPolicy policy;
  policy.begin_trial(SplitPolicy::kLongestPause);
  for (int i = 0; i < SplitPolicy::kSlicesOfProof; ++i) {
    EXPECT_FALSE(policy.is_calm());
    policy.count_slice(Worker::kSlice, Worker::kVisitCost);
  }
  EXPECT_TRUE(policy.is_calm());
  policy.split_paid();
  EXPECT_TRUE(policy.may_offer());
}

TEST(SplitPolicyTest, RareCrossingsNeverAddUpToAMerge) {
  SplitPolicy policy;
  for (int i = 0; i < 10'000; ++i) policy.count_slice(Worker::kSlice, 20 * Worker::kCrossingCost);
  EXPECT_FALSE(policy.should_merge());
}

}  // namespace
}  // namespace sluice::runtime
