#include "support/resume.h"

#include "sluice/ops.h"
#include "sluice/stream.h"

namespace sluice {
namespace {

TEST(SlowResumeTest, AShuffledMappedBatchedStreamLosesAndRepeatsNothing) {
  Builder b;
  const Stream batches =
      rows({b.apply("range", {0, 7, 1})}, {.shuffle = true})
          .shuffle(4)
          .map([&](Var id) { return std::tuple{id, random_uniform(b, {})}; }, {.workers = 3})
          .batch(3);
  b.repeat(2, [&] { b.for_each(batches, [&](Var ids, Var noise) { b.print("", {ids, noise}); }); });
  EXPECT_GT(expect_same_when_resumed_from_every_step(b.build()), 100);
}

}  // namespace
}  // namespace sluice
