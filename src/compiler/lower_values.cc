// Constants, kernels and print.
#include <algorithm>
#include <array>
#include <utility>

#include "compiler/lowering.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// A primitive that has instructions of its own for scalars.
struct ScalarForm {
  Primitive primitive;
  Opcode on_integers;
  Opcode on_reals;
  bool swapped = false;
};

constexpr std::array<ScalarForm, 15> kScalarForms{{
    {Primitive::kAdd, Opcode::kAdd, Opcode::kAddReal},
    {Primitive::kSub, Opcode::kSub, Opcode::kSubReal},
    {Primitive::kMul, Opcode::kMul, Opcode::kMulReal},
    {Primitive::kDiv, Opcode::kDiv, Opcode::kDivReal},
    {Primitive::kMod, Opcode::kMod, Opcode::kModReal},
    {Primitive::kEqual, Opcode::kEqual, Opcode::kEqualReal},
    {Primitive::kNotEqual, Opcode::kNotEqual, Opcode::kNotEqualReal},
    {Primitive::kLess, Opcode::kLess, Opcode::kLessReal},
    {Primitive::kLessEqual, Opcode::kLessEqual, Opcode::kLessEqualReal},
    {Primitive::kGreater, Opcode::kLess, Opcode::kLessReal, true},
    {Primitive::kGreaterEqual, Opcode::kLessEqual, Opcode::kLessEqualReal, true},
    {Primitive::kAnd, Opcode::kAnd, Opcode::kAnd},
    {Primitive::kOr, Opcode::kOr, Opcode::kOr},
    // These have one operand x, and are 0 - x and 0 == x.
    {Primitive::kNeg, Opcode::kSub, Opcode::kNegReal},
    {Primitive::kNot, Opcode::kEqual, Opcode::kEqual},
}};

// Gives the result its declared sizes, so that the zeros left by a failed kernel match them.
void take_declared_sizes(const BlockPlan& block, Slot variable, KernelCall::Result& result) {
  const auto declared = std::ranges::find(block.results, variable, &Declared::slot);
  if (declared == block.results.end() || !result.type.is_tensor()) return;
  Shape shape = result.type.shape();
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < 0) shape[axis] = declared->type.shape()[axis];
  }
  result.type = Type(result.type.dtype(), shape);
}

bool is_object(const ir::Value* value) { return SlotType(value->type).is_object; }

}  // namespace

void Lowering::assign(const ir::Value* to, const ir::Value* from) {
  from->is_literal() ? assign_constant(to, from->constant) : emit_copy(slot(to), slot(from));
}

void Lowering::assign_constant(const ir::Value* to, const Tensor& value) {
  is_object(to) ? emit_constant(slot(to), value) : emit_copy(slot(to), variables_.literal(value));
}

void Lowering::emit_constant(Slot to, const Tensor& value) {
  emit({.opcode = Opcode::kConstant, .a = to, .b = static_cast<uint32_t>(plan_.constants.size())});
  plan_.constants.emplace_back(value);
  use(Use::Kind::kWrite, to);
}

void Lowering::kernel(const ir::Op& op) {
  if (ir::is_copy(op) || op.kernel->primitive == Primitive::kCopy) {
    assign(op.out[0], op.in[0]);
    return set_flag(op.ok, true);
  }
  if (op.ok == nullptr && op.out.size() == 1 && scalar_kernel(op)) return;

  KernelCall call{.bound = ir::BoundKernel(op),
                  .shortcut = ir::shortcut_of(op),
                  .label = ir::call_label(op, plan_.sites),
                  .parts = op.parts};
  emit({.opcode = Opcode::kKernel,
        .flag = call.shortcut.run != nullptr,
        .b = static_cast<uint32_t>(plan_.kernel_calls.size())});
  // Keeping the old value in case of a failure would make each update copy all of it.
  call.gives_back_first = on_failure_ != kNoLabel && op.ok == nullptr &&
                          call.bound.kernel().updates_all_or_nothing &&
                          op.in[0]->variable == op.out[0]->variable;
  for (const ir::Value* value : op.in) {
    call.args.push_back(argument(value));
    if (call.gives_back_first && call.args.size() == 1) flow_.uses.back().undone_on_failure = true;
  }
  for (const ir::Value* out : op.out) {
    call.results.push_back({slot(out), is_object(out), out->type});
    if (op.ok != nullptr) {
      take_declared_sizes(plan_.blocks[index_], variables_.of(*out), call.results.back());
    }
    use(Use::Kind::kWrite, slot(out));
  }
  if (op.ok != nullptr) use(Use::Kind::kWrite, call.ok.emplace(slot(op.ok)));
  plan_.kernel_calls.push_back(std::move(call));
}

bool Lowering::scalar_kernel(const ir::Op& op) {
  if (is_object(op.out[0]) || std::ranges::any_of(op.in, is_object)) return false;
  const Slot out = slot(op.out[0]);
  const DType result = type(out).dtype();
  if (op.kernel->primitive == Primitive::kCast) {
    emit_cast(out, slot(op.in[0]), result);
    return true;
  }
  if (op.kernel->primitive == Primitive::kNow) {
    emit({.opcode = Opcode::kNow, .a = out});
    use(Use::Kind::kWrite, out);
    return true;
  }
  const auto* form = std::ranges::find(kScalarForms, op.kernel->primitive, &ScalarForm::primitive);
  if (form == kScalarForms.end()) return false;

  const bool real = is_float(op.in[0]->type.dtype());
  Slot left = op.in.size() == 1 && !real ? variables_.literal(int64_t{0}) : slot(op.in.front());
  Slot right = slot(op.in.back());
  if (form->swapped) std::swap(left, right);
  emit({.opcode = real ? form->on_reals : form->on_integers,
        .a = out,
        .b = left,
        .c = static_cast<int32_t>(right)});
  for (const ir::Value* arg : op.in) use(Use::Kind::kRead, slot(arg));
  use(Use::Kind::kWrite, out);
  // A double has over twice a float's digits, so rounding twice gives the float's own result.
  if (is_number(result) && element_bytes(result) < sizeof(Word)) emit_cast(out, out, result);
  return true;
}

Argument Lowering::argument(const ir::Value* value) {
  // A number is read from the frame, so that workers do not contend for one box's reference count.
  if (value->is_literal() && is_object(value)) return {0, value->type, value->constant};
  return {pass(slot(value)), value->type, {}};
}

void Lowering::print_or_fail(const ir::Op& op) {
  std::vector<Argument> values;
  values.reserve(op.in.size());
  const bool fails = op.kind == ir::Kind::kFail;
  emit({.opcode = fails ? Opcode::kFail : Opcode::kPrint,
        .b = static_cast<uint32_t>(plan_.prints.size())});
  flow_.steps.back().falls_through = !fails;
  for (const ir::Value* value : op.in) values.push_back(argument(value));
  plan_.prints.push_back(std::move(values));
}

}  // namespace sluice
