// Calls every kernel with arguments that fit its signature but are otherwise random.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "support/kernel_call.h"
#include "tensor/dtype.h"
#include "tensor/narrow.h"

namespace sluice {
namespace {

class RandomCall {
 public:
  // `shared` is for the arguments that share a dtype.
  RandomCall(const Kernel& kernel, unsigned seed, std::optional<DType> shared = {})
      : kernel_(kernel), random_(seed) {
    shared_ =
        shared.value_or(one_of({DType::kFloat32, DType::kFloat32, DType::kFloat64, any_dtype()}));
    usual_shape_ = any_shape();
    for (const Arg& arg : kernel.args) {
      const size_t copies = arg.count == Count::kOne ? 1 : below(arg.count == Count::kMany ? 5 : 2);
      for (size_t i = 0; i < copies; ++i) add_argument(arg);
    }
    for (const AttrSpec& spec : kernel.attrs) {
      if (spec.required || below(kernel.attrs.size() + 1) == 0)
        attributes_[spec.name] = any_attribute(spec);
    }
  }

  // The results, unless the kernel refused the arguments. It may do so only by throwing Error.
  std::optional<std::vector<Value>> run() {
    try {
      const ResolvedCall call = resolve_call(kernel_, operands_, attributes_);
      std::vector<Value> out(call.results.size());
      InlineHost host;
      KernelContext context(host, call.context.attrs, args_, out);
      compute_call(kernel_, call, context);
      for (size_t i = 0; i < out.size(); ++i) expect_type(out[i], call.results[i]);
      return out;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  bool has_empty_tensor() const {
    return std::ranges::any_of(args_, [](const Value& arg) {
      return arg.kind() == Type::Kind::kTensor && arg.tensor().count() == 0;
    });
  }

  // The same call with its narrow tensors widened.
  RandomCall with_wide_arguments() const {
    RandomCall wide = *this;
    for (size_t i = 0; i < args_.size(); ++i) {
      std::optional<Type>& type = wide.operands_[i].type;
      if (!type || !type->is_tensor()) continue;
      type = Type(computed_as(type->dtype()), type->shape());
      wide.args_[i] = widened(args_[i].tensor());
    }
    return wide;
  }

 private:
  static void expect_type(const Value& value, const Type& type) {
    ASSERT_TRUE(value.has_value() && value.kind() == type.kind());
    if (type.kind() == Type::Kind::kList) {
      for (const Value& item : value.items()) expect_type(item, type.elements()[0]);
    } else if (type.is_tensor()) {
      EXPECT_TRUE(compatible(type_of_value(value), type))
          << to_string(type_of_value(value)) << " was inferred as " << to_string(type);
    }
  }

  size_t below(size_t bound) { return random_() % bound; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }
  DType any_dtype() { return kDTypes[below(kDTypes.size())]; }

  // Small, or so large that no tensor of that size can be asked for.
  int64_t any_integer() {
    using Limits = std::numeric_limits<int64_t>;
    if (below(25) == 0) return one_of({Limits::max(), Limits::min(), int64_t{1} << 40});
    return one_of<int64_t>({-3, -2, -1, -1, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 4});
  }

  Shape any_shape() {
    Shape shape;
    for (size_t rank = below(5); rank > 0; --rank)
      shape.push_back(one_of({0, 1, 1, 2, 2, 2, 2, 3}));
    return shape;
  }

  Tensor any_tensor(DType dtype, const Shape& shape) {
    Tensor tensor = Tensor::zeros(dtype, shape);
    visit_any(dtype, [&]<class T>() {
      for (T& value : tensor.mutable_values<T>()) {
        if constexpr (std::same_as<T, std::string>) {
          value = std::to_string(below(3));
        } else if constexpr (FloatElement<T>) {
          value = static_cast<T>(below(25) == 0 ? one_of<double>({NAN, INFINITY, -1e30})
                                                : static_cast<double>(below(9)) / 4 - 1);
        } else {
          value = static_cast<T>(any_integer());
        }
      }
    });
    return tensor;
  }

  Value any_value(const Arg& arg) {
    const Shape shape = one_of({usual_shape_, usual_shape_, any_shape(), Shape{}, Shape{2}});
    const DType integer = one_of({DType::kInt64, DType::kInt64, DType::kInt32});
    switch (arg.role) {
      case Role::kTensor:
        return any_tensor(arg.dtype.value_or(any_dtype()), shape);
      case Role::kBool:
        return any_tensor(DType::kBool, shape);
      case Role::kIntegers:
        return any_tensor(integer, shape);
      case Role::kInteger:
        return any_tensor(integer, {});
      case Role::kReal:
        return any_tensor(DType::kFloat64, {});
      case Role::kText:
        return any_tensor(DType::kString, {});
      case Role::kList:
        return Value::list({any_tensor(shared_, usual_shape_), any_tensor(shared_, usual_shape_)});
      default:
        return any_tensor(shared_, shape);
    }
  }

  // What is known of it beforehand varies: all its sizes, only its rank, or even its value.
  void add_argument(const Arg& arg) {
    const Value& value = args_.emplace_back(any_value(arg));
    Type type = type_of_value(value);
    if (arg.role == Role::kInteger && type == Type(DType::kInt64) && below(2) == 0) {
      operands_.push_back({to_string(value)});
      return;
    }
    if (type.is_tensor() && below(3) > 0) {
      type = Type(type.dtype(), Shape(std::vector<int64_t>(type.shape().rank(), -1)));
    }
    operands_.push_back({arg.name, type});
  }

  Attribute any_attribute(const AttrSpec& spec) {
    std::vector<int64_t> integers(one_of({0, 1, 1, 2, 2, 2, 4}));
    switch (spec.kind) {
      case AttrKind::kDType:
        return any_dtype();
      case AttrKind::kString:
      case AttrKind::kStrings:
        return one_of({"none", "add", "max", "reflect", "edge", "wrap", "tanh", "sum", "NHWC",
                       "SAME_UPPER", "relu"});
      case AttrKind::kInts:
      case AttrKind::kFloats:
        std::ranges::generate(integers, [&] { return any_integer(); });
        return integers;
      default:
        return any_integer();
    }
  }

  const Kernel& kernel_;
  std::mt19937 random_;
  DType shared_;
  Shape usual_shape_;
  std::vector<Value> args_;
  std::vector<TypedOperand> operands_;
  Attributes attributes_;
};

bool has_tests_of_its_own(const Kernel& kernel) {
  return kernel.blocking || std::ranges::count(kernel.args, Role::kResource, &Arg::role) > 0;
}

void call_every_kernel(unsigned first_seed, unsigned last_seed) {
  int tried = 0;
  int exercised = 0;
  for (const auto& [name, kernel] : Registry::builtin()->kernels()) {
    if (has_tests_of_its_own(*kernel)) continue;
    int accepted = 0;
    for (unsigned seed = first_seed; seed < last_seed && !testing::Test::HasFailure(); ++seed) {
      SCOPED_TRACE(name + " with the seed " + std::to_string(seed));
      accepted += RandomCall(*kernel, seed).run() ? 1 : 0;
    }
    ++tried;
    exercised += accepted > 0 ? 1 : 0;
  }
  EXPECT_GT(exercised, tried * 3 / 4) << "too few calls got past the kernels' checks";
}

// Returns whether the call was valid.
bool expect_same_as_when_wide(const Kernel& kernel, unsigned seed, DType dtype) {
  RandomCall narrow(kernel, seed, dtype);
  // The greatest of nothing is each dtype's own least value.
  if (narrow.has_empty_tensor()) return false;
  const auto expected = narrow.with_wide_arguments().run();
  const auto results = narrow.run();
  EXPECT_EQ(results.has_value(), expected.has_value());
  if (!results || !expected) return false;
  for (size_t i = 0; i < results->size(); ++i) {
    if ((*results)[i].kind() != Type::Kind::kTensor) continue;
    const Tensor& result = (*results)[i].tensor();
    const Tensor& wide = (*expected)[i].tensor();
    if (result.count() == 0 || result.count() > 100) continue;
    EXPECT_EQ(to_string(result), to_string(call("cast", {wide}, {{"to", result.dtype()}})));
  }
  return true;
}

TEST(SlowBadArgumentsTest, EveryKernelGivesForANarrowDTypeWhatItGivesThroughCasts) {
  int compared = 0;
  for (const auto& [name, kernel] : Registry::builtin()->kernels()) {
    const bool takes_list = std::ranges::count(kernel->args, Role::kList, &Arg::role) > 0;
    if (has_tests_of_its_own(*kernel) || takes_list) continue;
    for (const DType dtype : {DType::kInt8, DType::kFloat16, DType::kBFloat16}) {
      if (name == "adam_step" && dtype == DType::kFloat16) continue;  // Refused on purpose.
      for (unsigned seed = 0; seed < 60 && !HasFailure(); ++seed) {
        SCOPED_TRACE(fmt::format("{} of {} with the seed {}", name, to_string(dtype), seed));
        compared += expect_same_as_when_wide(*kernel, seed, dtype) ? 1 : 0;
      }
    }
  }
  EXPECT_GT(compared, 5000);
}

TEST(BadArgumentsTest, EveryKernelGivesItsInferredTypesOrAnError) { call_every_kernel(0, 80); }

TEST(SlowBadArgumentsTest, EveryKernelGivesItsInferredTypesOrAnError) {
  call_every_kernel(80, 400);
}

}  // namespace
}  // namespace sluice
