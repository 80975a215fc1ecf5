// Floats. The interpreter computes a FLOAT32 as a double and then rounds it, which gives the same
// as the single-precision instruction here. A narrower float is a double in both.
#include <cmath>

#include "native/x86/translator.h"

namespace sluice::native {
namespace {

double real_remainder(double dividend, double divisor, const Coefficients& /*unused*/) {
  return arithmetic::mod(dividend, divisor);
}

Primitive primitive_of(Opcode opcode) {
  switch (opcode) {
    case Opcode::kAddReal:
      return Primitive::kAdd;
    case Opcode::kSubReal:
      return Primitive::kSub;
    case Opcode::kMulReal:
      return Primitive::kMul;
    case Opcode::kDivReal:
      return Primitive::kDiv;
    case Opcode::kNegReal:
      return Primitive::kNeg;
    case Opcode::kEqualReal:
      return Primitive::kEqual;
    case Opcode::kNotEqualReal:
      return Primitive::kNotEqual;
    case Opcode::kLessReal:
      return Primitive::kLess;
    default:
      return Primitive::kLessEqual;
  }
}

}  // namespace

void Translator::real_instruction(const Instruction& instruction) {
  const std::array in{instruction.b, static_cast<Slot>(instruction.c)};
  if (instruction.opcode != Opcode::kModReal) {
    return real_primitive(primitive_of(instruction.opcode), instruction.a, in);
  }
  static constexpr Coefficients kNone;
  real_function(real_remainder, &kNone, instruction.a, in);
}

RealOps::Operand Translator::real_operand(Slot slot) {
  if (!cache_.is_real(slot)) {
    // A condition, as a mask.
    mov(rax, cache_.integer(slot));
    neg(rax);
    vmovq(xmm13, rax);
    return {xmm13.getIdx()};
  }
  const std::optional<Word> literal = cache_.literal(slot);
  return {cache_.real(slot).getIdx(), literal ? std::optional(literal->real) : std::nullopt};
}

void Translator::real_primitive(Primitive primitive, Slot out, std::span<const Slot> in) {
  if (primitive == Primitive::kLess || primitive == Primitive::kLessEqual) {
    // The other way round, since NaN sets the flags as "below" does.
    const Xmm left = cache_.real(in[0]), right = cache_.real(in[1]);
    cache_.is_single(in[0]) ? vucomiss(right, left) : vucomisd(right, left);
    return conclude(primitive == Primitive::kLess ? Condition::kAbove : Condition::kAboveEqual,
                    out);
  }
  std::array<RealOps::Operand, ElementRow::kMaxOperands> operands{};
  for (size_t i = 0; i < in.size(); ++i) operands[i] = real_operand(in[i]);
  const Xmm result = cache_.is_real(out) ? cache_.real_result(out) : xmm13;
  RealOps(*this, cache_.dtype(in.back()))
      .emit(primitive, result.getIdx(), std::span(operands).first(in.size()));
  if (!cache_.is_real(out)) {
    const Xbyak::Reg32 truth = cache_.integer_result(out).cvt32();
    vmovd(truth, result);
    and_(truth, 1);
  }
}

void Translator::real_function(RealFunction function, const Coefficients* coefficients, Slot out,
                               std::span<const Slot> in) {
  constexpr int32_t kFunctionCost = 12;
  const bool is_single = cache_.is_single(out);
  const auto as_double = [&](const Xmm& to, const Xmm& from) {
    is_single ? vcvtss2sd(to, idle, from) : vmovaps(to, from);
  };
  const Xmm first = cache_.real(in.front()), last = cache_.real(in.back());
  // The operands have been read, and so may be dead.
  cache_.forget(out);
  cache_.stand_before(at_ + 1);
  cache_.prepare_for_call();
  if (in.size() > 1) as_double(xmm13, last);
  as_double(xmm0, first);
  if (in.size() > 1) vmovaps(xmm1, xmm13);
  load_address(rdi, coefficients);
  call_function(function);
  sub(budget, kFunctionCost);
  const Xmm result = cache_.real_result(out);
  is_single ? vcvtsd2ss(result, idle, xmm0) : vmovaps(result, xmm0);
}

void Translator::cast(const Instruction& instruction) {
  const Slot to = instruction.a, from = instruction.b;
  const auto dtype = static_cast<DType>(instruction.c);
  if (is_float(dtype) && is_narrow(dtype)) {
    cache_.save(from);
    cache_.prepare_for_call();
    mov(rdi, slot(from));
    mov(esi, instruction.flag ? 1 : 0);
    mov(edx, instruction.c);
    call_function(cast_word);
    return mov(slot(to), rax);
  }
  if (!instruction.flag) return cast_integer(to, from, dtype);
  if (!is_float(dtype)) return truncate(to, from, dtype);
  if (cache_.is_single(to) == cache_.is_single(from)) return copy(to, from);
  const Xmm value = cache_.real(from);
  cache_.is_single(to) ? vcvtsd2ss(cache_.real_result(to), idle, value)
                       : vcvtss2sd(cache_.real_result(to), idle, value);
}

void Translator::truncate(Slot to, Slot from, DType dtype) {
  const Xmm value = cache_.real(from);
  if (dtype == DType::kBool) {
    vxorps(xmm14, xmm14, xmm14);
    const std::array<RealOps::Operand, 2> operands{{{value.getIdx()}, {xmm14.getIdx()}}};
    RealOps(*this, cache_.dtype(from)).emit(Primitive::kNotEqual, xmm13.getIdx(), operands);
    vmovd(eax, xmm13);
    and_(eax, 1);
  } else {
    // NaN and what is out of range give the least int64.
    const bool is_single = cache_.is_single(from);
    is_single ? vcvttss2si(rax, value) : vcvttsd2si(rax, value);
    auto fits = std::make_shared<Label>();
    const Label& saturate = rarely([this, value, is_single, dtype, fits] {
      vxorps(xmm14, xmm14, xmm14);
      is_single ? vucomiss(value, xmm14) : vucomisd(value, xmm14);
      mov(rax, cast_word({.real = INFINITY}, true, dtype).integer);
      ja(*fits);
      mov(rax, cast_word({.real = -INFINITY}, true, dtype).integer);
      jnp(*fits);
      xor_(eax, eax);
      jmp(*fits);
    });
    if (dtype == DType::kInt64) {
      cmp(rax, 1);
      jo(saturate);
    } else {
      extend(rcx, rax, dtype);
      cmp(rcx, rax);
      jne(saturate);
    }
    L(*fits);
  }
  mov(cache_.integer_result(to), rax);
}

}  // namespace sluice::native
