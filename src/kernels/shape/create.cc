// Kernels that make a tensor from a few numbers, or describe another tensor's shape.
#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "kernels/math/gradients.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "kernels/shortcut.h"
#include "tensor/arithmetic.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

void offer_fill(const ShortcutUse& use, Shortcut& out) {
  if (!is_plain(use.args[0].dtype())) return;
  if (use.args.size() == 1) {
    out = {.run = [](ShortCall& call) { return call.give(call.word(0)), true; },
           .is_instruction = true};
    return;
  }
  visit_plain(use.args[0].dtype(), [&]<class T>() {
    out.run = [like = use.results[0].shape()](ShortCall& call) {
      std::array<int64_t, Shape::kMaxRank> sizes;
      for (int axis = 0; axis < like.rank(); ++axis) sizes[axis] = call.integer(axis + 1);
      const int64_t count = small_count(std::span(sizes).first(like.rank()));
      if (count < 0) return false;
      TensorBody& result = call.give_new(kDTypeOf<T>, like, count);
      for (int axis = 0; axis < like.rank(); ++axis) result.shape[axis] = sizes[axis];
      T* filled = static_cast<T*>(result.data);
      const T value = element_of<T>(call.word(0));
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) filled[i] = value;
      call.charge(count);
      return true;
    };
  });
}

Kernel fill_kernel() {
  return {
      .name = "fill",
      .doc = "A tensor of these sizes in which every element is the scalar `value`.",
      .args = {{"value", Role::kAny}, {"sizes", Role::kInteger, Count::kMany}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        if (!context.args[0].is_scalar()) fail("the value must be a scalar");
        return {Type(context.args[0].dtype(), shape_operands(context, 1))};
      },
      .compute =
          [](KernelContext& context) {
            context.set(0, filled(context, context.arg(0), shape_operands(context, 1)));
          },
      .gradient = [](Gradient& b) { b.set(0, apply("reduce_sum", {b.grad()})); },
      .effects = Effects::kNone,
      .shortcut = offer_fill,
  };
}

template <class T>
int64_t range_length(T start, T limit, T delta) {
  // A long double holds the difference of any two integers exactly.
  using Wide = std::conditional_t<std::integral<T>, long double, T>;
  const Wide length = std::ceil((static_cast<Wide>(limit) - start) / delta);
  if (delta == 0 || !(length <= static_cast<Wide>(limits::kTensorBytes))) {
    fail("counting from {} to {} by {} takes too many steps", start, limit, delta);
  }
  return length > 0 ? static_cast<int64_t>(length) : 0;
}

void compute_range(KernelContext& context) {
  visit_number(context.arg(0).dtype(), [&]<class T>() {
    const T start = context.arg(0).item<T>();
    const T delta = context.arg_count() > 2 ? context.arg(2).item<T>() : 1;
    const int64_t length = range_length(start, context.arg(1).item<T>(), delta);
    Tensor result = context.allocate(kDTypeOf<T>, {length});
    T* out = writable_elements<T>(result);
    for (int64_t i = 0; i < length; ++i) {
      out[i] = arithmetic::add(start, arithmetic::mul(static_cast<T>(i), delta));
    }
    context.set(0, std::move(result));
  });
}

Kernel range_kernel() {
  return {
      .name = "range",
      .doc = "The numbers from `start` up to but excluding `limit`, in steps of `delta` or of 1.",
      .args = {{"start", Role::kNumber},
               {"limit", Role::kNumber},
               {"delta", Role::kNumber, Count::kOptional}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        if (!std::ranges::all_of(context.args, &Type::is_scalar)) fail("it takes only scalars");
        return {Type(context.args[0].dtype(), {-1})};
      },
      .compute = compute_range,
      .gradient =
          [](Gradient& b) {
            b.set(0, apply("reduce_sum", {b.grad()}));
            if (!b.needs(2)) return;
            b.set(2, apply("reduce_sum", {b.grad() * cast_as(positions_in(b.grad()), b.grad())}));
          },
      .effects = Effects::kNone,
  };
}

int one_hot_axis(const Shape& indices, const CheckedAttributes& attrs) {
  return checked_axis(attrs.integer("axis"), indices.rank() + 1);
}

void compute_one_hot(KernelContext& context) {
  const Tensor indices = as_int64(context.arg(0));
  const int axis = one_hot_axis(indices.shape(), context.attrs());
  const int64_t depth = context.integer(1);
  Tensor result =
      zeroed(context, context.attrs().dtype("dtype"), splice(indices.shape(), axis, axis, {depth}));
  const int64_t inner = AroundAxis(result.shape(), axis).inner;
  visit_plain(result.dtype(), [&]<class T>() {
    for (int64_t i = 0; i < indices.count(); ++i) {
      const int64_t index = elements<int64_t>(indices)[i];
      if (index < -depth || index >= depth) continue;
      const int64_t row = i / inner * depth + checked_index(index, depth);
      writable_elements<T>(result)[row * inner + i % inner] = static_cast<T>(1);
    }
  });
  context.set(0, std::move(result));
}

