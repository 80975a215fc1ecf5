// Integers and BOOLs, which are all 64 bits wide in their registers.
#include <bit>
#include <utility>

#include "native/x86/translator.h"

namespace sluice::native {
namespace {

// For every int64 n, n / divisor is (n * multiplier >> 64 + shift), plus 1 if n is negative. See
// Granlund and Montgomery, "Division by Invariant Integers using Multiplication", section 5.
struct Reciprocal {
  explicit Reciprocal(uint64_t divisor) {
    for (;; ++shift) {
      const __uint128_t power = __uint128_t{1} << (64 + shift);
      multiplier = static_cast<uint64_t>(power / divisor + 1);
      if (__uint128_t{multiplier} * divisor - power <= uint64_t{2} << shift) return;
    }
  }

  uint64_t multiplier = 0;
  int shift = 0;
};

}  // namespace

void Translator::copy(Slot to, Slot from) {
  if (to == from) return;
  if (cache_.is_real(to)) {
    const Xmm value = cache_.real(from);
    vmovaps(cache_.real_result(to), value);
  } else if (const std::optional<Word> literal = cache_.literal(from)) {
    mov(cache_.integer_result(to), literal->integer);
  } else {
    const Reg64 value = cache_.integer(from);
    mov(cache_.integer_result(to), value);
  }
}

void Translator::integer_arithmetic(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode;
  Slot first = instruction.b;
  auto second = static_cast<Slot>(instruction.c);
  if (opcode != Opcode::kSub && (second == instruction.a || cache_.immediate(first))) {
    std::swap(first, second);
  }
  const std::optional<int32_t> constant = cache_.immediate(second);
  const Reg64 left = cache_.integer(first);
  const Reg64 right = constant ? left : cache_.integer(second);
  const Reg64 out = cache_.integer_result(instruction.a);
  // Writing the left operand to `out` must not destroy the right.
  const Reg64 work = out == right && out != left ? rax : out;
  const auto apply = [&](const auto& operand) {
    if (work != left) mov(work, left);
    if (opcode == Opcode::kAdd) add(work, operand);
    if (opcode == Opcode::kSub) sub(work, operand);
    if (opcode == Opcode::kAnd) and_(work, operand);
    if (opcode == Opcode::kOr) or_(work, operand);
  };
  if (opcode == Opcode::kMul && constant) {
    imul(work, left, *constant);
  } else if (opcode == Opcode::kMul) {
    if (work != left) mov(work, left);
    imul(work, right);
  } else {
    constant ? apply(static_cast<uint32_t>(*constant)) : apply(right);
  }
  if (work != out) mov(out, work);
}

void Translator::compare_integers(const Instruction& instruction) {
  const auto second = static_cast<Slot>(instruction.c);
  const Reg64 left = cache_.integer(instruction.b);
  if (const std::optional<int32_t> constant = cache_.immediate(second)) {
    cmp(left, *constant);
  } else {
    cmp(left, cache_.integer(second));
  }
  conclude(instruction.opcode == Opcode::kEqual      ? Condition::kEqual
           : instruction.opcode == Opcode::kNotEqual ? Condition::kNotEqual
           : instruction.opcode == Opcode::kLess     ? Condition::kLess
                                                     : Condition::kLessEqual,
           instruction.a);
}

// If so, only the remainder's low bits matter, and not its sign.
bool Translator::is_only_compared_with_zero(Slot remainder) const {
  const Instruction& next = plan_.code[at_ + 1];
  return (next.opcode == Opcode::kEqual || next.opcode == Opcode::kNotEqual) &&
         next.b == remainder && cache_.immediate(next.c) == 0 &&
         (next.a == remainder || cache_.is_dead_before(at_ + 2, remainder));
}

void Translator::divide(const Instruction& instruction) {
  const bool for_remainder = instruction.opcode == Opcode::kMod;
  const auto second = static_cast<Slot>(instruction.c);
  const Reg64 dividend = cache_.integer(instruction.b);
  if (const std::optional<Word> literal = cache_.literal(second); literal && literal->integer > 1) {
    const Reg64 out = cache_.integer_result(instruction.a);
    if (for_remainder && std::has_single_bit<uint64_t>(literal->integer) &&
        is_only_compared_with_zero(instruction.a)) {
      mov(rax, literal->integer - 1);
      mov(out, dividend);
      return and_(out, rax);
    }
    return divide_by_constant(out, dividend, literal->integer, for_remainder);
  }

  const Reg64 divisor = cache_.integer(second);
  // Leave 0 and -1 to the interpreter: 0 fails, and INT64_MIN / -1 would trap.
  lea(rax, ptr[divisor + 1]);
  cmp(rax, 1);
  jbe(exit());
  // Many processors divide 32-bit numbers several times faster than 64-bit ones.
  Label wide, done;
  mov(rax, dividend);
  mov(rdx, dividend);
  or_(rdx, divisor);
  shr(rdx, 32);
  jnz(wide, T_SHORT);
  div(divisor.cvt32());
  jmp(done, T_SHORT);
  L(wide);
  cqo();
  idiv(divisor);
  L(done);
  mov(cache_.integer_result(instruction.a), for_remainder ? rdx : rax);
}

// Loops often need each remainder to compute the next, so as much as possible is done in parallel
// with the multiplication rather than after it.
void Translator::divide_by_constant(const Reg64& out, const Reg64& dividend, uint64_t divisor,
                                    bool for_remainder) {
  mov(rcx, dividend);
  sar(rcx, 63);
  if (std::has_single_bit(divisor)) {
    // A shift rounds down, so first add divisor - 1 to a negative dividend.
    const int bits = std::countr_zero(divisor);
    shr(rcx, 64 - bits);
    lea(out, ptr[dividend + rcx]);
    if (!for_remainder) return sar(out, bits);
    mov(rax, divisor - 1);
    and_(out, rax);
    return sub(out, rcx);
  }
  const Reciprocal reciprocal(divisor);
  mov(rax, reciprocal.multiplier);
  imul(dividend);
  // imul is signed, so it reads a multiplier with the top bit set as 2^64 less.
  if (reciprocal.multiplier >> 63 != 0) add(rdx, dividend);
  if (reciprocal.shift > 0) sar(rdx, reciprocal.shift);
  // The quotient is rdx - rcx.
  if (!for_remainder) {
    neg(rcx);
    return lea(out, ptr[rdx + rcx]);
  }
  mov(rax, divisor);
  and_(rcx, rax);
  if (out != dividend) mov(out, dividend);
  sub(out, rcx);
  if (std::has_single_bit(divisor + 1)) {
    add(out, rdx);
    shl(rdx, std::countr_one(divisor));
  } else {
    imul(rdx, rax);
  }
  sub(out, rdx);
}

void Translator::integer_primitive(Primitive primitive, Slot out, std::span<const Slot> in) {
  const Reg64 first = cache_.integer(in.front());
  const Reg64 last = cache_.integer(in.back());
  const auto bound = [&](bool from_below, const Reg64& limit) {
    cmp(rax, limit);
    from_below ? cmovl(rax, limit) : cmovg(rax, limit);
  };
  mov(rax, primitive == Primitive::kSelect ? last : first);
  if (primitive == Primitive::kSelect) {
    const Reg64 chosen = cache_.integer(in[1]);
    test(first, first);
    cmovnz(rax, chosen);
  } else if (primitive == Primitive::kAbs) {
    neg(rax);
    cmovs(rax, first);
    extend(rax, rax, cache_.dtype(out));
  } else if (primitive == Primitive::kRelu) {
    xor_(ecx, ecx);
    bound(true, rcx);
  } else {
    if (primitive == Primitive::kClip) bound(true, cache_.integer(in[1]));
    bound(primitive == Primitive::kMax, last);
  }
  mov(cache_.integer_result(out), rax);
}

void Translator::extend(const Reg64& to, const Reg64& from, DType dtype) {
  if (dtype == DType::kUint8) {
    movzx(to.cvt32(), from.cvt8());
  } else if (dtype == DType::kInt8) {
    movsx(to, from.cvt8());
  } else if (dtype == DType::kInt32) {
    movsxd(to, from.cvt32());
  } else if (to != from) {
    mov(to, from);
  }
}

void Translator::cast_integer(Slot to, Slot from, DType dtype) {
  const Reg64 value = cache_.integer(from);
  if (dtype == DType::kFloat32) {
    vcvtsi2ss(cache_.real_result(to), idle, value);
  } else if (dtype == DType::kFloat64) {
    vcvtsi2sd(cache_.real_result(to), idle, value);
  } else if (dtype == DType::kBool) {
    test(value, value);
    setnz(al);
    extend(cache_.integer_result(to), rax, DType::kUint8);
  } else {
    extend(cache_.integer_result(to), value, dtype);
  }
}

}  // namespace sluice::native
