// Kernels that give the same elements another shape or order.
#include <algorithm>
#include <cstring>

#include "kernels/math/gradients.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "kernels/shortcut.h"

namespace sluice {
namespace {

void reshape_gradient(Gradient& b) {
  if (b.needs(0)) b.set(0, apply("reshape_like", {b.grad(), b.arg(0)}));
}

void expand_gradient(Gradient& b) {
  set_unbroadcast(b, 0, [&] { return b.grad(); });
}

void check_same_count(const Shape& from, const Shape& to) {
  if (!sizes_match(from.count(), to.count())) {
    fail("cannot reshape {} to {}", to_string(from), to_string(to));
  }
}

// Shares the argument's buffer.
void set_reshaped(KernelContext& context, const Shape& shape) {
  check_same_count(context.arg(0).shape(), shape);
  context.set(0, view(context.take(0).tensor(), shape));
}

// Reshapes between a scalar and a tensor of one element, as in stacking scalars.
void offer_scalar_reshaping(const ShortcutUse& use, Shortcut& out) {
  const DType dtype = use.args[0].dtype();
  if (!is_plain(dtype) || use.args[0].is_scalar() == use.results[0].is_scalar()) return;
  if (use.args[0].is_scalar()) {
    out.run = [dtype, shape = use.results[0].shape()](ShortCall& call) {
      store_word(call.word(0), dtype, call.give_new(dtype, shape, 1).data);
      return true;
    };
    return;
  }
  out.run = [dtype](ShortCall& call) {
    if (call.tensor(0).count != 1) return false;
    call.give(load_word(dtype, call.tensor(0).data));
    return true;
  };
}

// `shape` has as many elements as the argument. Copying a few is quicker than making a view.
bool give_reshaped(ShortCall& call, const Shape& shape) {
  if (call.owns(0)) {
    auto* body = static_cast<TensorBody*>(call.keep(0));
    body->shape = shape;
    call.give({.object = body});
    return true;
  }
  const TensorBody& x = call.tensor(0);
  const size_t bytes = x.count * element_bytes(x.dtype);
  if (bytes == 0 || bytes > TensorBody::kMostInline) return false;
  std::memcpy(call.give_new(x.dtype, shape, x.count).data, x.data, bytes);
  return true;
}

// A kernel whose result's shape follows from its argument's shape and its attributes.
Kernel reshaping_kernel(const char* name, const char* doc, const AttributeSpec& attr,
                        Shape (*rule)(const Shape&, const CheckedAttributes&),
                        void (*offer)(const ShortcutUse&, Shortcut&)) {
  return {
      .name = name,
      .doc = doc,
      .args = {{"x", Role::kAny}},
      .attrs = {attr},
      .infer = [rule](const InferContext& context) -> std::vector<Type> {
        return {Type(context.args[0].dtype(), rule(context.args[0].shape(), context.attrs))};
      },
      .compute =
          [rule](KernelContext& context) {
            set_reshaped(context, rule(context.arg(0).shape(), context.attrs()));
          },
      .gradient = reshape_gradient,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
      .shortcut = offer,
  };
}

Shape flattened(const Shape& shape, const CheckedAttributes& attrs) {
  const int64_t given = attrs.integer("axis");
  const int axis = given == shape.rank() ? shape.rank() : checked_axis(given, shape.rank());
  return {sub_shape(shape, 0, axis).count(), sub_shape(shape, axis, shape.rank()).count()};
}

Shape without_ones(const Shape& shape, AxisSet axes) {
  Shape result;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (!axes[axis]) {
      result.push_back(shape[axis]);
    } else if (!sizes_match(shape[axis], 1)) {
      fail("axis {} of {} does not have a size of 1", axis, to_string(shape));
    }
  }
  return result;
}

Shape with_ones(const Shape& shape, AxisSet axes) {
  const int rank = shape.rank() + static_cast<int>(axes.count());
  Shape result;
  const int64_t* next = shape.begin();
  for (int axis = 0; axis < rank; ++axis) result.push_back(axes[axis] ? 1 : *next++);
  return result;
}

Shape squeezed(const Shape& shape, const CheckedAttributes& attrs) {
  return without_ones(shape, checked_axes(attrs.integers("axes"), shape.rank()));
}

Shape unsqueezed(const Shape& shape, const CheckedAttributes& attrs) {
  const int rank = shape.rank() + static_cast<int>(attrs.integers("axes").size());
  return with_ones(shape, checked_axes(attrs.integers("axes"), rank));
}

// For squeeze and unsqueeze, whose `axes` count in the longer of the two shapes.
template <Shape (*kRule)(const Shape&, AxisSet)>
void offer_ones(const ShortcutUse& use, Shortcut& out) {
  const Type &x = use.args[0], &y = use.results[0];
  if (!is_plain(x.dtype()) || x.is_scalar() || y.is_scalar())
    return offer_scalar_reshaping(use, out);
  const int rank = std::max(x.shape().rank(), y.shape().rank());
  out.run = [axes = checked_axes(use.attrs.integers("axes"), rank)](ShortCall& call) {
    return give_reshaped(call, kRule(call.tensor(0).shape, axes));
  };
}

// Replaces the 0s and the -1 among `sizes`. Only the sizes on the `known` axes have values yet.
Shape resolved_sizes(const Shape& from, const Shape& sizes, AxisSet known,
                     const CheckedAttributes& attrs) {
  Shape result = sizes;
  std::optional<int> open;
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    if (!known[axis]) continue;
    if (sizes[axis] == 0 && !attrs.flag("allowzero")) {
      if (axis >= from.rank()) fail("{} has no axis {} for a 0 to copy", to_string(from), axis);
      result[axis] = from[axis];
    } else if (sizes[axis] < 0) {
      if (sizes[axis] < -1 || open)
        fail("only one of the sizes {} may be negative, and it must be -1", to_string(sizes));
      open = axis;
      result[axis] = 1;
    }
  }
  if (!open) return result;
  const int64_t rest = result.count();
  const bool computable = rest >= 0 && from.count() >= 0;
  if (computable && (rest == 0 || from.count() % rest != 0)) {
    fail("cannot reshape {} to {}", to_string(from), to_string(sizes));
  }
  result[*open] = computable ? from.count() / rest : -1;
  return result;
}

