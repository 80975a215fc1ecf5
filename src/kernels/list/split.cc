// ONNX's SplitToSequence.
#include <algorithm>

#include "kernels/list/lists.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"

namespace sluice {
namespace {

bool drops_axis(const CheckedAttributes& attrs, size_t args) {
  return args == 1 && !attrs.flag("keepdims");
}

std::vector<Type> infer_split_list(const InferContext& context) {
  const Type& x = context.args[0];
  const int axis = checked_axis(context.attrs.integer("axis"), x.shape().rank());
  const bool has_sizes = context.args.size() > 1;
  if (has_sizes && context.args[1].shape().rank() > 1) fail("split must be a scalar or a vector");
  const Shape kept =
      drops_axis(context.attrs, context.args.size()) ? Shape() : Shape{has_sizes ? -1 : 1};
  return {Type::list(Type(x.dtype(), splice(x.shape(), axis, axis + 1, kept)))};
}

// Parts that lie in one stretch share the buffer.
void split_into_list(KernelContext& context) {
  const Tensor& x = context.arg(0);
  const int axis = checked_axis(context.attrs().integer("axis"), x.shape().rank());
  const AroundAxis around(x.shape(), axis);
  const Tensor sizes = context.arg_count() > 1 ? as_int64(context.arg(1)) : Tensor(int64_t{1});
  const std::span<const int64_t> given = sizes.values<int64_t>();
  const bool is_even = sizes.shape().rank() == 0;
  if (is_even && given[0] < 1) fail("the size of the parts must be above 0, not {}", given[0]);
  const int64_t parts =
      is_even ? around.size / given[0] + (around.size % given[0] > 0 ? 1 : 0) : std::ssize(given);
  Value list = Value::list({});
  std::vector<Value>& items = writable_items(list, parts);
  Window window{dense_strides(x.shape())};
  int64_t left = around.size;
  for (int64_t part = 0; part < parts; ++part) {
    const int64_t size = is_even ? std::min(given[0], left) : given[part];
    if (size < 0 || size > left) break;
    const Shape box = splice(x.shape(), axis, axis + 1, {size});
    const Shape shape =
        drops_axis(context.attrs(), context.arg_count()) ? splice(box, axis, axis + 1, {}) : box;
    items.emplace_back(around.outer == 1 && box.count() > 0
                           ? view(x, shape, window.first)
                           : view(copy_window(context, x, window, box), shape));
    window.first += size * around.inner;
    left -= size;
  }
  if (left > 0 || std::ssize(items) < parts) {
    fail("the sizes must not be negative, and must add up to {}", around.size);
  }
  context.host().charge(parts);
  context.set(0, std::move(list));
}

// An empty list cannot be joined, so one part is appended, which is either empty or sliced off
// afterwards.
void split_list_gradient(Gradient& b) {
  const int64_t axis = b.attrs().integer("axis");
  const Attributes axes{{"axes", std::vector{axis}}};
  const bool stacks = drops_axis(b.attrs(), b.arg_count());
  const Var none = apply("slice", {apply("stop_gradient", {b.arg(0)}), 0, 0}, axes);
  const Var spare =
      stacks ? apply("reduce_sum", {none}, {{"axes", std::vector{axis}}, {"keepdims", 0}}) : none;
  const Var whole = apply("concat_from_sequence", {apply("sequence_insert", {b.grad(), spare})},
                          {{"axis", axis}, {"new_axis", stacks}});
  b.set(0, stacks ? apply("slice", {whole, 0, -1}, axes) : whole);
}

}  // namespace

void add_list_split_kernel(Registry& registry) {
  registry.add({
      .name = "split_to_sequence",
      .doc = "Splits x along `axis` into a list. `split` is a vector of the parts' sizes, or one "
             "size for all parts. Without `split`, each part has size 1 on that axis, which is "
             "dropped if `keepdims` is 0.",
      .args = {{"x", Role::kAny}, {"split", Role::kIntegers, Count::kOptional}},
      .attrs = {{"axis", AttributeKind::kInt, 0}, {"keepdims", AttributeKind::kInt, 1}},
      .infer = infer_split_list,
      .compute = split_into_list,
      .gradient = split_list_gradient,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice
