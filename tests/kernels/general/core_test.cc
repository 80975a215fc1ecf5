#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <random>

#include "support/kernel_call.h"

namespace sluice {
namespace {

class CoreKernelTest : public testing::Test {
 protected:
  using Ints = std::vector<int64_t>;
  static constexpr float kInf = std::numeric_limits<float>::infinity();
  static constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  static constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
  static constexpr int64_t kMost = std::numeric_limits<int64_t>::max();

  template <class T>
  static Tensor vec(std::initializer_list<T> values) {
    return Tensor({std::ssize(values)}, values);
  }

  static std::string inferred(const char* kernel, const std::vector<TypedOperand>& operands,
                              const Attributes& attributes = {},
                              std::optional<Type> assigned = {}) {
    const Kernel& found = Registry::builtin()->kernel(kernel);
    return to_string(resolve_call(found, operands, attributes, {std::move(assigned)}).results[0]);
  }

  Tensor random_ints(const Shape& shape) {
    Ints values(shape.count());
    for (int64_t& value : values) value = static_cast<int64_t>(random_() % 100);
    return {shape, values};
  }

  // Of up to four axes, among which are long, short and empty ones.
  Shape random_shape() {
    const Ints sizes{1, 1, 2, 2, 3, 3, 5, 70, 0};
    Shape shape;
    for (size_t rank = random_() % 5; rank > 0 && shape.count() < 100; --rank) {
      shape.push_back(sizes[random_() % sizes.size()]);
    }
    return shape;
  }

  Shape with_some_ones(Shape shape) {
    for (int axis = 0; axis < shape.rank(); ++axis)
      shape[axis] = random_() % 3 == 0 ? 1 : shape[axis];
    return shape;
  }

  // Where the element at `position` of `whole` comes from when `part` is broadcast to it.
  static int64_t source_of(int64_t position, const Shape& whole, const Shape& part) {
    int64_t source = 0;
    int64_t stride = 1;
    for (int back = 1; back <= part.rank(); ++back) {
      const int64_t size = part[part.rank() - back];
      source += position % whole[whole.rank() - back] % size * stride;
      position /= whole[whole.rank() - back];
      stride *= size;
    }
    return source;
  }

