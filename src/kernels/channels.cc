// Kernels that look at channels without passing a message.
#include "base/fail.h"
#include "kernels/context.h"
#include "kernels/registry.h"

namespace sluice {
namespace {

auto of_channels(DType result) {
  return [result](const InferContext& context) {
    for (const Type& type : context.args) {
      if (type.kind() != Type::Kind::kChannel) fail("{} is not a channel", to_string(type));
      if (type == context.args[0]) continue;
      fail("a {} is never a {}", to_string(context.args[0]), to_string(type));
    }
    return std::vector<Type>{result};
  };
}

}  // namespace

void add_channel_kernels(Registry& registry) {
  const Arg channel{"channel", Role::kValue};
  registry.add({
      .name = "channel_length",
      .doc = "How many messages the channel holds just now, as INT64.",
      .args = {channel},
      .infer = of_channels(DType::kInt64),
      .compute = [](KernelContext& c) { c.set(0, c.host().fill_of(c.value(0)).length); },
  });
  registry.add({
      .name = "channel_capacity",
      .doc = "How many messages the channel can hold, as INT64.",
      .args = {channel},
      .infer = of_channels(DType::kInt64),
      .compute = [](KernelContext& c) { c.set(0, c.host().fill_of(c.value(0)).capacity); },
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "channel_equal",
      .doc = "Whether the two are handles of one channel.",
      .args = {{"a", Role::kValue}, {"b", Role::kValue}},
      .infer = of_channels(DType::kBool),
      .compute =
          [](KernelContext& c) {
            c.set(0, Access::object(c.value(0)) == Access::object(c.value(1)));
          },
      .effects = Effects::kNone,
  });
}

}  // namespace sluice
