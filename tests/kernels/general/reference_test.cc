// The expected values are those of NumPy and PyTorch.
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "support/kernel_call.h"

namespace sluice {
namespace {

// Long enough for the vector loop and its tail.
void expect_function_values(const char* kernel, const Attributes& attributes, DType dtype,
                            const std::vector<double>& inputs,
                            const std::vector<double>& expected) {
  std::vector<double> repeated(75);
  for (size_t i = 0; i < repeated.size(); ++i) repeated[i] = inputs[i % inputs.size()];
  const Tensor x = call("cast", {Tensor({75}, repeated)}, {{"to", dtype}});
  const Tensor y = call("cast", {call(kernel, {x}, attributes)}, {{"to", DType::kFloat64}});
  const double tolerance = dtype == DType::kFloat32 ? 1e-6 : 1e-8;
  for (size_t i = 0; i < repeated.size(); ++i) {
    const double want = expected[i % inputs.size()];
    const double got = y.values<double>()[i];
    const bool near =
        std::isfinite(want) && std::abs(got - want) <= tolerance * (std::abs(want) + 0.2);
    ASSERT_TRUE(near || got == want || (std::isnan(got) && std::isnan(want)))
        << kernel << " of " << repeated[i] << " in " << to_string(dtype) << " is " << got
        << ", not " << want;
  }
}

TEST(KernelReferenceTest, FunctionsAgreeWithPyTorchAndPassNanOn) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const std::vector<double> inputs{-20, -3.5, -1.5, -0.25, 0, 0.5, 2.5, 20};
  struct Row {
    const char* kernel;
    Attributes attributes;
    std::vector<double> expected;
  };
  const std::vector<Row> rows{
      {"exp",
       {},
       {2.06115362e-09, 0.0301973834, 0.22313016, 0.778800783, 1, 1.64872127, 12.182494,
        485165195}},
      {"log", {}, {kNan, kNan, kNan, kNan, -kInf, -0.693147181, 0.916290732, 2.99573227}},
      {"sqrt", {}, {kNan, kNan, kNan, kNan, 0, 0.707106781, 1.58113883, 4.47213595}},
      {"reciprocal", {}, {-0.05, -0.285714286, -0.666666667, -4, kInf, 2, 0.4, 0.05}},
      {"sin",
       {},
       {-0.912945251, 0.350783228, -0.997494987, -0.247403959, 0, 0.479425539, 0.598472144,
        0.912945251}},
      {"cos",
       {},
       {0.408082062, -0.936456687, 0.0707372017, 0.968912422, 1, 0.877582562, -0.801143616,
        0.408082062}},
      {"erf", {}, {-1, -0.999999257, -0.966105146, -0.27632639, 0, 0.520499878, 0.999593048, 1}},
      {"abs", {}, {20, 3.5, 1.5, 0.25, 0, 0.5, 2.5, 20}},
      {"neg", {}, {20, 3.5, 1.5, 0.25, 0, -0.5, -2.5, -20}},
      {"sign", {}, {-1, -1, -1, -1, 0, 1, 1, 1}},
      {"floor", {}, {-20, -4, -2, -1, 0, 0, 2, 20}},
      {"ceil", {}, {-20, -3, -1, 0, 0, 1, 3, 20}},
      {"round", {}, {-20, -4, -2, 0, 0, 0, 2, 20}},
      {"tanh", {}, {-1, -0.998177898, -0.905148254, -0.244918662, 0, 0.462117157, 0.986614298, 1}},
      {"sigmoid",
       {},
       {2.06115362e-09, 0.0293122308, 0.182425524, 0.437823499, 0.5, 0.622459331, 0.92414182,
        0.999999998}},
      {"relu", {}, {0, 0, 0, 0, 0, 0.5, 2.5, 20}},
      {"leaky_relu", {}, {-0.2, -0.035, -0.015, -0.0025, 0, 0.5, 2.5, 20}},
      {"leaky_relu", {{"alpha", 0.3}}, {-6, -1.05, -0.45, -0.075, 0, 0.5, 2.5, 20}},
      {"elu",
       {{"alpha", 0.7}},
       {-0.699999999, -0.678861832, -0.543808888, -0.154839452, 0, 0.5, 2.5, 20}},
      {"gelu",
       {},
       {0, -0.000814201777, -0.100210802, -0.100323419, 0, 0.345731231, 2.48447584, 20}},
      {"gelu",
       {{"approximate", "tanh"}},
       {0, -0.000616197655, -0.100428423, -0.100324649, 0, 0.34571401, 2.48491573, 20}},
      {"softplus",
       {},
       {2.06115362e-09, 0.0297504183, 0.201413278, 0.57593942, 0.693147181, 0.974076984, 2.57888973,
        20}},
      {"hard_sigmoid", {}, {0, 0, 0.2, 0.45, 0.5, 0.6, 1, 1}},
      {"hard_sigmoid",
       {{"alpha", 1.0 / 6}},
       {0, 0, 0.25, 0.458333333, 0.5, 0.583333333, 0.916666667, 1}},
      {"hard_swish", {}, {0, 0, -0.375, -0.114583333, 0, 0.291666667, 2.29166667, 20}},
  };
  for (const Row& row : rows) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      expect_function_values(row.kernel, row.attributes, dtype, inputs, row.expected);
      expect_function_values(row.kernel, row.attributes, dtype, {kNan}, {kNan});
    }
  }
}