  std::mt19937 random_{1};
};

TEST_F(CoreKernelTest, IntegersWrapAndTruncate) {
  EXPECT_EQ(call("add", {vec({kMost}), 1L}), vec({kLeast}));
  EXPECT_EQ(call("mul", {vec({65536}), 65537}), vec({65536}));
  EXPECT_EQ(call("sub", {uint8_t{1}, vec<uint8_t>({2})}), vec<uint8_t>({255}));
  EXPECT_EQ(call("neg", {vec({kLeast})}), vec({kLeast}));
  EXPECT_EQ(call("abs", {vec({kLeast, -3L})}), vec({kLeast, 3L}));
  EXPECT_EQ(call("div", {vec({-7L, kLeast}), vec({2L, -1L})}), vec({-3L, kLeast}));
  EXPECT_EQ(call("mod", {vec({-7L, 7L, kLeast}), vec({2L, -2L, -1L})}), vec({-1L, 1L, 0L}));
  EXPECT_EQ(call("mod", {vec({-7.5F}), 2.0F}), vec({-1.5F}));
  EXPECT_EQ(call("range", {kLeast, kMost, kMost}), vec({kLeast, -1L, kMost - 1}));
}

TEST_F(CoreKernelTest, OnlyAnIntegerDivisorOfZeroFails) {
  EXPECT_EQ(call_error("div", {vec({1, 2}), vec({1, 0})}), "integer division by zero");
  EXPECT_EQ(call_error("mod", {vec({1, 2}), 0}), "integer division by zero");
  EXPECT_EQ(call("div", {vec({-1.0F}), 0.0F}), vec({-kInf}));
}

TEST_F(CoreKernelTest, CastSaturatesFloatsAndWrapsIntegers) {
  const auto cast = [](const Tensor& x, DType to) { return call("cast", {x}, {{"to", to}}); };
  const Tensor floats = call("expand", {vec({-1.9F, 300.0F, kNan, kInf, -1e30F, 0.0F}), 20L, 6L});
  const auto rows = [](const Tensor& row) { return call("expand", {row, 20L, 6L}); };
  EXPECT_EQ(cast(floats, DType::kUint8), rows(vec<uint8_t>({0, 255, 0, 255, 0, 0})));
  EXPECT_EQ(cast(floats, DType::kInt64), rows(vec({-1L, 300L, 0L, kMost, kLeast, 0L})));
  EXPECT_EQ(cast(floats, DType::kInt32), rows(vec({-1, 300, 0, INT32_MAX, INT32_MIN, 0})));
  EXPECT_EQ(cast(floats, DType::kBool), rows(vec({true, true, true, true, true, false})));
  EXPECT_EQ(cast(vec({257L, -1L}), DType::kUint8), vec<uint8_t>({1, 255}));
  EXPECT_EQ(cast(vec({256L, 0L}), DType::kBool), vec({true, false}));
  EXPECT_EQ(cast(vec({true, false}), DType::kFloat32), vec({1.0F, 0.0F}));
  EXPECT_NE(call_error("cast", {"1"}, {{"to", DType::kInt64}}), "");
}

TEST_F(CoreKernelTest, ComparisonsAndLogicGiveBool) {
  const Tensor x = vec({1.0F, 2.0F, 3.0F, kNan});
  EXPECT_EQ(call("equal", {x, x}), vec({true, true, true, false}));
  EXPECT_EQ(call("not_equal", {x, 2.0F}), vec({true, false, true, true}));
  EXPECT_EQ(call("less", {x, 2.0F}), vec({true, false, false, false}));
  EXPECT_EQ(call("less_equal", {x, 2.0F}), vec({true, true, false, false}));
  EXPECT_EQ(call("greater", {x, 2.0F}), vec({false, false, true, false}));
  EXPECT_EQ(call("greater_equal", {x, 2.0F}), vec({false, true, true, false}));
  EXPECT_EQ(call("is_nan", {x}), vec({false, false, false, true}));
  EXPECT_EQ(call("is_inf", {vec({-kInf, kNan, kInf})}), vec({true, false, true}));
  const Tensor flags = vec({true, false});
  const Tensor column = flags.reshaped({2, 1});
  EXPECT_EQ(call("logical_and", {column, flags}), Tensor({2, 2}, {true, false, false, false}));
  EXPECT_EQ(call("logical_or", {column, flags}), Tensor({2, 2}, {true, true, true, false}));
  EXPECT_EQ(call("logical_not", {flags}), vec({false, true}));
}

TEST_F(CoreKernelTest, StringsAreComparedAndMovedLikeNumbers) {
  const std::string longer(40, 'x');
  const Tensor words = vec<std::string>({"a", longer});
  EXPECT_EQ(call("equal", {words, longer}), vec({false, true}));
  EXPECT_EQ(call("fill", {longer, 2L}), vec({longer, longer}));
  EXPECT_EQ(call("gather", {words, vec({1, 0})}), vec<std::string>({longer, "a"}));
  EXPECT_EQ(call("where", {vec({false, true}), words, "b"}), vec<std::string>({"b", longer}));
  EXPECT_EQ(call("concat_from_sequence", {Value::list({words, words})}),
            vec<std::string>({"a", longer, "a", longer}));
}

TEST_F(CoreKernelTest, BroadcastingAgreesWithASimpleModel) {
  for (int trial = 0; trial < 300; ++trial) {
    const Shape whole = random_shape();
    const Tensor a = random_ints(with_some_ones(whole));
    const Shape tail(std::span(whole.begin() + random_() % (whole.rank() + 1), whole.end()));
    const Tensor b = random_ints(with_some_ones(tail));
    const Tensor result = call("sub", {a, b});
    Ints expected(result.count());
    for (int64_t i = 0; i < result.count(); ++i) {
      expected[i] = a.values<int64_t>()[source_of(i, result.shape(), a.shape())] -
                    b.values<int64_t>()[source_of(i, result.shape(), b.shape())];
    }
    SCOPED_TRACE(to_string(a.shape()) + " and " + to_string(b.shape()));
    ASSERT_EQ(result, Tensor(result.shape(), expected));
    ASSERT_EQ(call("sub", {b, a}), call("neg", {result}));
    ASSERT_EQ(call("where", {call("less", {a, b}), b, a}), call("max", {a, b}));
  }
  EXPECT_NE(call_error("add", {vec({1, 2}), vec({1, 2, 3})}).find("do not broadcast"),
            std::string::npos);
}

TEST_F(CoreKernelTest, SumsOverAxesAgreeWithASimpleModel) {
  for (int trial = 0; trial < 300; ++trial) {
    const Tensor x = random_ints(random_shape());
    const Shape kept = with_some_ones(x.shape());
    Ints expected(kept.count());
    for (int64_t i = 0; i < x.count(); ++i) {
      expected[source_of(i, x.shape(), kept)] += x.values<int64_t>()[i];
    }
    ASSERT_EQ(call("sum_like", {x, Tensor(kept, expected)}), Tensor(kept, expected))
        << to_string(x.shape()) << " to " << to_string(kept);
  }
}

TEST_F(CoreKernelTest, AnArgumentIsOverwrittenOnlyIfNobodyElseHoldsIt) {
  std::vector<Value> args{vec({1.0F, 2.0F}), 2.0F};
  const float* buffer = args[0].tensor().values<float>().data();
  const Tensor doubled = call("mul", std::move(args));
  EXPECT_EQ(doubled.values<float>().data(), buffer);
  EXPECT_EQ(call("mul", {doubled, 2.0F}), vec({4.0F, 8.0F}));
  EXPECT_EQ(call("neg", {call("slice", {doubled, 1L, 2L})}), vec({-4.0F}));
  EXPECT_EQ(call("scatter_slices", {doubled, 0L, 9.0F}), vec({9.0F, 4.0F}));
  EXPECT_EQ(doubled, vec({2.0F, 4.0F}));
}

TEST_F(CoreKernelTest, LargeTensorsAreSplitIntoPiecesWithTheSameResult) {
  constexpr int64_t kRows = 1001;
  for (const int64_t columns : {int64_t{3}, int64_t{301}}) {
    const int64_t count = kRows * 903;
    const Tensor x = call("range", {0L, count}).reshaped({count / columns, columns});
    const Tensor row = call("range", {0L, columns});
    InlineHost host;
    const Tensor starts = call_all(host, "sub", {x, row})[0].tensor();
    EXPECT_GT(host.pieces_run, 1);
    EXPECT_EQ(starts, call("mul", {call("div", {x, columns}), columns}));
    EXPECT_EQ(call("reduce_sum", {x}), Tensor(count * (count - 1) / 2));
    EXPECT_EQ(call("reduce_min", {x}, {{"axes", 0}}), row);
  }
}

TEST_F(CoreKernelTest, FlippingReversesRowsOfAnyLengthAndDtype) {
  // The longest rows are cut into pieces.
  for (const int64_t length : {2, 7, 8, 9, 16, 28, 100'003}) {
    const Tensor numbers = random_ints({3, length});
    for (const DType dtype : {DType::kUint8, DType::kFloat32, DType::kInt64}) {
      const Tensor x = call("cast", {numbers}, {{"to", dtype}});
      const Tensor backwards = call("range", {length - 1, -1L, -1L});
      EXPECT_EQ(call("slice", {x, -1L, kLeast}, {{"axes", 1}, {"steps", -1}}),
                call("gather", {x, backwards}, {{"axis", 1}}))
          << length << " of " << to_string(dtype);
    }
  }
}

TEST_F(CoreKernelTest, FloatSumsStayAccurateAlongEitherAxis) {
  const Tensor tenths = call("fill", {0.1F, 500'000L, 2L});
  EXPECT_NEAR(call("reduce_sum", {tenths}).item<float>(), 100'000, 0.1);
  EXPECT_NEAR(call("reduce_mean", {tenths}, {{"axes", 0}}).values<float>()[1], 0.1, 1e-7);
}

TEST_F(CoreKernelTest, ReducingNothingGivesTheIdentity) {
  const Tensor none = Tensor::zeros(DType::kFloat32, {2, 0});
  EXPECT_EQ(call("reduce_sum", {none}), Tensor(0.0F));
  EXPECT_EQ(call("reduce_prod", {none}, {{"axes", -1}}), vec({1.0F, 1.0F}));
  EXPECT_EQ(call("reduce_max", {none}), Tensor(-kInf));
  EXPECT_EQ(call("reduce_min", {none}, {{"axes", 0}}), Tensor::zeros(DType::kFloat32, {0}));
  EXPECT_TRUE(std::isnan(call("reduce_mean", {none}).item<float>()));
  EXPECT_EQ(call("reduce_min", {Tensor::zeros(DType::kInt64, {0})}), Tensor(kMost));
  EXPECT_EQ(call("reduce_min", {Tensor::zeros(DType::kBool, {0})}), Tensor(true));
  EXPECT_EQ(call("reduce_max", {vec({false, true})}), Tensor(true));
}

TEST_F(CoreKernelTest, NanWinsEveryExtremeWhereverItStands) {
  for (const int64_t position : {0, 63, 64, 199}) {
    const Tensor x = call("scatter_slices", {call("range", {0.0F, 200.0F}), position, kNan});
    EXPECT_TRUE(std::isnan(call("reduce_max", {x}).item<float>()));
    EXPECT_TRUE(std::isnan(call("reduce_min", {x}).item<float>()));
    EXPECT_EQ(call("arg_max", {x}), vec({position}));
    EXPECT_EQ(call("arg_min", {x}), vec({position}));
    EXPECT_EQ(call_all("top_k", {x, 1L})[1].tensor(), vec({position}));
  }
}

TEST_F(CoreKernelTest, TiesGoToTheFirstIndexUnlessTheLastIsAskedFor) {
  const Tensor x = vec({1, 5, 5, 1});
  EXPECT_EQ(call("arg_max", {x}), vec({1L}));
  EXPECT_EQ(call("arg_max", {x}, {{"select_last_index", 1}}), vec({2L}));
  EXPECT_EQ(call_all("top_k", {x, 3L})[1].tensor(), vec({1L, 2L, 0L}));
}

TEST_F(CoreKernelTest, SplitGivesTheLastPartWhatIsLeft) {
  const Tensor x = vec({1, 2, 3, 4, 5});
  EXPECT_EQ(call_all("split", {x}, {{"num_outputs", 2}})[1].tensor(), vec({4, 5}));
  EXPECT_EQ(call_all("split", {x, 1L, 0L, 4L})[2].tensor(), vec({2, 3, 4, 5}));
  EXPECT_NE(call_error("split", {x, 1L, 3L}), "");
}

TEST_F(CoreKernelTest, AnImpossibleSizeFailsTheRunAndNotTheCheck) {
  EXPECT_EQ(inferred("fill", {{"1.5"}, {"2"}, {"-3"}}), "FLOAT32[2, -1]");
  EXPECT_EQ(inferred("fill", {{"1"}, {"4000000000"}, {"4000000000"}}), "INT64[-1, -1]");
  EXPECT_EQ(call_error("fill", {1.5F, 2L, -3L}), "the shape [2, -3] has a negative size");
  EXPECT_NE(call_error("fill", {1.5F, kMost, 2L}).find("larger than the limit"), std::string::npos);
  EXPECT_EQ(call_error("gather", {vec({1, 2}), 2L}), "the index 2 is out of range for a size of 2");
}

TEST_F(CoreKernelTest, ListPositionsCountFromEitherEnd) {
  const Value list = call_all("sequence_construct", {1L, 2L})[0];
  const auto after = [&](const char* kernel, std::vector<Value> args) {
    args.insert(args.begin(), list);
    return call("concat_from_sequence", call_all(kernel, args), {{"new_axis", 1}});
  };
  EXPECT_EQ(after("sequence_insert", {9L}), vec({1L, 2L, 9L}));
  EXPECT_EQ(after("sequence_insert", {9L, 2L}), vec({1L, 2L, 9L}));
  EXPECT_EQ(after("sequence_insert", {9L, -1L}), vec({1L, 9L, 2L}));
  EXPECT_EQ(after("sequence_erase", {}), vec({1L}));
  EXPECT_EQ(after("sequence_erase", {-2L}), vec({2L}));
  EXPECT_EQ(call("sequence_at", {list, -1L}), Tensor(2L));
  EXPECT_EQ(call("sequence_length", {list}), Tensor(2L));
  EXPECT_EQ(call_error("sequence_at", {list, 2L}),
            "the position 2 is out of range for a list of 2 items");
  EXPECT_NE(call_error("sequence_insert", {list, 9L, -3L}), "");
  EXPECT_NE(call_error("sequence_erase", {Value::list({})}), "");
  EXPECT_EQ(call_error("concat_from_sequence", {Value::list({})}, {{"new_axis", 1}}),
            "the list is empty");
}

TEST_F(CoreKernelTest, AppendingToAnUnsharedListDoesNotCopyIt) {
  std::vector<Value> items;
  items.reserve(2);
  items.emplace_back(1L);
  const Value* buffer = items.data();
  std::vector<Value> args{Value::list(std::move(items)), 2L};
  EXPECT_EQ(call_all("sequence_insert", std::move(args))[0].items().data(), buffer);
}

TEST_F(CoreKernelTest, AListTakesItsTypeFromItsAttributesItemsAndUses) {
  const Type channels = Type::list(Type::channel({DType::kBool}));
  EXPECT_EQ(inferred("sequence_empty", {}), "list<FLOAT32>");
  EXPECT_EQ(inferred("sequence_empty", {}, {}, channels), "list<channel<BOOL>>");
  EXPECT_EQ(inferred("sequence_empty", {}, {{"dtype", DType::kInt32}}, channels), "list<INT32>");
  EXPECT_EQ(inferred("sequence_empty", {}, {{"shape", Shape{-1, 2}}}), "list<FLOAT32[-1, 2]>");
  EXPECT_EQ(inferred("sequence_construct",
                     {{"a", Type(DType::kBool, {1, 2})}, {"b", Type(DType::kBool, {3, 2})}}),
            "list<BOOL[-1, 2]>");
}

TEST_F(CoreKernelTest, ProgressFillsItsLabelAndNowReadsTheHostsClock) {
  InlineHost host;
  host.clock_ms = 12.5;
  EXPECT_EQ(call_all(host, "now", {})[0].tensor(), Tensor(12.5));
  call_all(host, "progress", {3L, 0.123456F, 54321.7, "{}"},
           {{"label", "epoch {}: loss {}, {}/s"}});
  EXPECT_EQ(host.progress_lines, std::vector<std::string>{"epoch 3: loss 0.1235, 54322/s {}"});
  EXPECT_NE(call_error("progress", {1L}, {{"label", "{} of {}"}}), "");
}

}  // namespace
}  // namespace sluice