std::vector<Type> infer_reshape(const InferContext& context) {
  Shape sizes;
  AxisSet known;
  for (size_t arg = 1; arg < context.args.size(); ++arg) {
    const std::optional<int64_t> size = literal_integer(context, arg);
    sizes.push_back(size.value_or(-1));
    known[arg - 1] = size.has_value();
  }
  const Type& x = context.args[0];
  const Shape shape = resolved_sizes(x.shape(), sizes, known, context.attrs);
  check_same_count(x.shape(), shape);
  return {Type(x.dtype(), shape)};
}

void compute_reshape(KernelContext& context) {
  set_reshaped(context, resolved_sizes(context.arg(0).shape(), shape_operands(context, 1),
                                       AxisSet().set(), context.attrs()));
}

void set_expanded(KernelContext& context, const Shape& shape) {
  const Tensor& x = context.arg(0);
  if (x.shape() == shape) return context.set(0, context.take(0));
  context.set(0, copy_window(context, x, {broadcast_strides(x.shape(), shape.rank())}, shape));
}

void compute_expand(KernelContext& context) {
  const Shape sizes = shape_operands(context, 1);
  checked_bytes(context.arg(0).dtype(), sizes);
  set_expanded(context, broadcast(context.arg(0).shape(), sizes));
}

Shape transposed(const Shape& shape, const CheckedAttributes& attrs) {
  Shape result;
  for (const int64_t axis : permutation_of(attrs, shape.rank())) result.push_back(shape[axis]);
  return result;
}

