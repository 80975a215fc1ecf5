// Kernels that cut boxes out of tensors, and join them.
#include <algorithm>

#include "base/limits.h"
#include "kernels/builtin_gradient.h"
#include "kernels/math/gradients.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "kernels/shape/scatter.h"
#include "kernels/shortcut.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

int64_t slice_step(const CheckedAttributes& attrs, const Shape& axes, int i) {
  const std::span<const int64_t> steps = attrs.integers("steps");
  if (steps.empty()) return 1;
  if (std::ssize(steps) != axes.rank() || steps[i] == 0) {
    fail("steps must hold a number other than 0 for each axis that is sliced");
  }
  // No axis is longer than this bound, so clamping changes no result, and a step that is actually
  // taken cannot overflow when multiplied by a stride.
  return std::clamp(steps[i], -limits::kTensorBytes, limits::kTensorBytes);
}

bool starts_inside(const CheckedAttributes& attrs) {
  return attrs.has("start_inside") && attrs.flag("start_inside");
}

// Python's slice of an axis. A backward slice from before the first element is empty in Python,
// whereas in ONNX (`start_inside`) it starts at that element.
struct AxisSlice {
  AxisSlice(bool start_inside, int64_t size, int64_t start, int64_t end, int64_t step) {
    const int64_t least = step > 0 ? 0 : -1;
    const auto bound = [&](int64_t at) {
      return std::clamp(at < 0 ? at + size : at, least, size + least);
    };
    first = bound(start);
    if (first < 0 && size > 0 && start_inside) first = 0;
    const int64_t distance = step > 0 ? bound(end) - first : first - bound(end);
    count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  }

  int64_t first;
  int64_t count;
};

// `bounds` is the index of the first argument that holds a bound.
Shape infer_sliced(const InferContext& context, Shape shape, size_t bounds) {
  const Shape axes = bounded_axes(context.attrs, shape.rank(), context.args.size() - bounds);
  for (int i = 0; i < axes.rank(); ++i) {
    const int64_t step = slice_step(context.attrs, axes, i);
    const std::optional<int64_t> start = literal_integer(context, bounds + i);
    const std::optional<int64_t> end = literal_integer(context, bounds + axes.rank() + i);
    int64_t& size = shape[axes[i]];
    size = start && end && size >= 0
               ? AxisSlice(starts_inside(context.attrs), size, *start, *end, step).count
               : -1;
  }
  return shape;
}

struct SlicedBox {
  Shape shape;
  Window window;
};

SlicedBox sliced_box(const KernelContext& context, const Shape& whole, int bounds) {
  const Shape axes = bounded_axes(context.attrs(), whole.rank(), context.arg_count() - bounds);
  SlicedBox box{whole, {dense_strides(whole)}};
  for (int i = 0; i < axes.rank(); ++i) {
    const int64_t step = slice_step(context.attrs(), axes, i);
    const AxisSlice slice(starts_inside(context.attrs()), whole[axes[i]],
                          context.integer(bounds + i), context.integer(bounds + axes.rank() + i),
                          step);
    box.shape[axes[i]] = slice.count;
    box.window.first += slice.first * box.window.strides[axes[i]];
    if (slice.count > 1) box.window.strides[axes[i]] *= step;
  }
  return box;
}

// A contiguous box shares the tensor's buffer, unless it is so small a part that it would keep much
// more memory alive than it needs.
Tensor cut_box(KernelContext& context, const Tensor& x, const SlicedBox& box) {
  constexpr int64_t kMostWaste = 4;
  const Walk walk(box.shape, std::span(&box.window.strides, 1));
  const int64_t count = box.shape.count();
  const bool shares =
      count > 0 && walk.rank() == 1 && walk.steps(0)[0] == 1 && count * kMostWaste >= x.count();
  return shares ? view(x, box.shape, box.window.first)
                : copy_window(context, x, box.window, box.shape);
}

