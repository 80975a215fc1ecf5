#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "compiler/views/labels.h"
#include "kernels/registry.h"
#include "kernels/user/body.h"
#include "sluice/inspect.h"

namespace sluice {
namespace {

std::string role_text(const Arg& arg) {
  switch (arg.role) {
    case Role::kAny:
      return "any";
    case Role::kNumber:
      return "number";
    case Role::kFloat:
      return "float";
    case Role::kTensor:
      return arg.dtype ? std::string(to_string(*arg.dtype)) : "tensor";
    case Role::kBool:
      return "BOOL";
    case Role::kIntegers:
      return "integers";
    case Role::kInteger:
      return "integer";
    case Role::kReal:
      return "real";
    case Role::kText:
      return "text";
    case Role::kList:
      return "list";
    case Role::kItem:
      return "item";
    case Role::kResource:
      return "resource<" + arg.resource + ">";
    case Role::kValue:
      break;
  }
  return "value";
}

const char* attribute_kind_text(AttributeKind kind) {
  switch (kind) {
    case AttributeKind::kInt:
      return "int";
    case AttributeKind::kInts:
      return "ints";
    case AttributeKind::kFloat:
      return "float";
    case AttributeKind::kFloats:
      return "floats";
    case AttributeKind::kString:
      return "string";
    case AttributeKind::kStrings:
      return "strings";
    case AttributeKind::kDType:
      break;
  }
  return "dtype";
}

std::string signature_text(const Kernel& kernel) {
  std::string text = kernel.name + "(";
  for (const Arg& arg : kernel.args) {
    const char* count = arg.count == Count::kOne ? "" : arg.count == Count::kMany ? "..." : "?";
    text += (&arg == kernel.args.data() ? "" : ", ") + arg.name + count + ": " + role_text(arg);
  }
  for (const AttributeSpec& attr : kernel.attrs) {
    text += (&attr == kernel.attrs.data() ? "; " : ", ") + attr.name +
            (attr.required || attr.fallback ? ": " : "?: ") + attribute_kind_text(attr.kind);
    if (attr.fallback) text += " = " + attribute_text(*attr.fallback);
  }
  return text + ")";
}

}  // namespace

std::vector<KernelSummary> list_kernels(const Kernels& kernels) {
  std::vector<KernelSummary> summaries;
  for (const auto& [name, kernel] : KernelsBody::registry_of(kernels)->kernels()) {
    summaries.push_back({name, signature_text(*kernel), kernel->doc,
                         static_cast<bool>(kernel->gradient), kernel->blocking, kernel->effects});
  }
  return summaries;
}

KernelSummary find_kernel(const Kernels& kernels, std::string_view name) {
  const std::vector<KernelSummary> all = list_kernels(kernels);
  const auto found = std::ranges::find(all, name, &KernelSummary::name);
  if (found != all.end()) return *found;
  fail<InvalidInput>("there is no kernel {}{}", quote(name),
                     suggest(name, all, &KernelSummary::name));
}

}  // namespace sluice