TEST(KernelReferenceTest, ShapesIndicesAndReductionsAgreeWithNumPy) {
  using Ints = std::vector<int64_t>;
  // As (arange(n) * 7 % 11).reshape(shape).
  const auto ints = [](const Shape& shape) {
    Ints values(shape.count());
    for (int64_t i = 0; i < shape.count(); ++i) values[i] = i * 7 % 11;
    return Tensor(shape, values);
  };
  const Tensor v = ints({5});
  const Tensor m = ints({2, 3});
  const Tensor c = ints({2, 3, 2});
  const Tensor picks({2, 2}, Ints{2, 0, -1, 1});
  struct Row {
    const char* kernel;
    std::vector<Value> args;
    Attributes attributes;
    Shape shape;
    Ints expected;
  };
  const std::vector<Row> rows{
      {"reshape", {c, -1L, 4L}, {}, {3, 4}, {0, 7, 3, 10, 6, 2, 9, 5, 1, 8, 4, 0}},
      {"reshape", {c, 0L, -1L}, {}, {2, 6}, {0, 7, 3, 10, 6, 2, 9, 5, 1, 8, 4, 0}},
      {"flatten", {c}, {{"axis", -1}}, {6, 2}, {0, 7, 3, 10, 6, 2, 9, 5, 1, 8, 4, 0}},
      {"flatten", {m}, {{"axis", 0}}, {1, 6}, {0, 7, 3, 10, 6, 2}},
      {"flatten", {m}, {{"axis", 2}}, {6, 1}, {0, 7, 3, 10, 6, 2}},
      {"unsqueeze", {m}, {{"axes", Ints{-1, 0}}}, {1, 2, 3, 1}, {0, 7, 3, 10, 6, 2}},
      {"squeeze", {m.reshaped({1, 6, 1})}, {{"axes", -1}}, {1, 6}, {0, 7, 3, 10, 6, 2}},
      {"expand", {m.reshaped({6, 1}), 2L}, {}, {6, 2}, {0, 0, 7, 7, 3, 3, 10, 10, 6, 6, 2, 2}},
      {"expand", {m, 2L, 1L, 1L}, {}, {2, 2, 3}, {0, 7, 3, 10, 6, 2, 0, 7, 3, 10, 6, 2}},
      {"transpose", {c}, {}, {2, 3, 2}, {0, 9, 3, 1, 6, 4, 7, 5, 10, 8, 2, 0}},
      {"transpose",
       {c},
       {{"perm", Ints{1, 2, 0}}},
       {3, 2, 2},
       {0, 9, 7, 5, 3, 1, 10, 8, 6, 4, 2, 0}},
      {"concat", {m, m}, {}, {4, 3}, {0, 7, 3, 10, 6, 2, 0, 7, 3, 10, 6, 2}},
      {"concat",
       {c, m.reshaped({2, 3, 1})},
       {{"axis", -1}},
       {2, 3, 3},
       {0, 7, 0, 3, 10, 7, 6, 2, 3, 9, 5, 10, 1, 8, 6, 4, 0, 2}},
      {"slice", {v, 1L, 100L}, {}, {4}, {7, 3, 10, 6}},
      {"slice", {v, -2L, -100L}, {{"steps", -2}}, {2}, {10, 7}},
      {"slice", {v, 3L, 1L}, {}, {0}, {}},
      {"slice",
       {c, 1L, 0L, 2L, 3L},
       {{"axes", Ints{2, 1}}, {"steps", Ints{1, 2}}},
       {2, 2, 1},
       {7, 2, 5, 0}},
      {"slice", {c, 1L, 2L}, {}, {1, 3, 2}, {9, 5, 1, 8, 4, 0}},
      {"pad", {m, 9L, 1L, 0L, 0L, 2L}, {}, {3, 5}, {9, 9, 9, 9, 9, 0, 7, 3, 9, 9, 10, 6, 2, 9, 9}},
      {"pad", {m, 9L, -1L, 1L}, {{"axes", -1}}, {2, 3}, {7, 3, 9, 6, 2, 9}},
      {"pad", {m, 0L, 1L, 4L, 0L, 2L}, {{"mode", "reflect"}}, {3, 9}, {10, 6,  2, 6, 10, 6, 2,
                                                                       6,  10, 0, 7, 3,  7, 0,
                                                                       7,  3,  7, 0, 10, 6, 2,
                                                                       6,  10, 6, 2, 6,  10}},
      {"pad", {m, 0L, 1L, 4L, 0L, 2L}, {{"mode", "edge"}}, {3, 9}, {0,  0,  0, 0, 0,  7,  3,
                                                                    3,  3,  0, 0, 0,  0,  0,
                                                                    7,  3,  3, 3, 10, 10, 10,
                                                                    10, 10, 6, 2, 2,  2}},
      {"pad", {m, 0L, 1L, 4L, 0L, 2L}, {{"mode", "wrap"}}, {3, 9}, {2, 10, 6, 2, 10, 6, 2, 10, 6,
                                                                    3, 0,  7, 3, 0,  7, 3, 0,  7,
                                                                    2, 10, 6, 2, 10, 6, 2, 10, 6}},
      {"gather", {m, -1L}, {}, {3}, {10, 6, 2}},
      {"gather", {m, picks}, {{"axis", 1}}, {2, 2, 2}, {3, 0, 3, 7, 2, 10, 2, 6}},
      {"gather",
       {c, picks},
       {{"axis", 1}},
       {2, 2, 2, 2},
       {6, 2, 0, 7, 6, 2, 3, 10, 4, 0, 9, 5, 4, 0, 1, 8}},
      {"gather_elements", {m, picks}, {{"axis", 1}}, {2, 2}, {3, 0, 2, 6}},
      {"gather_elements", {ints({3, 3}), picks}, {}, {2, 2}, {9, 7, 9, 6}},
      {"scatter_elements", {m, picks, ints({2, 2})}, {{"axis", 1}}, {2, 3}, {7, 7, 0, 10, 10, 3}},
      {"scatter_elements",
       {ints({3, 3}), picks, ints({2, 2})},
       {{"reduction", "add"}},
       {3, 3},
       {0, 14, 3, 10, 16, 2, 12, 5, 1}},
      {"scatter_elements",
       {ints({3, 3}), picks, ints({2, 2})},
       {{"reduction", "mul"}},
       {3, 3},
       {0, 49, 3, 10, 60, 2, 0, 5, 1}},
      {"scatter_elements",
       {ints({3, 3}), picks, ints({2, 2})},
       {{"reduction", "max"}},
       {3, 3},
       {0, 7, 3, 10, 10, 2, 9, 5, 1}},
      {"scatter_elements",
       {ints({3, 3}), picks, ints({2, 2})},
       {{"reduction", "min"}},
       {3, 3},
       {0, 7, 3, 10, 6, 2, 0, 5, 1}},
      {"scatter_slices",
       {m, picks, ints({2, 2, 2})},
       {{"axis", 1}, {"reduction", "add"}},
       {2, 3},
       {7, 17, 6, 12, 11, 17}},
      {"one_hot",
       {picks, 3L},
       {{"axis", 1}, {"dtype", DType::kInt64}},
       {2, 3, 2},
       {0, 1, 0, 0, 1, 0, 0, 0, 0, 1, 1, 0}},
      {"non_zero", {picks}, {}, {2, 3}, {0, 1, 1, 0, 0, 1}},
      {"shape", {c}, {{"start", -2}}, {2}, {3, 2}},
      {"size", {c}, {}, {}, {12}},
      {"size", {c}, {{"axis", -2}}, {}, {3}},
      {"range", {7L, -3L, -4L}, {}, {3}, {7, 3, -1}},
      {"range", {2L, 1L}, {}, {0}, {}},
      {"reduce_sum", {c}, {{"axes", Ints{0, -1}}}, {3}, {21, 22, 12}},
      {"reduce_prod", {c}, {{"axes", 1}, {"keepdims", 1}}, {2, 1, 2}, {0, 140, 36, 0}},
      {"reduce_max", {c}, {{"axes", -1}}, {2, 3}, {7, 10, 6, 9, 8, 4}},
      {"reduce_min", {c}, {{"axes", 0}}, {3, 2}, {0, 5, 1, 8, 4, 0}},
      {"sum_like", {c, ints({3, 1})}, {}, {3, 1}, {21, 22, 12}},
      {"arg_max", {c}, {}, {1, 3, 2}, {1, 0, 0, 0, 0, 0}},
      {"arg_min", {c}, {{"axis", 1}, {"keepdims", 0}}, {2, 2}, {0, 2, 1, 2}},
      {"top_k", {c, 2L}, {{"axis", 1}}, {2, 2, 2}, {6, 10, 3, 7, 9, 8, 4, 5}},
      {"top_k", {v, 3L}, {{"largest", 0}}, {3}, {0, 3, 6}},
      {"pow", {m, 3L}, {}, {2, 3}, {0, 343, 27, 1000, 216, 8}},
      {"max", {m, 4L}, {}, {2, 3}, {4, 7, 4, 10, 6, 4}},
      {"min", {4L, m}, {}, {2, 3}, {0, 4, 3, 4, 4, 2}},
      {"clip", {m, 3L, 6L}, {}, {2, 3}, {3, 6, 3, 6, 6, 3}},
      {"where", {Tensor({2, 1}, {true, false}), m, -1L}, {}, {2, 3}, {0, 7, 3, -1, -1, -1}},
  };
  for (const Row& row : rows) {
    EXPECT_EQ(call(row.kernel, row.args, row.attributes), Tensor(row.shape, row.expected))
        << row.kernel << " in row " << &row - rows.data();
  }
}

}  // namespace
}  // namespace sluice