// For a contiguous slice of a vector.
void offer_slice(const ShortcutUse& use, Shortcut& out) {
  const Type& result = use.results[0];
  if (!is_plain(result.dtype()) || result.shape().rank() != 1 || use.args.size() != 3 ||
      slice_step(use.attrs, {0}, 0) != 1 || is_surely_large(result)) {
    return;
  }
  out.run = [like = result.shape(), bytes = element_bytes(result.dtype())](ShortCall& call) {
    const TensorBody& x = call.tensor(0);
    const auto [first, count] = AxisSlice(false, x.count, call.integer(1), call.integer(2), 1);
    if (count > ShortCall::kMostElements) return false;
    TensorBody& part = call.give_new(x.dtype, like, count);
    part.shape[0] = count;
    std::copy_n(static_cast<const std::byte*>(x.data) + first * bytes, count * bytes,
                static_cast<std::byte*>(part.data));
    call.charge(count);
    return true;
  };
}

void compute_slice_grad(KernelContext& context) {
  const Tensor& part = context.arg(0);
  const SlicedBox box = sliced_box(context, context.arg(1).shape(), 2);
  if (box.shape != part.shape()) {
    fail("the slice has the shape {}, not {}", to_string(box.shape), to_string(part.shape()));
  }
  Tensor result = zeroed(context, part.dtype(), context.arg(1).shape());
  copy_box(context.host(), box.shape, part, {dense_strides(box.shape)}, result, box.window);
  context.set(0, std::move(result));
}

void compute_slice_add(KernelContext& context) {
  const Tensor& part = context.arg(1);
  const SlicedBox box = sliced_box(context, context.arg(0).shape(), 2);
  if (box.shape != part.shape()) {
    fail("the slice has the shape {}, not {}", to_string(box.shape), to_string(part.shape()));
  }
  Tensor sum = context.take_writable(0);
  const Walk walk(box.shape, std::span(&box.window.strides, 1));
  const int64_t step = walk.steps(0)[0];
  visit_float(sum.dtype(), [&]<class T>() {
    T* first = writable_elements<T>(sum) + box.window.first;
    walk.rows(0, part.count(), [&](int64_t position, const Walk::Offsets& at, int64_t count) {
      const T* in = elements<T>(part) + position;
      T* out = first + at[0];
      if (step == 1) return scatter_stretch(Scatter::kAdd, in, count, out);
      for (int64_t i = 0; i < count; ++i) out[i * step] += in[i];
    });
  });
  context.set(0, std::move(sum));
}

void slice_gradient(Gradient& b) {
  BuiltinGradient& sums = BuiltinGradient::of(b);
  if (!sums.has_sum(0) || !sums.is_builtin("slice_add")) {
    return b.set(0, sluice::apply("slice_grad", with_args({b.grad()}, b, 0), b.attrs().all()));
  }
  b.set(0,
        sluice::apply("slice_add", with_args({sums.take_sum(0), b.grad()}, b, 1), b.attrs().all()));
}

Arg slice_bounds() { return {"starts_then_ends", Role::kInteger, Count::kMany}; }

std::vector<AttributeSpec> slice_attributes() {
  return {{"axes", AttributeKind::kInts},
          {"steps", AttributeKind::kInts},
          {"start_inside", AttributeKind::kInt}};
}

void add_slice_add_kernel(Registry& registry) {
  registry.add({
      .name = "slice_add",
      .doc = "x with `part` added to the given slice of x.",
      .args = {{"x", Role::kFloat}, {"part", Role::kFloat}, slice_bounds()},
      .attrs = slice_attributes(),
      .infer =
          [](const InferContext& context) {
            infer_sliced(context, context.args[0].shape(), 2);
            return std::vector{context.args[0]};
          },
      .compute = compute_slice_add,
      .gradient =
          [](Gradient& b) {
            b.set(1, sluice::apply("slice", with_args({b.grad()}, b, 2), b.attrs().all()));
            b.set(0, b.grad());
          },
      .effects = Effects::kNone,
  });
}

void add_box_kernels(Registry& registry) {
  const Arg bounds = slice_bounds();
  const std::vector<AttributeSpec> attrs = slice_attributes();
  registry.add_replaceable(add_slice_add_kernel);
  registry.add({
      .name = "slice",
      .doc = "x[start:end:step] on each of `axes`, or on the first axes. Negative bounds count "
             "from the end, and bounds out of range are clamped. With `start_inside`, a backward "
             "slice from before the first element starts at it, as in ONNX.",
      .args = {{"x", Role::kAny}, bounds},
      .attrs = attrs,
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(context.args[0].dtype(), infer_sliced(context, context.args[0].shape(), 1))};
      },
      .compute =
          [](KernelContext& context) {
            const Tensor& x = context.arg(0);
            context.set(0, cut_box(context, x, sliced_box(context, x.shape(), 1)));
          },
      .gradient = slice_gradient,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
      .shortcut = offer_slice,
  });
  registry.add({
      .name = "slice_grad",
      .doc = "Zeros in the shape of `like`, with x written to the given slice.",
      .args = {{"x", Role::kAny}, {"like", Role::kAny}, bounds},
      .attrs = attrs,
      .infer =
          [](const InferContext& context) {
            infer_sliced(context, context.args[1].shape(), 2);
            return std::vector{context.args[1]};
          },
      .compute = compute_slice_grad,
      .gradient =
          [](Gradient& b) {
            if (!b.needs(0)) return;
            b.set(0, sluice::apply("slice", with_args({b.grad()}, b, 2), b.attrs().all()));
          },
      .effects = Effects::kNone,
  });
}

std::vector<Type> infer_concat(const InferContext& context) {
  Shape shape = context.args[0].shape();
  const int axis = checked_axis(context.attrs.integer("axis"), shape.rank());
  for (const Type& part : std::span(context.args).subspan(1)) {
    const Shape& sizes = part.shape();
    if (sizes.rank() != shape.rank()) fail("the tensors must have one rank");
    for (int i = 0; i < shape.rank(); ++i) {
      if (i == axis) {
        const bool known = shape[i] >= 0 && sizes[i] >= 0;
        if (!known || __builtin_add_overflow(shape[i], sizes[i], &shape[i])) shape[i] = -1;
      } else if (sizes_match(shape[i], sizes[i])) {
        shape[i] = std::max(shape[i], sizes[i]);
      } else {
        fail("the tensors differ on axis {}, and so cannot be joined along axis {}", i, axis);
      }
    }
  }
  return {Type(context.args[0].dtype(), shape)};
}

void compute_concat(KernelContext& context) {
  const int axis = checked_axis(context.attrs().integer("axis"), context.arg(0).shape().rank());
  const std::span parts(&context.value(0), context.arg_count());
  context.set(0, concatenate(context, parts, axis, false));
}

// The size along `axis` of the joined parts; -1 if they differ on another axis, or the result is
// not small.
int64_t small_joined_size(const ShortCall& call, int axis) {
  const Shape& first = call.tensor(0).shape;
  int64_t size = 0, count = 0;
  for (int arg = 0; arg < call.arg_count(); ++arg) {
    const TensorBody& part = call.tensor(arg);
    for (int other = 0; other < first.rank(); ++other) {
      if (other != axis && part.shape[other] != first[other]) return -1;
    }
    size += part.shape[axis];
    count += part.count;
  }
  return count > 0 && count <= ShortCall::kMostElements ? size : -1;
}

template <class T>
bool concat_small(ShortCall& call, int axis) {
  const int64_t size = small_joined_size(call, axis);
  if (size < 0) return false;
  const Shape& like = call.tensor(0).shape;
  int64_t outer = 1, inner = 1;
  for (int other = 0; other < like.rank(); ++other) {
    if (other != axis) (other < axis ? outer : inner) *= like[other];
  }
  const int64_t row = size * inner;
  TensorBody& result = call.give_new(kDTypeOf<T>, like, outer * row);
  result.shape[axis] = size;
  T* out = static_cast<T*>(result.data);
  for (int arg = 0; arg < call.arg_count(); ++arg) {
    const T* in = static_cast<const T*>(call.tensor(arg).data);
    const int64_t stretch = call.tensor(arg).shape[axis] * inner;
    if (stretch == 1) {
      for (int64_t i = 0; i < outer; ++i) out[i * row] = in[i];
    } else {
      for (int64_t i = 0; i < outer; ++i) std::copy_n(in + i * stretch, stretch, out + i * row);
    }
    out += stretch;
  }
  call.charge(result.count);
  return true;
}

