#include "sluice/nn/losses.h"
#include "support/training.h"

namespace sluice::built {
namespace {

TEST(LabelSmoothingTest, BadLabelsGetTheMessagesOfThePlainLoss) {
  const auto smoothed = [](Builder& b, int label, const std::vector<Operand>& sizes) {
    const Var scores = fill(b, 1.0, {2, 3, 4});
    b.result("loss", cross_entropy(scores, fill(b, label, sizes), {.label_smoothing = 0.1}));
  };
  EXPECT_THAT(refusal([&](Builder& b) { smoothed(b, 0, {2, 3}); }),
              testing::HasSubstr("the classes are axis 1"));
  EXPECT_THAT([&] { outcome([&](Builder& b) { smoothed(b, 3, {2, 4}); }); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("the scores have 3 classes")));
}

}  // namespace
}  // namespace sluice::built