void compute_transpose(KernelContext& context) {
  const Tensor& x = context.arg(0);
  const Shape order = permutation_of(context.attrs(), x.shape().rank());
  const Strides dense = dense_strides(x.shape());
  Window source;
  for (int axis = 0; axis < order.rank(); ++axis) source.strides[axis] = dense[order[axis]];
  context.set(0, copy_window(context, x, source, transposed(x.shape(), context.attrs())));
}

void transpose_gradient(Gradient& b) {
  const Shape order = permutation_of(b.attrs(), b.grad().type().shape().rank());
  Shape inverse = order;
  for (int axis = 0; axis < order.rank(); ++axis) inverse[order[axis]] = axis;
  b.set(0, apply("transpose", {b.grad()}, {{"perm", inverse}}));
}

void add_view_kernels(Registry& registry) {
  registry.add({
      .name = "reshape",
      .doc = "The same elements with these sizes, without copying. One size may be -1, and is then "
             "inferred; a 0 copies the size of x on that axis, unless `allowzero` is set.",
      .args = {{"x", Role::kAny}, {"sizes", Role::kInteger, Count::kMany}},
      .attrs = {{"allowzero", AttributeKind::kInt, 0}},
      .infer = infer_reshape,
      .compute = compute_reshape,
      .gradient = reshape_gradient,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "reshape_like",
      .doc = "The elements of x in the shape of `like`.",
      .args = {{"x", Role::kAny}, {"like", Role::kTensor}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        check_same_count(context.args[0].shape(), context.args[1].shape());
        return {Type(context.args[0].dtype(), context.args[1].shape())};
      },
      .compute = [](KernelContext& context) { set_reshaped(context, context.arg(1).shape()); },
      .gradient = reshape_gradient,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  const AttributeSpec axes{.name = "axes", .kind = AttributeKind::kInts, .required = true};
  registry.add(reshaping_kernel(
      "flatten", "A matrix whose rows are the axes before `axis`, and whose columns are the rest.",
      {"axis", AttributeKind::kInt, 1}, flattened, offer_scalar_reshaping));
  registry.add(reshaping_kernel("squeeze", "Drops `axes`, which must have a size of 1.", axes,
                                squeezed, offer_ones<without_ones>));
  registry.add(reshaping_kernel("unsqueeze", "Adds axes of size 1, at the result's `axes`.", axes,
                                unsqueezed, offer_ones<with_ones>));
}

}  // namespace

void add_reshape_kernels(Registry& registry) {
  add_view_kernels(registry);
  registry.add({
      .name = "expand",
      .doc = "x broadcast against a tensor of these sizes.",
      .args = {{"x", Role::kAny}, {"sizes", Role::kInteger, Count::kMany}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        const Type& x = context.args[0];
        return {Type(x.dtype(), broadcast(x.shape(), shape_operands(context, 1)))};
      },
      .compute = compute_expand,
      .gradient = expand_gradient,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "expand_like",
      .doc = "x broadcast to the shape of `like`.",
      .args = {{"x", Role::kAny}, {"like", Role::kAny}},
      .infer =
          [](const InferContext& context) {
            repeated_axes(context.args[1].shape(), context.args[0].shape());
            return std::vector{context.args[1]};
          },
      .compute =
          [](KernelContext& context) {
            repeated_axes(context.arg(1).shape(), context.arg(0).shape());
            set_expanded(context, context.arg(1).shape());
          },
      .gradient = expand_gradient,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  registry.add({
      .name = "transpose",
      .doc = "Axis i of the result is axis perm[i] of x. Without `perm`, the axes are reversed.",
      .args = {{"x", Role::kAny}},
      .attrs = {{"perm", AttributeKind::kInts}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(context.args[0].dtype(), transposed(context.args[0].shape(), context.attrs))};
      },
      .compute = compute_transpose,
      .gradient = transpose_gradient,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace sluice
