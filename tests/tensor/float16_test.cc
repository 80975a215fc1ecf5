#include "sluice/float16.h"

#include <gtest/gtest.h>

#include <cmath>

#include "sluice/error.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

template <class T>
class ShortFloatTest : public testing::Test {
 protected:
  using Limits = std::numeric_limits<T>;
  static constexpr int kFractions = 1 << (Limits::digits - 1);

  // By IEEE 754's definition. The bits of infinity give the power of two that follows max().
  static double value_of(int bits) {
    const int bias = 0x4000 / kFractions - 1;
    const int exponent = bits / kFractions;
    const double fraction = static_cast<double>(bits % kFractions) / kFractions;
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  }
};
using ShortFloats = testing::Types<Float16, BFloat16>;
TYPED_TEST_SUITE(ShortFloatTest, ShortFloats);

TYPED_TEST(ShortFloatTest, EveryValueIsExactAsAFloatAndWhatLiesBetweenRoundsToTheNearestEven) {
  using T = TypeParam;
  for (int bits = 0; bits < TestFixture::Limits::infinity().bits(); ++bits) {
    const double value = TestFixture::value_of(bits);
    const double tie = (value + TestFixture::value_of(bits + 1)) / 2;
    const auto short_tie = static_cast<float>(tie);
    ASSERT_EQ(static_cast<double>(T::from_bits(bits)), value) << bits;
    ASSERT_EQ(T(-value).bits(), bits | 0x8000);
    ASSERT_EQ(T(tie).bits(), bits + bits % 2);
    ASSERT_EQ(T(std::nextafter(short_tie, 0.0F)).bits(), bits);
    ASSERT_EQ(T(std::nextafter(short_tie, INFINITY)).bits(), bits + 1);
    // As floats, these two would be the tie itself.
    ASSERT_EQ(T(std::nextafter(tie, 0.0)).bits(), bits);
    ASSERT_EQ(T(-std::nextafter(tie, 1e300)).bits(), (bits + 1) | 0x8000);
  }
}

TYPED_TEST(ShortFloatTest, InfinityAndNanStayWhatTheyAre) {
  using T = TypeParam;
  EXPECT_EQ(static_cast<float>(T(1e300)), INFINITY);
  EXPECT_EQ(static_cast<float>(T(-INFINITY)), -INFINITY);
  EXPECT_EQ(T(1e-300).bits(), 0);
  EXPECT_TRUE(std::isnan(T(std::nan(""))));
  // Its payload lies wholly in the bits that are dropped.
  EXPECT_TRUE(std::isnan(T(std::bit_cast<float>(0x7F800001U))));
  EXPECT_TRUE(std::isnan(T::from_bits(TestFixture::Limits::infinity().bits() + 1)));
}

TYPED_TEST(ShortFloatTest, EveryValuePrintsAsTextThatReadsBackTheSame) {
  using T = TypeParam;
  for (int bits = 0; bits < TestFixture::Limits::infinity().bits(); bits += 3) {
    const std::string text = to_string(Tensor(T::from_bits(bits)));
    ASSERT_EQ(T(std::strtod(text.c_str(), nullptr)).bits(), bits) << text;
  }
  EXPECT_EQ(to_string(Tensor({3}, {T(0.1), T(-32768), T(INFINITY)})), "[0.1, -32768, inf]");
}

TEST(NarrowDTypeTest, AnIntegerIsRoundedOnce) {
  constexpr int64_t kTie = (int64_t{1} << 60) + (int64_t{1} << 52);
  EXPECT_EQ(static_cast<float>(BFloat16(kTie)), 0x1p60F);
  EXPECT_EQ(static_cast<float>(BFloat16(kTie + 1)), 0x1p60F + 0x1p53F);
}

TEST(NarrowDTypeTest, AnExactConversionRefusesWhatWouldChange) {
  EXPECT_EQ(convert_exactly(Float16(-128), DType::kInt8), Tensor(int8_t{-128}));
  EXPECT_EQ(convert_exactly(0.1, DType::kBFloat16), Tensor(BFloat16(0.1)));
  EXPECT_THROW(convert_exactly(128, DType::kInt8), Error);
  EXPECT_THROW(convert_exactly(2049, DType::kFloat16), Error);
  EXPECT_THROW(convert_exactly(BFloat16(1e5), DType::kFloat16), Error);
}

TEST(DTypeTest, EachRowDescribesItsElementType) {
  for (const DType dtype : kDTypes) {
    visit_any(dtype, [&]<class T>() {
      using Limits = std::numeric_limits<T>;
      EXPECT_EQ(kDTypeOf<T>, dtype);
      EXPECT_EQ(element_bytes(dtype), sizeof(T));
      EXPECT_EQ(is_float(dtype), Limits::has_infinity);
      EXPECT_EQ(row_of(dtype).encoding == Encoding::kSigned,
                Limits::is_integer && Limits::is_signed);
    });
  }
  EXPECT_THROW(Tensor::zeros(static_cast<DType>(kDTypes.size() + 1), {}), Error);
}

}  // namespace
}  // namespace sluice
