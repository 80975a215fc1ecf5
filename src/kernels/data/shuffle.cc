// What a shuffle buffer needs to take constant time for each item.
#include "kernels/list/lists.h"
#include "kernels/random/generator.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shortcut.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

int64_t drawn_index(const auto& call) {
  const int64_t count = call.integer(0);
  if (count < 1) fail("the count is {}, but must be at least 1", count);
  return static_cast<int64_t>(Random(random_key(call, 1)).below(count));
}

void replace_in_list(KernelContext& context) {
  const int64_t position = checked_index(context.integer(2), std::ssize(context.value(0).items()));
  writable_items(context.untaken(0))[position] = context.take(1);
  context.set(0, context.take(0));
}

}  // namespace

void add_shuffle_kernels(Registry& registry) {
  registry.add({
      .name = "random_index",
      .doc = "An INT64 from 0 up to but excluding `count`.",
      .args = {{"count", Role::kInteger}, {"keys", Role::kInteger, Count::kMany}},
      .infer = [](const InferContext&) { return std::vector<Type>{DType::kInt64}; },
      .compute = [](KernelContext& context) { context.set(0, drawn_index(context)); },
      .effects = Effects::kReadsRun,
      .shortcut =
          [](const ShortcutUse&, Shortcut& out) {
            out = instruction_shortcut([](ShortCall& call) { return drawn_index(call); });
          },
  });
  registry.add({
      .name = "sequence_replace",
      .doc = "The list with `item` in the place of the one at `position`, which counts from the "
             "end if negative.",
      .args = {{"list", Role::kList}, {"item", Role::kItem}, {"position", Role::kInteger}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {widen(context.args[0], Type::list(context.args[1]))};
      },
      .compute = replace_in_list,
      .gradient = replace_gradient,
      .effects = Effects::kNone,
      .updates_all_or_nothing = true,
  });
}

}  // namespace sluice
