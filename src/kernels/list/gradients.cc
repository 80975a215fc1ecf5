// The gradient of a list is a list of its items' gradients. No rule reads the list itself, which a
// loop would then have to keep for every iteration.
#include "kernels/math/gradients.h"

#include "kernels/builtin_gradient.h"
#include "kernels/list/lists.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

Var position_argument(Gradient& b, int arg) {
  return apply("cast", {b.arg(arg)}, {{"to", DType::kInt64}});
}

const Type& float_item(const Type& list) {
  const Type& item = list.elements()[0];
  if (!item.is_tensor() || !is_float(item.dtype())) fail("the items must be tensors of floats");
  return item;
}

void add_to_item(KernelContext& context, Value& item, const Tensor& more) {
  if (item.tensor().shape() != more.shape()) {
    fail("the shapes {} and {} differ", to_string(item.tensor().shape()), to_string(more.shape()));
  }
  Tensor sum = context.allocate(more.dtype(), more.shape());
  visit_if<is_float>(more.dtype(), [&]<class T>() {
    const T *a = elements<T>(item.tensor()), *b = elements<T>(more);
    T* out = writable_elements<T>(sum);
#pragma omp simd
    for (int64_t i = 0; i < more.count(); ++i) out[i] = static_cast<T>(a[i] + b[i]);
  });
  item = std::move(sum);
}

void add_at_position(KernelContext& context) {
  const int64_t position =
      list_position(context.integer(2), context.value(0).items().size(), false);
  Value list = context.take(0);
  add_to_item(context, writable_items(list)[position], context.arg(1));
  context.set(0, std::move(list));
}

void add_lists(KernelContext& context) {
  Value list = context.take(0);
  const std::span<const Value> more = context.value(1).items();
  if (list.items().size() != more.size()) {
    fail("the lists have {} and {}", list.items().size(), counted(more.size(), "item"));
  }
  std::vector<Value>& items = writable_items(list);
  for (size_t i = 0; i < more.size(); ++i) add_to_item(context, items[i], more[i].tensor());
  context.set(0, std::move(list));
}

void append_like(KernelContext& context) {
  Value list = context.take(0);
  std::vector<Value>& items = writable_items(list, 1);
  const bool repeats = !items.empty() && items.back().tensor().shape() == context.arg(1).shape();
  items.push_back(repeats ? items.back() : context.take(1));
  context.set(0, std::move(list));
}

// The rank is an attribute because an empty list does not reveal it.
void list_shapes(KernelContext& context) {
  const std::span<const Value> items = context.value(0).items();
  const int rank = static_cast<int>(context.attrs().integer("rank"));
  Tensor shapes = context.allocate(DType::kInt64, {std::ssize(items), rank});
  int64_t* out = writable_elements<int64_t>(shapes);
  for (const Value& item : items) out = std::ranges::copy(item.tensor().shape(), out).out;
  context.set(0, std::move(shapes));
}

void list_of_zeros(KernelContext& context) {
  const Tensor& shapes = context.arg(0);
  const int64_t length = shapes.shape()[0], rank = shapes.shape()[1];
  Value list = Value::list({});
  std::vector<Value>& items = writable_items(list, length);
  Tensor zeros;
  for (int64_t i = 0; i < length; ++i) {
    const Shape shape(std::span(elements<int64_t>(shapes) + i * rank, rank));
    if (!zeros.has_value() || zeros.shape() != shape) {
      zeros = zeroed(context, context.attrs().dtype("dtype"), shape);
    }
    items.emplace_back(zeros);
  }
  context.host().charge(length);
  context.set(0, std::move(list));
}

}  // namespace

void construct_gradient(Gradient& b) {
  for (int arg = 0; arg < b.arg_count(); ++arg) b.set(arg, apply("sequence_at", {b.grad(), arg}));
}

void insert_gradient(Gradient& b) {
  const auto place = [&]() -> Operand {
    if (b.arg_count() < 3) return -1;
    const Var given = position_argument(b, 2);
    const Var is_from_end = given < 0;
    return apply("where", {is_from_end, given - 1, given});
  };
  const Operand position = place();
  b.set(1, apply("sequence_at", {b.grad(), position}));
  b.set(0, apply("sequence_erase", {b.grad(), position}));
}

void item_gradient(Gradient& b) {
  if (!b.needs(0)) return;
  b.set(0, apply("sequence_add_at", {BuiltinGradient::of(b).take_sum(0), b.grad(), b.arg(1)}));
}

