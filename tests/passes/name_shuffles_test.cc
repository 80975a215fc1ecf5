#include <gmock/gmock.h>

#include "passes/after.h"
#include "sluice/nn/functional.h"
#include "sluice/ops.h"

namespace sluice::passes {
namespace {

// `shuffle` gets two images of 6 x 4 x 5, between two convolutions.
bool keeps_channels_last(const std::function<Var(const Var&)>& shuffle) {
  const Program program = computing([&](Builder& b) {
    const Var x = floats(b, "x", {2, 3, 4, 5});
    const Var shuffled = shuffle(conv(x, floats(b, "first", {6, 3, 1, 1})));
    return conv(shuffled, floats(b, "second", {2, shuffled.type().shape()[1], 1, 1}));
  });
  EXPECT_TRUE(runs_alike(program));
  return optimized_calls(program).find("transpose") == std::string::npos;
}

TEST(NameShuffles, ChannelsThatAreShuffledOrDealtOutStayLast) {
  EXPECT_TRUE(keeps_channels_last([](const Var& x) {
    return reshape(transpose(reshape(x, {2, 2, 3, 4, 5}), {0, 2, 1, 3, 4}), {2, 6, 4, 5});
  }));
  for (const int part : {0, 1}) {
    EXPECT_TRUE(keeps_channels_last([part](const Var& x) {
      return gather(reshape(transpose(reshape(x, {6, 2, 20}), {1, 0, 2}), {2, 2, 3, 4, 5}), part);
    }));
  }
}

TEST(NameShuffles, AShuffleOfPixelsOrAcrossImagesStaysAsItIs) {
  EXPECT_FALSE(keeps_channels_last([](const Var& x) {
    return reshape(transpose(reshape(x, {12, 2, 2, 5}), {0, 2, 1, 3}), {2, 6, 4, 5});
  }));
  EXPECT_FALSE(keeps_channels_last([](const Var& x) {
    return reshape(transpose(reshape(x, {2, 6, 20}), {1, 0, 2}), {2, 6, 4, 5});
  }));
}

}  // namespace
}  // namespace sluice::passes
