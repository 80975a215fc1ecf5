#include "tensor/spare_tensors.h"

#include <gtest/gtest.h>

namespace sluice {
namespace {

// A shortcut that threw here would still give the right result, through its kernel, but slowly.
TEST(SpareTensorsTest, TheCountDecidesTheRoomWhereSizesAreStillUnknown) {
  SpareTensors spares;
  for (const int64_t count : {6, 6, 1000}) {
    detail::TensorBody* body =
        spares.make(DType::kInt64, {-1, 2}, count, count * sizeof(int64_t), nullptr);
    EXPECT_EQ(body->count, count);
    EXPECT_EQ(body->shape, (Shape{-1, 2}));
    body->shape[0] = count / 2;
    spares.release(body);
  }
}

}  // namespace
}  // namespace sluice