Kernel one_hot_kernel() {
  return {
      .name = "one_hot",
      .doc =
          "Adds an axis of size `depth` that is 1 at each index and 0 elsewhere. A negative "
          "index counts from the end, and one out of range gives only zeros.",
      .args = {{"indices", Role::kIntegers}, {"depth", Role::kInteger}},
      .attrs = {{"axis", AttributeKind::kInt, -1},
                {"dtype", AttributeKind::kDType, DType::kFloat32}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        const DType dtype = context.attrs.dtype("dtype");
        if (dtype == DType::kString) fail("the dtype cannot be STRING");
        const Shape& indices = context.args[0].shape();
        const int axis = one_hot_axis(indices, context.attrs);
        return {Type(dtype, splice(indices, axis, axis, {literal_size(context, 1)}))};
      },
      .compute = compute_one_hot,
      .effects = Effects::kNone,
  };
}

Shape selected_sizes(const Shape& shape, const CheckedAttributes& attrs) {
  const auto bound = [&](int64_t axis) {
    return static_cast<int>(
        std::clamp<int64_t>(axis < 0 ? axis + shape.rank() : axis, 0, shape.rank()));
  };
  const int first = bound(attrs.integer("start"));
  const int last = attrs.has("end") ? bound(attrs.integer("end")) : shape.rank();
  return sub_shape(shape, first, std::max(first, last));
}

Kernel shape_kernel() {
  return {
      .name = "shape",
      .doc = "The sizes of x as an INT64 vector, from the axis `start` up to `end`.",
      .args = {{"x", Role::kTensor}},
      .attrs = {{"start", AttributeKind::kInt, 0}, {"end", AttributeKind::kInt}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {
            Type(DType::kInt64, {selected_sizes(context.args[0].shape(), context.attrs).rank()})};
      },
      .compute =
          [](KernelContext& context) {
            const Shape sizes = selected_sizes(context.arg(0).shape(), context.attrs());
            context.set(0, Tensor({sizes.rank()}, std::vector(sizes.begin(), sizes.end())));
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  };
}

int64_t selected_size(const Shape& shape, const CheckedAttributes& attrs) {
  return attrs.has("axis") ? shape[checked_axis(attrs.integer("axis"), shape.rank())]
                           : shape.count();
}

void offer_size(const ShortcutUse& use, Shortcut& out) {
  const int rank = use.args[0].shape().rank();
  if (rank == 0) {
    out = instruction_shortcut([](const ShortCall&) { return int64_t{1}; });
    return;
  }
  const int axis = use.attrs.has("axis") ? checked_axis(use.attrs.integer("axis"), rank) : -1;
  out = instruction_shortcut([axis](const ShortCall& call) {
    return axis < 0 ? call.tensor(0).count : call.tensor(0).shape[axis];
  });
  out.primitive = Primitive::kSize;
  out.axis = axis;
}

Kernel size_kernel() {
  return {
      .name = "size",
      .doc = "The number of elements in x, or the size of its `axis`, as an INT64 scalar.",
      .args = {{"x", Role::kTensor}},
      .attrs = {{"axis", AttributeKind::kInt}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        selected_size(context.args[0].shape(), context.attrs);
        return {DType::kInt64};
      },
      .compute =
          [](KernelContext& context) {
            context.set(0, selected_size(context.arg(0).shape(), context.attrs()));
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
      .shortcut = offer_size,
  };
}

void compute_non_zero(KernelContext& context) {
  const Tensor& x = context.arg(0);
  std::vector<int64_t> positions;
  visit_any(x.dtype(), [&]<class T>() {
    for (int64_t i = 0; i < x.count(); ++i) {
      if (elements<T>(x)[i] != T{}) positions.push_back(i);
    }
  });
  const Shape& shape = x.shape();
  const Strides strides = dense_strides(shape);
  Tensor result = context.allocate(DType::kInt64, {shape.rank(), std::ssize(positions)});
  int64_t* out = writable_elements<int64_t>(result);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    for (const int64_t position : positions) *out++ = position / strides[axis] % shape[axis];
  }
  context.set(0, std::move(result));
}

Kernel non_zero_kernel() {
  return {
      .name = "non_zero",
      .doc =
          "The INT64 indices of the elements that are not 0, false or \"\": a row for each "
          "axis, and a column for each element.",
      .args = {{"x", Role::kAny}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(DType::kInt64, {context.args[0].shape().rank(), -1})};
      },
      .compute = compute_non_zero,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  };
}

}  // namespace

void add_create_kernels(Registry& registry) {
  registry.add(fill_kernel());
  registry.add(range_kernel());
  registry.add(one_hot_kernel());
  registry.add(shape_kernel());
  registry.add(size_kernel());
  registry.add(non_zero_kernel());
}

}  // namespace sluice
