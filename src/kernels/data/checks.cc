// Kernels that stages use to refuse what they cannot work with, in words that a user can act on.
#include "base/text.h"
#include "kernels/kernel.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shortcut.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

void check_integer_range(const CheckedAttributes& attrs, int64_t value, int64_t least,
                         std::optional<int64_t> most) {
  if (value >= least && value <= most.value_or(value)) return;
  if (most == least) fail("{} is {}, but must be {}", attrs.text("what"), value, least);
  fail("{} is {}, but must be {}", attrs.text("what"), value,
       most ? fmt::format("from {} to {}", least, *most) : fmt::format("at least {}", least));
}

int64_t checked_value(const CheckedAttributes& attrs, const auto& call) {
  const int64_t value = call.integer(0);
  check_integer_range(attrs, value, call.integer(1),
                      call.arg_count() > 2 ? std::optional(call.integer(2)) : std::nullopt);
  return value;
}

void offer_check_range(const ShortcutUse& use, Shortcut& out) {
  out = instruction_shortcut(
      [attrs = use.attrs](const ShortCall& call) { return checked_value(attrs, call); });
}

Type with_stated_shape(const CheckedAttributes& attrs, DType dtype, const Shape& given) {
  Shape stated(attrs.integers("shape"));
  if (!compatible(Type(dtype, given), Type(dtype, stated))) {
    fail("the shape is {}, but must be {}", to_string(given), to_string(stated));
  }
  for (int axis = 0; axis < stated.rank(); ++axis) {
    stated[axis] = std::max(stated[axis], given[axis]);
  }
  return {dtype, stated};
}

std::vector<Type> infer_checked_shape(const InferContext& context) {
  return {with_stated_shape(context.attrs, context.args[0].dtype(), context.args[0].shape())};
}

void check_shape(KernelContext& context) {
  with_stated_shape(context.attrs(), context.arg(0).dtype(), context.arg(0).shape());
  context.set(0, context.take(0));
}

// Merges the next tensor's first size into `rows`, the common size so far.
int64_t common_rows(int64_t rows, const Shape& shape) {
  if (shape.rank() == 0) fail("a scalar has no rows");
  if (!sizes_match(rows, shape[0])) {
    fail("one tensor has {} but another has {}", counted(rows, "row"), shape[0]);
  }
  return std::max(rows, shape[0]);
}

std::vector<Type> infer_row_count(const InferContext& context) {
  int64_t rows = -1;
  for (const Type& type : context.args) rows = common_rows(rows, type.shape());
  return {DType::kInt64};
}

void count_rows(KernelContext& context) {
  int64_t rows = -1;
  for (int arg = 0; arg < context.arg_count(); ++arg) {
    rows = common_rows(rows, context.arg(arg).shape());
  }
  context.set(0, rows);
}

}  // namespace

void add_check_kernels(Registry& registry) {
  registry.add({
      .name = "check_range",
      .doc = "Returns the value as INT64, and fails if it is out of bounds. `what` names the value "
             "in the error message.",
      .args = {{"value", Role::kInteger},
               {"least", Role::kInteger},
               {"most", Role::kInteger, Count::kOptional}},
      .attrs = {{"what", AttributeKind::kString, "the value"}},
      .infer = [](const InferContext&) { return std::vector<Type>{DType::kInt64}; },
      .compute =
          [](KernelContext& context) { context.set(0, checked_value(context.attrs(), context)); },
      .effects = Effects::kNone,
      .shortcut = offer_check_range,
  });
  registry.add({
      .name = "check_shape",
      .doc = "The tensor itself. It fails unless its sizes are `shape`, where -1 is any size.",
      .args = {{"x", Role::kAny}},
      .attrs = {{"shape", AttributeKind::kInts}},
      .infer = infer_checked_shape,
      .compute = check_shape,
      .gradient = [](Gradient& backward) { backward.set(0, backward.grad()); },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  registry.add({
      .name = "row_count",
      .doc = "The size of the tensors' first axis, as INT64. Fails if their first sizes differ.",
      .args = {{"first", Role::kTensor}, {"others", Role::kTensor, Count::kMany}},
      .infer = infer_row_count,
      .compute = count_rows,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  registry.add({
      .name = "warn",
      .doc = "Logs `message` as a warning.",
      .attrs = {{.name = "message", .kind = AttributeKind::kString, .required = true}},
      .infer = [](const InferContext&) { return std::vector<Type>(); },
      .compute = [](KernelContext& c) { c.host().warn(c.attrs().text("message")); },
  });
}

}  // namespace sluice
