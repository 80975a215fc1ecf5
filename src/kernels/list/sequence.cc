#include "base/text.h"
#include "kernels/list/lists.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "kernels/shortcut.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// The work of changing the list at `position`: a shared list is copied, and later items shift.
void charge_list_change(KernelContext& context, int64_t position) {
  constexpr int64_t kWorkPerCopiedItem = 16;  // Each takes two atomic writes.
  const int64_t length = std::ssize(context.value(0).items());
  const bool shared = !Access::object(context.value(0))->unique();
  context.host().charge(shared ? length * kWorkPerCopiedItem : length - position);
}

std::vector<Type> infer_empty_list(const InferContext& context) {
  const CheckedAttributes& attrs = context.attrs;
  const std::optional<Type> known = context.assigned.empty() ? std::nullopt : context.assigned[0];
  const Type* item =
      known && known->kind() == Type::Kind::kList ? known->elements().data() : nullptr;
  DType dtype = item != nullptr && item->is_tensor() ? item->dtype() : DType::kFloat32;
  if (attrs.has("dtype")) {
    dtype = attrs.dtype("dtype");
    if (item != nullptr && (!item->is_tensor() || item->dtype() != dtype)) item = nullptr;
  }
  if (item != nullptr && !attrs.has("shape")) return {*known};
  const Shape shape(attrs.integers("shape"));
  for (const int64_t size : shape) {
    if (size < -1) fail("the shape {} has a size below -1", to_string(shape));
  }
  return {Type::list(Type(dtype, shape))};
}

std::vector<Type> infer_constructed_list(const InferContext& context) {
  Type item = context.args[0];
  for (const Type& other : context.args) item = widen(item, other);
  return {Type::list(item)};
}

void construct_list(KernelContext& context) {
  std::vector<Value> items(context.arg_count());
  for (int arg = 0; arg < context.arg_count(); ++arg) items[arg] = context.take(arg);
  context.set(0, Value::list(std::move(items)));
}

void insert_in_list(KernelContext& context) {
  const size_t length = context.value(0).items().size();
  const int64_t position = context.arg_count() > 2 ? list_position(context.integer(2), length, true)
                                                   : static_cast<int64_t>(length);
  charge_list_change(context, position);
  std::vector<Value>& items = writable_items(context.untaken(0), 1);
  items.insert(items.begin() + position, context.take(1));
  context.set(0, context.take(0));
}

void erase_from_list(KernelContext& context) {
  const int64_t position = list_position(context.arg_count() > 1 ? context.integer(1) : -1,
                                         context.value(0).items().size(), false);
  charge_list_change(context, position);
  std::vector<Value>& items = writable_items(context.untaken(0));
  items.erase(items.begin() + position);
  context.set(0, context.take(0));
}

void read_from_list(KernelContext& context) {
  const std::span<const Value> items = context.value(0).items();
  context.set(0, items[list_position(context.integer(1), items.size(), false)]);
}

std::vector<Value>& items_of(const ShortCall& call) {
  return static_cast<detail::ListBody*>(call.word(0).object)->items;
}

void offer_item(const ShortcutUse& use, Shortcut& out) {
  const bool is_word = use.results[0].is_scalar() && is_plain(use.results[0].dtype());
  out.is_instruction = true;
  out.run = [is_word](ShortCall& call) {
    const std::vector<Value>& items = items_of(call);
    const Value& item = items[list_position(call.integer(1), items.size(), false)];
    call.give(is_word ? load_word(item.tensor().dtype(), elements(item.tensor()))
                      : Word{.object = Access::leak(item)});
    return true;
  };
}

void offer_append(const ShortcutUse& use, Shortcut& out) {
  if (use.args.size() > 2) return;
  const Type& type = use.args[1];
  out.is_instruction = true;
  out.run = [kind = type.kind(), dtype = type.dtype(),
             is_word = type.is_scalar() && is_plain(type.dtype())](ShortCall& call) {
    std::vector<Value>& items = items_of(call);
    if (!call.owns(0) || items.size() == items.capacity()) return false;
    items.push_back(Access::adopt(kind, is_word ? call.box(1, dtype) : call.keep(1)));
    call.give({.object = call.keep(0)});
    return true;
  };
}

void offer_erase_last(const ShortcutUse& /*use*/, Shortcut& out) {
  out.is_instruction = true;
  out.run = [](ShortCall& call) {
    std::vector<Value>& items = items_of(call);
    const int64_t position = call.arg_count() > 1 ? call.integer(1) : -1;
    const bool is_last = position == -1 || position == std::ssize(items) - 1;
    if (!call.owns(0) || items.empty() || !is_last) return false;
    call.release(std::move(items.back()));
    items.pop_back();
    call.give({.object = call.keep(0)});
    return true;
  };
}

void offer_length(const ShortcutUse& /*use*/, Shortcut& out) {
  out = instruction_shortcut([](ShortCall& call) { return int64_t{std::ssize(items_of(call))}; });
}

int joining_axis(const CheckedAttributes& attrs, int rank) {
  return checked_axis(attrs.integer("axis"), rank + (attrs.flag("new_axis") ? 1 : 0));
}

std::vector<Type> infer_joined_list(const InferContext& context) {
  const Type& item = context.args[0].elements()[0];
  if (!item.is_tensor()) fail("only a list of tensors can be joined");
  const int axis = joining_axis(context.attrs, item.shape().rank());
  const int last = context.attrs.flag("new_axis") ? axis : axis + 1;
  return {Type(item.dtype(), splice(item.shape(), axis, last, {-1}))};
}

void join_list(KernelContext& context) {
  const std::span<const Value> items = context.value(0).items();
  if (items.empty()) fail("the list is empty");
  context.host().charge(std::ssize(items));
  const int axis = joining_axis(context.attrs(), items[0].tensor().shape().rank());
  context.set(0, concatenate(context, items, axis, context.attrs().flag("new_axis")));
}

}  // namespace

void add_sequence_kernels(Registry& registry) {
  const Arg list{"list", Role::kList};
  const Arg optional_position{"position", Role::kInteger, Count::kOptional};
  registry.add({
      .name = "sequence_empty",
      .doc = "An empty list. If `dtype` or `shape` is not given, it is inferred from the list's "
             "later uses; the default is a list of FLOAT32 scalars.",
      .attrs = {{"dtype", AttributeKind::kDType}, {"shape", AttributeKind::kInts}},
      .infer = infer_empty_list,
      .compute = [](KernelContext& context) { context.set(0, Value::list({})); },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  registry.add({
      .name = "sequence_construct",
      .doc = "A list of these tensors, whose sizes may differ, or of these channels.",
      .args = {{"first", Role::kItem}, {"others", Role::kItem, Count::kMany}},
      .infer = infer_constructed_list,
      .compute = construct_list,
      .gradient = construct_gradient,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  registry.add({
      .name = "sequence_insert",
      .doc = "The list with `item` before `position`, which counts from the end if negative. "
             "Without a position it appends, in constant time.",
      .args = {list, {"item", Role::kItem}, optional_position},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {widen(context.args[0], Type::list(context.args[1]))};
      },
      .compute = insert_in_list,
      .gradient = insert_gradient,
      .effects = Effects::kNone,
      .shortcut = offer_append,
      .updates_all_or_nothing = true,
  });
  registry.add({
      .name = "sequence_at",
      .doc = "The item at `position`, which counts from the end if negative.",
      .args = {list, {"position", Role::kInteger}},
      .infer = [](const InferContext& context) { return context.args[0].elements(); },
      .compute = read_from_list,
      .gradient = item_gradient,
      .effects = Effects::kNone,
      .shortcut = offer_item,
  });
  registry.add({
      .name = "sequence_erase",
      .doc = "The list without the item at `position`, or without its last.",
      .args = {list, optional_position},
      .infer = [](const InferContext& context) { return std::vector{context.args[0]}; },
      .compute = erase_from_list,
      .gradient = erase_gradient,
      .effects = Effects::kNone,
      .shortcut = offer_erase_last,
      .updates_all_or_nothing = true,
  });
  registry.add({
      .name = "sequence_length",
      .doc = "The number of items, as INT64.",
      .args = {list},
      .infer = [](const InferContext&) { return std::vector<Type>{DType::kInt64}; },
      .compute =
          [](KernelContext& context) {
            context.set(0, int64_t{std::ssize(context.value(0).items())});
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
      .shortcut = offer_length,
  });
  registry.add({
      .name = "concat_from_sequence",
      .doc = "The list's tensors joined along `axis`, or stacked along a new one with `new_axis`. "
             "An empty list fails.",
      .args = {list},
      .attrs = {{"axis", AttributeKind::kInt, 0}, {"new_axis", AttributeKind::kInt, 0}},
      .infer = infer_joined_list,
      .compute = join_list,
      .gradient = join_gradient,
      .effects = Effects::kNone,
  });
  registry.add_replaceable(add_list_split_kernel);
  registry.add_replaceable(add_list_gradient_kernels);
}

}  // namespace sluice
