#include "sluice/nn/functional.h"
#include "support/training.h"

namespace sluice::built {
namespace {

// The numbers are those of PyTorch's interpolate.
TEST(UpsampleTest, DoesNotMixAlongAnAxisThatKeepsItsSize) {
  for (const bool sizes_are_known : {true, false}) {
    Builder b;
    const Tensor image({1, 1, 2, 3}, {0.0F, 1.0F, 2.0F, 7.0F, 8.0F, 9.0F});
    const Var x =
        b.param("x", Type(DType::kFloat32, sizes_are_known ? image.shape() : Shape{1, 1, -1, -1}));
    EXPECT_TRUE(end_near({upsample(x, 1.4, {.mode = "linear"})},
                         {0, 4.F / 7, 9.F / 7, 2, 7, 53.F / 7, 58.F / 7, 9}, {{"x", image}}));
  }
}

}  // namespace
}  // namespace sluice::built