void erase_gradient(Gradient& b) {
  BuiltinGradient& forward = BuiltinGradient::of(b);
  if (b.arg_count() == 1) {
    const Var zeros = zeros_shaped_as(forward.derive("sequence_at", {0}, {-1}, {}));
    return b.set(0, apply("sequence_insert", {b.grad(), zeros}));
  }
  const Var zeros = zeros_shaped_as(forward.derive("sequence_at", {0, 1}, {}, {}));
  const Var given = position_argument(b, 1);
  const Var from_end = given + apply("sequence_length", {b.grad()}) + 1;
  b.set(0,
        apply("sequence_insert", {b.grad(), zeros, apply("where", {given < 0, from_end, given})}));
}

void replace_gradient(Gradient& b) {
  b.set(1, apply("sequence_at", {b.grad(), b.arg(2)}));
  if (!b.needs(0)) return;
  const Var old = BuiltinGradient::of(b).derive("sequence_at", {0, 2}, {}, {});
  b.set(0, apply("sequence_replace", {b.grad(), zeros_shaped_as(old), b.arg(2)}));
}

void join_gradient(Gradient& b) {
  const int64_t axis = b.attrs().integer("axis");
  if (b.attrs().flag("new_axis")) {
    return b.set(0, apply("split_to_sequence", {b.grad()}, {{"axis", axis}, {"keepdims", 0}}));
  }
  const Var shapes = BuiltinGradient::of(b).derive("sequence_shapes", {0}, {},
                                                   {{"rank", b.grad().type().shape().rank()}});
  const Var sizes = apply("gather", {shapes, axis}, {{"axis", 1}});
  b.set(0, apply("split_to_sequence", {b.grad(), sizes}, {{"axis", axis}}));
}

void add_list_gradient_kernels(Registry& registry) {
  const Arg list{"list", Role::kList};
  registry.add({
      .name = "sequence_add",
      .doc = "Adds two lists of float tensors item by item. Corresponding items must have equal "
             "shapes.",
      .args = {{"a", Role::kList}, {"b", Role::kList}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        float_item(context.args[0]);
        if (!compatible(context.args[0], context.args[1])) fail("the lists must have one type");
        return {context.args[0]};
      },
      .compute = add_lists,
      .gradient =
          [](Gradient& b) {
            for (const int arg : {0, 1}) b.set(arg, b.grad());
          },
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "sequence_add_at",
      .doc = "The list with `item` added to the float tensor at `position`. The two must have the "
             "same shape.",
      .args = {list, {"item", Role::kItem}, {"position", Role::kInteger}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        float_item(context.args[0]);
        return {context.args[0]};
      },
      .compute = add_at_position,
      .gradient =
          [](Gradient& b) {
            b.set(1, apply("sequence_at", {b.grad(), b.arg(2)}));
            b.set(0, b.grad());
          },
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "sequence_insert_like",
      .doc = "Appends a tensor with the shape of `item`: the list's last tensor again if it has "
             "that shape, and otherwise `item`.",
      .args = {list, {"item", Role::kItem}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        if (!context.args[1].is_tensor()) fail("the items must be tensors");
        return {widen(context.args[0], Type::list(context.args[1]))};
      },
      .compute = append_like,
      // Only the items' shapes are used, so `item` gets no gradient.
      .gradient = [](Gradient& b) { b.set(0, apply("sequence_erase", {b.grad()})); },
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "sequence_shapes",
      .doc =
          "The sizes of a list's tensors, which have this `rank`, as the rows of an INT64 matrix.",
      .args = {list},
      .attrs = {{.name = "rank", .kind = AttributeKind::kInt, .required = true}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        const Type& item = context.args[0].elements()[0];
        const int64_t rank = context.attrs.integer("rank");
        if (!item.is_tensor() || item.shape().rank() != rank) {
          fail("the items must be tensors of rank {}", rank);
        }
        return {Type(DType::kInt64, {-1, rank})};
      },
      .compute = list_shapes,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "sequence_zeros",
      .doc = "A list with a tensor of zeros for each row of sizes in `shapes`.",
      .args = {{.name = "shapes", .role = Role::kTensor, .dtype = DType::kInt64}},
      .attrs = {{"dtype", AttributeKind::kDType, DType::kFloat32}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        const Shape& shapes = context.args[0].shape();
        if (shapes.rank() != 2 || shapes[1] < 0 || shapes[1] > Shape::kMaxRank) {
          fail("shapes must be a matrix of a known width, up to {}", Shape::kMaxRank);
        }
        const Shape open(std::vector<int64_t>(shapes[1], -1));
        return {Type::list(Type(context.attrs.dtype("dtype"), open))};
      },
      .compute = list_of_zeros,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice
