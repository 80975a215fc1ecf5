// The Python tests resume random pipelines. These run the same code under the sanitizers.
#include "builder/stages/loader.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "sluice/channel.h"
#include "sluice/ops.h"

namespace sluice {
namespace {

using detail::LoaderProgram;
using detail::LoaderState;

struct TakenItems {
  std::vector<Tensor> items;
  LoaderState state;
};

TakenItems take_from_loader(const LoaderProgram& loader, const Stream& stream,
                            const LoaderState& state, size_t before, size_t most, int workers) {
  const detail::LoaderPass pass = loader.begin(state);
  const Channel channel(stream.types());
  const sluice::Run run =
      Executor({.workers = 2}).start(loader.program(), pass.feeds(channel, 3, workers));
  TakenItems taken;
  while (taken.items.size() < most) {
    const Channel::Received next = channel.recv();
    if (!next) break;
    taken.items.push_back(next.values[0].tensor());
  }
  taken.state = pass.state_after(static_cast<int64_t>(before + taken.items.size()));
  return taken;
}

Stream stream_with_every_trail(Builder& b) {
  const Stream counted = Stream::generate(b, {DType::kInt64}, [&](const Stream::Yield& yield) {
    b.repeat(50, [&](Var i) { yield({i}); });
  });
  const Stream noisy = detail::on_loaders_workers(
      zip({rows({range(b, 0, 60)}, {.shuffle = true}), counted}).map([&](Var x, Var y) {
        return x * 100 + y + 10'000 * random_uniform(b, {}, {.high = 9, .dtype = DType::kInt64});
      }));
  const Stream mixed = noisy.filter([](Var x) { return x % 3 != 0; })
                           .shuffle(5)
                           .batch(4)
                           .unbatch()
                           .shuffle(3)
                           .take(29);
  return detail::arranged(mixed, {.shard = 1, .shards = 2}, {}).batch(2);
}

TEST(LoaderTest, ResumingAfterEachItemGivesTheItemsOfOnePass) {
  Builder b;
  const Stream stream = stream_with_every_trail(b);
  const LoaderProgram loader(stream, {});
  const std::vector<Tensor> whole = take_from_loader(loader, stream, {}, 0, SIZE_MAX, 1).items;
  ASSERT_EQ(whole.size(), 7U);

  LoaderState state;
  for (size_t before = 0; before < whole.size(); ++before) {
    EXPECT_THAT(
        take_from_loader(loader, stream, state, before, SIZE_MAX, 3).items,
        testing::ElementsAreArray(whole.begin() + static_cast<int64_t>(before), whole.end()));
    state = take_from_loader(loader, stream, state, before, 1, 2).state;
  }
  EXPECT_THAT(take_from_loader(loader, stream, state, whole.size(), SIZE_MAX, 1).items,
              testing::IsEmpty());
}

}  // namespace
}  // namespace sluice
