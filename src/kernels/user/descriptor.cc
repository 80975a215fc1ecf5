// What the verifier and the passes assume of any kernel's descriptor.
#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "kernels/signature.h"
#include "kernels/user/guard.h"
#include "kernels/widened.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// A host can cast any number to an enum.
template <class Enum>
void check_enumerator(Enum value, Enum last, std::string_view what) {
  if (value < Enum{} || value > last) fail("{} is not {}", static_cast<int>(value), what);
}

template <class Spec>
void check_each_spec(const std::vector<Spec>& specs, std::string_view noun,
                     FunctionRef<void(const Spec&)> check) {
  std::set<std::string_view> names;
  for (const Spec& spec : specs) {
    if (spec.name.empty()) fail("{} {} needs a name", noun, names.size());
    try {
      if (!names.insert(spec.name).second) fail("it is declared twice");
      check(spec);
    } catch (const Error& error) {
      fail("{} {}: {}", noun, quote(spec.name), error.what());
    }
  }
}

void check_arg_spec(const Arg& arg, Count before, Effects effects, const Registry& registry) {
  check_enumerator(arg.role, Role::kValue, "a role");
  check_enumerator(arg.count, Count::kMany, "a count");
  if (before == Count::kMany) fail("nothing may follow an argument with the count kMany");
  if (arg.count < before) fail("it follows an optional argument, so it must be optional too");
  if (arg.dtype) {
    row_of(*arg.dtype);
    if (arg.role != Role::kTensor) fail("only the role kTensor takes a dtype");
  }
  if (arg.role == Role::kResource) {
    registry.resource(arg.resource);
    if (effects != Effects::kAny) fail("it is a resource, so the kernel's effects must be kAny");
  } else if (!arg.resource.empty()) {
    fail("only the role kResource takes a kind of resource");
  }
}

void check_attr_spec(const AttributeSpec& spec) {
  check_enumerator(spec.kind, AttributeKind::kDType, "a kind of attribute");
  if (!spec.fallback) return;
  if (spec.required) fail("it is required, so it cannot have a fallback");
  const Attribute fallback = checked_attribute(spec, *spec.fallback);
  if (fallback.dtype) row_of(*fallback.dtype);
}

}  // namespace

void check_descriptor(const Kernel& kernel, const Registry& registry) {
  if (!kernel.infer) fail("it needs `infer`");
  if (!kernel.compute) fail("it needs `compute`");
  check_enumerator(kernel.effects, Effects::kAny, "a kind of effects");
  if (kernel.blocking && kernel.effects != Effects::kAny) {
    fail("it is blocking, so its effects must be kAny");
  }
  Count before = Count::kOne;
  check_each_spec<Arg>(kernel.args, "argument", [&](const Arg& arg) {
    check_arg_spec(arg, std::exchange(before, arg.count), kernel.effects, registry);
  });
  check_each_spec<AttributeSpec>(kernel.attrs, "attribute",
                                 [](const AttributeSpec& spec) { check_attr_spec(spec); });
  for (const DType dtype : kernel.dtypes) row_of(dtype);
  if (!kernel.dtypes.empty() && std::ranges::none_of(kernel.args, follows_dtypes, &Arg::role)) {
    fail("it lists dtypes, but no argument has the role kAny, kNumber or kFloat");
  }
}

}  // namespace sluice
