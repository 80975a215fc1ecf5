// Constants, kernels and print.
#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "compiler/lowering.h"
#include "kernels/registry.h"
#include "kernels/widened.h"
#include "program/descs.h"
#include "program/literal.h"
#include "tensor/constant.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// A core kernel that has instructions of its own for scalars.
struct ScalarForm {
  std::string_view kernel;
  Opcode on_integers;
  Opcode on_reals;
  bool swapped = false;
};

constexpr std::array<ScalarForm, 15> kScalarForms{{
    {"add", Opcode::kAdd, Opcode::kAddReal},
    {"sub", Opcode::kSub, Opcode::kSubReal},
    {"mul", Opcode::kMul, Opcode::kMulReal},
    {"div", Opcode::kDiv, Opcode::kDivReal},
    {"mod", Opcode::kMod, Opcode::kModReal},
    {"equal", Opcode::kEqual, Opcode::kEqualReal},
    {"not_equal", Opcode::kNotEqual, Opcode::kNotEqualReal},
    {"less", Opcode::kLess, Opcode::kLessReal},
    {"less_equal", Opcode::kLessEqual, Opcode::kLessEqualReal},
    {"greater", Opcode::kLess, Opcode::kLessReal, true},
    {"greater_equal", Opcode::kLessEqual, Opcode::kLessEqualReal, true},
    {"logical_and", Opcode::kAnd, Opcode::kAnd},
    {"logical_or", Opcode::kOr, Opcode::kOr},
    // These have one operand x, and are 0 - x and 0 == x.
    {"neg", Opcode::kSub, Opcode::kNegReal},
    {"logical_not", Opcode::kEqual, Opcode::kEqual},
}};

// So that the zeros which a failed kernel leaves in a block's result fit its declaration.
void take_declared_sizes(const BlockPlan& block, KernelCall::Result& result) {
  const auto declared = std::ranges::find(block.results, result.slot, &Declared::slot);
  if (declared == block.results.end() || !result.type.is_tensor()) return;
  Shape shape = result.type.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < 0) shape[axis] = declared->type.shape()[axis];
  }
  result.type = Type(result.type.dtype(), shape);
}

Attributes attributes_of(const proto::Kernel& desc) {
  Attributes attributes;
  for (const auto& entry : desc.attrs()) attributes.emplace(entry.first, from_desc(entry.second));
  return attributes;
}

}  // namespace

void Lowering::constant(const proto::Constant& desc) {
  const bool passed = attempt([&] {
    const Tensor value = from_desc(desc.value());
    const Slot out = variables_.assign(desc.out(), Type(value.dtype(), value.shape()));
    if (!variables_.is_object(out)) return emit_copy(out, variables_.literal(value));
    emit({Opcode::kConstant, false, 0, out, static_cast<uint32_t>(plan_.constants.size())});
    plan_.constants.emplace_back(as_constant(value));
    use(Use::Kind::kWrite, out);
  });
  if (!passed) variables_.assign_after_error(desc.out());
}

void Lowering::kernel(const proto::Kernel& desc) {
  const Kernel& kernel = plan_.kernels->kernel(desc.type());
  std::vector<Slot> args;
  for (const std::string& text : desc.args()) {
    args.push_back(is_literal(text) ? kScratchSlot : variables_.find(text));
  }
  if (kernel.name == "sequence_insert" && args.size() >= 2 && args[1] != kScratchSlot &&
      (type(args[1]).is_tensor() || type(args[1]).kind() == Type::Kind::kChannel)) {
    variables_.settle(args[0], Type::list(type(args[1])));
  }
  std::vector<TypedOperand> operands;
  for (int i = 0; i < desc.args_size(); ++i) {
    operands.push_back({desc.args(i), std::nullopt});
    if (args[i] != kScratchSlot) operands.back().type = type(args[i]);
  }
  std::vector<std::optional<Type>> assigned;
  for (const std::string& name : desc.out()) assigned.push_back(variables_.type_of(name));

  ResolvedCall resolved;
  try {
    resolved = resolve_call(kernel, operands, attributes_of(desc), assigned);
    if (std::ssize(resolved.results) != desc.out_size()) {
      fail("it gives {}, but `out` names {}", counted(std::ssize(resolved.results), "result"),
           desc.out_size());
    }
  } catch (const Error& error) {
    fail("kernel {}: {}", quote(kernel.name), error.what());
  }

  KernelCall call{.kernel = &kernel, .widened = widened_kernel(kernel, resolved)};
  if (call.widened) call.kernel = call.widened.get();
  call.attrs = std::move(resolved.context.attrs);
  for (int i = 0; i < desc.out_size(); ++i) {
    const Slot slot = variables_.assign(desc.out(i), resolved.results[i]);
    call.results.push_back({slot, resolved.results[i]});
    if (!desc.ok().empty()) take_declared_sizes(plan_.blocks[index_], call.results.back());
  }
  if (kernel.name == "sequence_empty" && !assigned[0] && !call.attrs.has("shape")) {
    variables_.mark_provisional(call.results[0].slot);
  }
  const std::vector<Tensor>& literals = resolved.context.literals;
  for (size_t i = 0; i < args.size(); ++i) {
    if (literals[i].has_value()) args[i] = variables_.literal(literals[i]);
  }

  if (kernel.name == "assign") {
    emit_copy(call.results[0].slot, args[0]);
    return set_flag(desc.ok(), true);
  }
  if (desc.ok().empty() && call.results.size() == 1 &&
      scalar_kernel(kernel.name, args, call.results[0].slot)) {
    return;
  }
  emit({.opcode = Opcode::kKernel, .b = static_cast<uint32_t>(plan_.kernel_calls.size())});
  for (size_t i = 0; i < args.size(); ++i) call.args.push_back(argument(args[i], literals[i]));
  for (const KernelCall::Result& result : call.results) use(Use::Kind::kWrite, result.slot);
  if (!desc.ok().empty()) {
    call.ok = variables_.assign(desc.ok(), DType::kBool);
    use(Use::Kind::kWrite, *call.ok);
  }
  plan_.kernel_calls.push_back(std::move(call));
}

bool Lowering::scalar_kernel(const std::string& name, std::span<const Slot> args, Slot out) {
  const auto is_object = [&](Slot slot) { return variables_.is_object(slot); };
  if (is_object(out) || std::ranges::any_of(args, is_object)) return false;
  const DType result = type(out).dtype();
  if (name == "cast") {
    emit_cast(out, args[0], result);
    return true;
  }
  if (name == "now") {
    emit({.opcode = Opcode::kNow, .a = out});
    use(Use::Kind::kWrite, out);
    return true;
  }
  const auto* form = std::ranges::find(kScalarForms, name, &ScalarForm::kernel);
  if (form == kScalarForms.end()) return false;

  const bool real = is_float(type(args[0]).dtype());
  Slot left = args.size() == 1 && !real ? variables_.literal(int64_t{0}) : args.front();
  Slot right = args.back();
  if (form->swapped) std::swap(left, right);
  emit({real ? form->on_reals : form->on_integers, false, 0, out, left,
        static_cast<int32_t>(right)});
  for (const Slot arg : args) use(Use::Kind::kRead, arg);
  use(Use::Kind::kWrite, out);
  // A double has over twice a float's digits, so rounding twice gives the float's own result.
  if (is_number(result) && element_bytes(result) < sizeof(Word)) emit_cast(out, out, result);
  return true;
}

Argument Lowering::argument(Slot slot, const Tensor& literal) {
  // A number is read from the frame, so that workers do not contend for one box's reference count.
  if (literal.has_value() && variables_.is_object(slot)) return {0, type(slot), literal};
  return {pass(slot), type(slot), {}};
}

void Lowering::print(const proto::Print& desc) {
  std::vector<Argument> values;
  emit({.opcode = Opcode::kPrint, .b = static_cast<uint32_t>(plan_.prints.size())});
  for (const std::string& text : desc.values()) values.push_back(argument(operand(text), {}));
  plan_.prints.push_back(std::move(values));
}

}  // namespace sluice
