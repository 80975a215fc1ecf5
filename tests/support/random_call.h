// A call of a kernel with arguments that fit its signature but are otherwise random.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "support/kernel_call.h"
#include "tensor/dtype.h"
#include "tensor/narrow.h"

namespace sluice {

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
    for (const AttributeSpec& spec : kernel.attrs) {
      if (spec.required || below(kernel.attrs.size() + 1) == 0)
        attributes_[spec.name] = any_attribute(spec);
    }
  }

  const std::vector<Value>& args() const { return args_; }
  const Attributes& attributes() const { return attributes_; }

  // The results, unless the kernel refused the arguments. It may do so only by throwing Error.
  std::optional<std::vector<Value>> run(InlineHost&& host = {}) { return run(host); }
  std::optional<std::vector<Value>> run(InlineHost& host) {
    try {
      const ResolvedCall call = resolve_call(kernel_, operands_, attributes_);
      std::vector<Value> out(call.results.size());
      KernelContext context(host, call.context.attrs, args_, out);
      compute_call(kernel_, call, context);
      for (size_t i = 0; i < out.size(); ++i) expect_type(out[i], call.results[i]);
      return out;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  // Whether the type rule accepts the arguments when it knows all their sizes.
  bool fits_by_sizes() const {
    std::vector<TypedOperand> sized = operands_;
    for (size_t i = 0; i < args_.size(); ++i) {
      if (sized[i].type) sized[i].type = type_of_value(args_[i]);
    }
    try {
      resolve_call(kernel_, sized, attributes_);
      return true;
    } catch (const Error&) {
      return false;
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

  Attribute any_attribute(const AttributeSpec& spec) {
    std::vector<int64_t> integers(one_of({0, 1, 1, 2, 2, 2, 4}));
    switch (spec.kind) {
      case AttributeKind::kDType:
        return any_dtype();
      case AttributeKind::kString:
      case AttributeKind::kStrings:
        return one_of({"none", "add", "max", "reflect", "edge", "wrap", "tanh", "sum", "NHWC",
                       "SAME_UPPER", "relu"});
      case AttributeKind::kInts:
      case AttributeKind::kFloats:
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

inline bool has_tests_of_its_own(const Kernel& kernel) {
  return kernel.blocking || std::ranges::count(kernel.args, Role::kResource, &Arg::role) > 0;
}

}  // namespace sluice