void offer_concat(const ShortcutUse& use, Shortcut& out) {
  const Type& joined = use.results[0];
  if (!is_plain(joined.dtype()) || is_surely_large(joined)) return;
  const int axis = checked_axis(use.attrs.integer("axis"), joined.shape().rank());
  visit_plain(joined.dtype(), [&]<class T>() {
    out.run = [axis](ShortCall& call) { return concat_small<T>(call, axis); };
  });
}

void concat_gradient(Gradient& b) {
  std::vector<Operand> args{b.grad()};
  for (int arg = 0; arg < b.arg_count(); ++arg) {
    args.emplace_back(apply("size", {b.arg(arg)}, b.attrs().all()));
  }
  const std::vector<Var> parts = apply_all("split", args, b.attrs().all());
  for (int arg = 0; arg < b.arg_count(); ++arg) {
    if (b.needs(arg)) b.set(arg, apply("reshape_like", {parts[arg], b.arg(arg)}));
  }
}

// Equal parts, of which the last ones are smaller if the size does not divide.
int64_t equal_part(int64_t size, int64_t parts, int64_t part) {
  if (size < 0) return -1;
  const int64_t each = size / parts + (size % parts == 0 ? 0 : 1);
  return std::clamp<int64_t>(size - part * each, 0, each);
}

std::vector<Type> infer_split(const InferContext& context) {
  const Type& x = context.args[0];
  const int axis = checked_axis(context.attrs.integer("axis"), x.shape().rank());
  const bool is_equal = context.attrs.has("num_outputs");
  if (is_equal == (context.args.size() > 1)) fail("it takes either sizes or num_outputs");
  const int64_t parts =
      is_equal ? context.attrs.integer("num_outputs") : std::ssize(context.args) - 1;
  if (parts < 1 || parts > limits::kSplitParts) {
    fail("there must be 1 to {} parts", limits::kSplitParts);
  }
  std::vector<Type> results;
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t size =
        is_equal ? equal_part(x.shape()[axis], parts, part) : literal_size(context, part + 1);
    results.emplace_back(x.dtype(), splice(x.shape(), axis, axis + 1, {size}));
  }
  return results;
}

void compute_split(KernelContext& context) {
  const Tensor& x = context.arg(0);
  const int axis = checked_axis(context.attrs().integer("axis"), x.shape().rank());
  const int64_t whole = x.shape()[axis];
  SlicedBox box{x.shape(), {dense_strides(x.shape())}};
  int64_t left = whole;
  for (int part = 0; part < context.result_count(); ++part) {
    const int64_t size = context.arg_count() > 1 ? context.integer(part + 1)
                                                 : equal_part(whole, context.result_count(), part);
    if (size < 0 || size > left || (part + 1 == context.result_count() && size < left)) {
      fail("the sizes must not be negative, and must add up to {}", whole);
    }
    box.shape[axis] = size;
    context.set(part, cut_box(context, x, box));
    box.window.first += size * box.window.strides[axis];
    left -= size;
  }
}

void split_gradient(Gradient& b) {
  const int64_t parts = b.arg_count() > 1 ? b.arg_count() - 1 : b.attrs().integer("num_outputs");
  std::vector<Operand> gradients;
  gradients.reserve(parts);
  for (int part = 0; part < parts; ++part) gradients.emplace_back(b.grad(part));
  b.set(0, sluice::apply("concat", gradients, {{"axis", b.attrs().integer("axis")}}));
}

}  // namespace

void add_slice_kernels(Registry& registry) {
  add_box_kernels(registry);
  registry.add({
      .name = "concat",
      .doc = "The tensors joined along `axis`. Their other sizes must agree.",
      .args = {{"first", Role::kAny}, {"others", Role::kAny, Count::kMany}},
      .attrs = {{"axis", AttributeKind::kInt, 0}},
      .infer = infer_concat,
      .compute = compute_concat,
      .gradient = concat_gradient,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
      .shortcut = offer_concat,
  });
  registry.add({
      .name = "split",
      .doc = "Cuts x along `axis` into parts of these sizes, or into `num_outputs` equal parts, of "
             "which the last is smaller if need be.",
      .args = {{"x", Role::kAny}, {"sizes", Role::kInteger, Count::kMany}},
      .attrs = {{"axis", AttributeKind::kInt, 0}, {"num_outputs", AttributeKind::kInt}},
      .infer = infer_split,
      .compute = compute_split,
      .gradient = split_gradient,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice
