#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, TheArchitecturesProgramSendsThreeTensors) {
  const Channel sent({Type(DType::kFloat32, {-1})}, 3);
  const Feeds feeds{{"x", Tensor({2}, {-1.0F, 2.0F})}, {"out", sent}};
#include "architecture/one_program.inc"
  ASSERT_EQ(sent.length(), 3);
  EXPECT_EQ(sent.recv().values[0].tensor(), Tensor({2}, {0.0F, 4.0F}));
}

}  // namespace
}  // namespace sluice
