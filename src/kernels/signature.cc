#include "kernels/signature.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "kernels/map/kind.h"
#include "kernels/widened.h"
#include "program/literal.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

bool shares_dtype(Role role) {
  return role == Role::kAny || role == Role::kNumber || role == Role::kFloat || role == Role::kItem;
}

void check_arity(const Kernel& kernel, size_t given) {
  const auto count = [&](Count kind) {
    return static_cast<size_t>(std::ranges::count(kernel.args, kind, &Arg::count));
  };
  const size_t least = count(Count::kOne);
  const bool unbounded = count(Count::kMany) > 0;
  if (given >= least && (unbounded || given <= kernel.args.size())) return;
  std::vector<std::string> names;
  names.reserve(kernel.args.size());
  for (const Arg& arg : kernel.args) {
    names.push_back(arg.name + (arg.count == Count::kOne        ? ""
                                : arg.count == Count::kOptional ? "?"
                                                                : "..."));
  }
  fail("it takes ({}), but is given {}", join(names), counted(given, "argument"));
}

// Describes what the role requires, or returns an empty string if `type` satisfies it.
std::string unmet_role(const Arg& arg, const Type& type) {
  const auto unless = [](bool met, std::string wanted) { return met ? "" : std::move(wanted); };
  const bool tensor = type.is_tensor();
  const DType dtype = type.dtype();
  switch (arg.role) {
    case Role::kAny:
      return unless(tensor, "a tensor");
    case Role::kTensor:
      if (!arg.dtype) return unless(tensor, "a tensor");
      return unless(tensor && dtype == arg.dtype, std::string(to_string(*arg.dtype)));
    case Role::kNumber:
      return unless(tensor && is_number(dtype), "a tensor of numbers");
    case Role::kFloat:
      return unless(tensor && is_float(dtype), "a tensor of floats");
    case Role::kBool:
      return unless(tensor && dtype == DType::kBool, "BOOL");
    case Role::kIntegers:
      return unless(tensor && is_integer(dtype), "a tensor of integers");
    case Role::kInteger:
      return unless(type.is_scalar() && is_integer(dtype), "an integer scalar");
    case Role::kReal:
      return unless(type.is_scalar() && is_number(dtype), "a numeric scalar");
    case Role::kText:
      return unless(type == Type(DType::kString), "a STRING scalar");
    case Role::kList:
      return unless(type.kind() == Type::Kind::kList, "a list");
    case Role::kItem:
      return unless(tensor || type.kind() == Type::Kind::kChannel, "a tensor or a channel");
    case Role::kResource:
      if (arg.resource == kAnyMap) return unless(MapKind::of(type).has_value(), "a map");
      return unless(type == Type::resource(arg.resource), "a resource of kind " + arg.resource);
    case Role::kValue:
      break;
  }
  return "";
}

// The operand, if any, that fixes the dtype of all those that share one.
const TypedOperand* leading_operand(const Kernel& kernel, std::span<const TypedOperand> operands) {
  const TypedOperand* list = nullptr;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Role role = arg_spec(kernel, i).role;
    if (arg_spec(kernel, i).resource == kAnyMap && operands[i].type) return &operands[i];
    if (role == Role::kList) list = &operands[i];
    if (role == Role::kItem && list != nullptr) return list;
    if (shares_dtype(role) && operands[i].type) return &operands[i];
  }
  return nullptr;
}

Type item_type(const Type& type) {
  if (const std::optional<MapKind> map = MapKind::of(type)) return map->value;
  return type.kind() == Type::Kind::kList ? type.elements()[0] : type;
}

// The dtype that literals share when no operand is a variable.
DType natural_shared_dtype(const Kernel& kernel, std::span<const TypedOperand> operands) {
  std::optional<DType> shared;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Role role = arg_spec(kernel, i).role;
    if (!shares_dtype(role) && (role != Role::kValue || operands[i].type)) continue;
    const DType dtype = role == Role::kFloat ? DType::kFloat32 : natural_dtype(operands[i].text);
    if (!shared || dtype == DType::kFloat32) shared = dtype;
  }
  return shared.value_or(DType::kInt64);
}

DType literal_dtype(const Arg& arg, std::string_view literal, DType shared) {
  switch (arg.role) {
    case Role::kTensor:
      return arg.dtype.value_or(natural_dtype(literal));
    case Role::kBool:
      return DType::kBool;
    case Role::kIntegers:
    case Role::kInteger:
      return DType::kInt64;
    case Role::kReal:
      return DType::kFloat64;
    default:
      return shares_dtype(arg.role) ? shared : natural_dtype(literal);
  }
}

std::string_view describe_kind(AttributeKind kind) {
  switch (kind) {
    case AttributeKind::kInt:
      return "one integer (ints)";
    case AttributeKind::kInts:
      return "integers (ints)";
    case AttributeKind::kFloat:
      return "one number (floats)";
    case AttributeKind::kFloats:
      return "numbers (floats)";
    case AttributeKind::kString:
      return "one string (strings)";
    case AttributeKind::kStrings:
      return "strings";
    case AttributeKind::kDType:
      break;
  }
  return "a dtype";
}

CheckedAttributes checked_attributes(const Kernel& kernel, const Attributes& given) {
  for (const auto& [name, value] : given) {
    if (std::ranges::count(kernel.attrs, name, &AttributeSpec::name) > 0) continue;
    fail("unknown attribute {}{}", quote(name), suggest(name, kernel.attrs, &AttributeSpec::name));
  }
  Attributes result;
  for (const AttributeSpec& spec : kernel.attrs) {
    if (const auto found = given.find(spec.name); found != given.end()) {
      result.emplace(spec.name, checked_attribute(spec, found->second));
    } else if (spec.fallback) {
      result.emplace(spec.name, checked_attribute(spec, *spec.fallback));
    } else if (spec.required) {
      fail("it needs the attribute {}, {}", quote(spec.name), describe_kind(spec.kind));
    }
  }
  return CheckedAttributes(std::move(result));
}

ResolvedCall resolve_with(const Kernel& kernel, std::span<const TypedOperand> operands,
                          InferContext context, const TypedOperand* leader, DType shared) {
  std::vector<std::string> described;
  for (size_t i = 0; i < operands.size(); ++i) {
    const TypedOperand& operand = operands[i];
    const Arg& arg = arg_spec(kernel, i);
    Tensor literal;
    if (!operand.type) {
      const bool free = arg.role == Role::kValue && kernel.args.size() == 1 && operands.size() == 1;
      literal =
          parse_literal(operand.text, free ? shared : literal_dtype(arg, operand.text, shared));
    }
    const Type& type = context.args.emplace_back(operand.type ? *operand.type : literal.dtype());
    context.constants.push_back(operand.type ? operand.constant : literal);
    context.literals.push_back(std::move(literal));
    if (const std::string wanted = unmet_role(arg, type); !wanted.empty()) {
      fail("{} is {}, but {} must be {}", quote(operand.text), to_string(type), arg.name, wanted);
    }
    if (!computing_dtype(kernel, arg.role, type.dtype())) {
      std::vector<std::string> listed;
      listed.reserve(kernel.dtypes.size());
      for (const DType dtype : kernel.dtypes) listed.emplace_back(to_string(dtype));
      fail("{} is {}, but the kernel computes only in {}", quote(operand.text), to_string(type),
           join(listed));
    }
    if (leader == nullptr || !shares_dtype(arg.role)) continue;
    if (arg.role == Role::kItem ? !same_but_for_sizes(type, item_type(*leader->type))
                                : type.dtype() != shared) {
      fail("{} is {} but {} is {}; they must share one {}", quote(leader->text),
           to_string(*leader->type), quote(operand.text), to_string(type),
           arg.role == Role::kItem ? "type" : "dtype");
    }
  }
  try {
    std::vector<Type> results = kernel.infer(context);
    return {std::move(context), std::move(results)};
  } catch (const Error& error) {
    for (const TypedOperand& operand : operands) {
      if (operand.type)
        described.push_back(quote(operand.text) + " is " + to_string(*operand.type));
    }
    if (described.empty()) throw;
    fail("{} ({})", error.what(), join(described));
  }
}

}  // namespace

Attribute checked_attribute(const AttributeSpec& spec, Attribute value) {
  using enum AttributeKind;
  const bool wants_floats = spec.kind == kFloat || spec.kind == kFloats;
  if (wants_floats && value.floats.empty()) {
    value.floats.assign(value.ints.begin(), value.ints.end());
    value.ints.clear();
  }
  const size_t all = value.ints.size() + value.floats.size() + value.strings.size() +
                     (value.dtype.has_value() ? 1 : 0);
  const size_t wanted = spec.kind == kDType                       ? (value.dtype ? 1 : 0)
                        : wants_floats                            ? value.floats.size()
                        : spec.kind == kInt || spec.kind == kInts ? value.ints.size()
                                                                  : value.strings.size();
  const bool is_list = spec.kind == kInts || spec.kind == kFloats || spec.kind == kStrings;
  if (wanted != all || (!is_list && wanted != 1)) {
    fail("the attribute {} must be {}", quote(spec.name), describe_kind(spec.kind));
  }
  return value;
}

const Arg& arg_spec(const Kernel& kernel, size_t index) {
  return kernel.args[std::min(index, kernel.args.size() - 1)];
}

ResolvedCall resolve_call(const Kernel& kernel, std::span<const TypedOperand> operands,
                          const Attributes& attributes, std::vector<std::optional<Type>> assigned) {
  check_arity(kernel, operands.size());
  InferContext context{.attrs = checked_attributes(kernel, attributes),
                       .assigned = std::move(assigned)};
  if (const TypedOperand* leader = leading_operand(kernel, operands); leader && leader->type) {
    const Type type = item_type(*leader->type);
    const DType shared = type.is_tensor() ? type.dtype() : DType::kInt64;
    return resolve_with(kernel, operands, std::move(context), leader, shared);
  }
  // No variable fixes the literals' dtype. They take the dtype of the variable assigned, unless
  // that is a BOOL made from numbers, as by a comparison.
  DType shared = natural_shared_dtype(kernel, operands);
  if (!context.assigned.empty() && context.assigned[0]) {
    const Type type = item_type(*context.assigned[0]);
    if (type.is_tensor() && is_number(type.dtype()) && is_number(shared)) shared = type.dtype();
  }
  return resolve_with(kernel, operands, std::move(context), nullptr, shared);
}

}  // namespace sluice
