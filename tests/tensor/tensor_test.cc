#include "sluice/tensor.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <thread>

#include "sluice/error.h"
#include "tensor/body.h"
#include "tensor/constant.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

TEST(TensorTest, ACopySharesTheBufferUntilEitherSideWrites) {
  Tensor first({3}, {1.F, 2.F, 3.F});
  const Tensor second = first;
  EXPECT_EQ(first.values<float>().data(), second.values<float>().data());
  first.mutable_values<float>()[0] = 9;
  EXPECT_EQ(second, Tensor({3}, {1.F, 2.F, 3.F}));
  const float* own = first.values<float>().data();
  EXPECT_EQ(first.mutable_values<float>().data(), own);
}

TEST(TensorTest, AWriteThroughAViewOrItsOwnerIsInvisibleToTheOther) {
  Tensor whole({2, 2}, {1, 2, 3, 4});
  Tensor row = view(whole, {2}, 2);
  const Tensor flat = whole.reshaped({4});
  row.mutable_values<int32_t>()[0] = 7;
  whole.mutable_values<int32_t>()[3] = 8;
  EXPECT_EQ(row, Tensor({2}, {7, 4}));
  EXPECT_EQ(flat, Tensor({4}, {1, 2, 3, 4}));
  EXPECT_THROW(view(whole, {2}, 3), Error);
}

TEST(TensorTest, ABorrowedBufferIsNeverWrittenAndIsReleasedOnce) {
  const std::array<float, 2> data{1, 2};
  int releases = 0;
  Tensor tensor = Tensor::borrow(DType::kFloat32, {2}, data.data(), [&] { ++releases; });
  EXPECT_EQ(tensor.values<float>().data(), data.data());
  Tensor reshaped = tensor.reshaped({2, 1});
  tensor.mutable_values<float>()[0] = 5;
  EXPECT_EQ(releases, 0);
  reshaped.mutable_values<float>()[1] = 6;
  EXPECT_EQ(data, (std::array<float, 2>{1, 2}));
  EXPECT_EQ(releases, 1);
}

TEST(TensorTest, AnAdoptedBufferIsWrittenInPlace) {
  std::array<int64_t, 1> data{1};
  Tensor::adopt(DType::kInt64, {}, data.data(), [] {}).mutable_values<int64_t>()[0] = 2;
  EXPECT_EQ(data[0], 2);
}

TEST(TensorTest, MisuseIsAnError) {
  EXPECT_THROW(Tensor(1.F).item<double>(), Error);
  EXPECT_THROW(Tensor({2}, {1, 2}).item<int32_t>(), Error);
  EXPECT_THROW(Tensor({3}, {1, 2}), Error);
  EXPECT_THROW(Tensor().shape(), Error);
  EXPECT_THROW(Tensor::zeros(DType::kUint8, {-1}), Error);
  EXPECT_THROW(Tensor::zeros(DType::kUint8, {int64_t{1} << 40, int64_t{1} << 40, 0}), Error);
  EXPECT_THROW(Tensor::borrow(DType::kFloat32, {1}, nullptr), InvalidInput);
}

TEST(TensorTest, APooledBufferIsReusedAndMayOutliveItsPool) {
  auto pool = Ref<BufferPool>::make();
  const void* first = elements(uninitialized(DType::kFloat32, {10'000}, pool.get()));
  Tensor kept = uninitialized(DType::kFloat32, {9900}, pool.get());
  EXPECT_EQ(elements(kept), first);
  pool->close();
  pool = {};
  kept.mutable_values<float>()[989] = 1;
  EXPECT_EQ(kept.values<float>()[989], 1);
}

TEST(TensorTest, ALargeBufferServesTensorsOfHalfItsSizeAndStaysLarge) {
  constexpr int64_t kWhole = 1 << 20;
  const auto pool = Ref<BufferPool>::make();
  const auto place_of = [&](int64_t count) -> const void* {
    return elements(uninitialized(DType::kUint8, {count}, pool.get()));
  };
  const void* first = place_of(kWhole);
  EXPECT_EQ(place_of(kWhole / 2), first);
  EXPECT_NE(place_of(kWhole / 4), first);
  EXPECT_EQ(place_of(kWhole), first);
}

TEST(TensorTest, ASmallBufferReturnsToItsThreadAndMayOutliveIt) {
  const auto pool = Ref<BufferPool>::make();
  Tensor kept;
  std::thread([&] {
    Tensor lent = uninitialized(DType::kFloat32, {1000}, pool.get());
    const void* first = elements(lent);
    std::thread([&] { lent = {}; }).join();
    kept = uninitialized(DType::kFloat32, {990}, pool.get());
    EXPECT_EQ(elements(kept), first);
    EXPECT_TRUE(pool->unique());
  }).join();
  kept.mutable_values<float>()[989] = 1;
  EXPECT_EQ(kept.values<float>()[989], 1);
}

TEST(TensorTest, ConversionChangesNoValueExceptBetweenFloats) {
  EXPECT_EQ(convert_exactly(Tensor({2}, {1.0, 255.0}), DType::kUint8),
            Tensor({2}, std::vector<uint8_t>{1, 255}));
  EXPECT_EQ(convert_exactly(0.1, DType::kFloat32), Tensor(0.1F));
  EXPECT_THROW(convert_exactly(0.5, DType::kInt64), Error);
  EXPECT_THROW(convert_exactly(std::nan(""), DType::kInt64), Error);
  EXPECT_THROW(convert_exactly(1e300, DType::kFloat32), Error);
  EXPECT_THROW(convert_exactly(int64_t{(1 << 24) + 1}, DType::kFloat32), Error);
}

TEST(TensorTest, SmallTensorsPrintWholeAndLargeOnesAbridged) {
  EXPECT_EQ(to_string(Tensor(0.1F)), "0.1");
  EXPECT_EQ(to_string(Tensor({2, 1}, {true, false})), "[[true], [false]]");
  EXPECT_EQ(to_string(Tensor::zeros(DType::kUint8, {50, 3})),
            "UINT8[50, 3] [0, 0, 0, 0, 0, 0, ..., 0]");
}

TEST(ConstantTest, OnlyAConstantKeepsWhatWasPreparedFromItAndAWriteLeavesThatBehind) {
  float made = 0;
  const auto make = [&] { return Tensor(++made); };
  const Tensor plain({2}, {1.0F, 2.0F});
  Tensor constant = as_constant(plain);
  EXPECT_EQ(prepared(constant, "a", make).item<float>(), 1);
  EXPECT_EQ(prepared(constant, "b", make).item<float>(), 2);
  EXPECT_EQ(prepared(Tensor(constant), "a", make).item<float>(), 1);
  EXPECT_EQ(prepared(plain, "a", make).item<float>(), 3);
  EXPECT_EQ(prepared(plain, "a", make).item<float>(), 4);
  constant.mutable_values<float>()[0] = 5;
  EXPECT_EQ(prepared(constant, "a", make).item<float>(), 5);
  EXPECT_EQ(plain.values<float>()[0], 1);
}

}  // namespace
}  // namespace sluice
