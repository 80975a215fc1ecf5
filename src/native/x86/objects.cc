// References, and the sizes and elements of tensors. An object's slot is never in a register.
#include <bit>

#include "native/x86/translator.h"

namespace sluice::native {
namespace {

void drop_slot(const Context* context, Word* slot) noexcept {
  context->shortcuts.spares->drop(*slot);
}

int64_t run_shortcut(const Context* context, const KernelCall* call, Word* frame) noexcept {
  return context->shortcuts.run(*call, frame);
}

}  // namespace

void Translator::take(const Address& to, Field field) {
  mov(rax, slot(field.slot));
  if (field.mode == Field::Mode::kMove) mov(slot(field.slot), 0);
  if (field.mode == Field::Mode::kShare) {
    Label empty;
    test(rax, rax);
    jz(empty, T_SHORT);
    retain(rax);
    L(empty);
  }
  mov(to, rax);
}

void Translator::copy_in(Slot to, const Address& from) {
  if (!cache_.is_object(to)) return cache_.copy_in(to, from);
  mov(rax, from);
  mov(slot(to), rax);
}

void Translator::retain(const Reg64& object) {
  lock();
  inc(dword[object + body.references]);
}

void Translator::drop(Slot dropped) {
  // The drop is the last part of its instruction, so the results are already in place.
  cache_.stand_before(at_ + 1);
  cache_.prepare_for_call();
  mov(rdi, context);
  lea(rsi, slot(dropped));
  call_function(drop_slot);
}

void Translator::drop_many(const Instruction& instruction) {
  for (uint64_t bits = dropped_bits(instruction); bits != 0; bits &= bits - 1) {
    drop(instruction.a + std::countr_zero(bits));
  }
}

void Translator::check_sizes(const Instruction& instruction) {
  const Shape& wanted = plan_.checks[instruction.b].type.shape();
  mov(rdx, slot(instruction.a));
  for (int axis = 0; axis < wanted.rank(); ++axis) {
    if (wanted[axis] < 0) continue;
    mov(rax, wanted[axis]);
    cmp(rax, size_of(rdx, axis));
    jne(exit());
  }
}

void Translator::load_tensor(const Reg64& to, const Argument& argument) {
  argument.literal.has_value() ? load_address(to, Access::object(argument.literal))
                               : mov(to, slot(field_of(plan_, argument).slot));
}

// As TensorBody::exclusive(). It uses rax.
void Translator::exit_unless_exclusive(const Reg64& tensor) {
  using enum TensorBody::Storage;
  Label& shared = exit();
  const auto check = [this, &shared](const Reg64& each, const Label& if_not_its_own) {
    cmp(dword[each + body.references], 1);
    jne(shared);
    cmp(byte[each + body.storage], static_cast<uint8_t>(kAdopted));
    ja(if_not_its_own);
  };
  auto exclusive = std::make_shared<Label>();
  check(tensor, rarely([this, tensor, check, exclusive, &shared] {
          cmp(byte[tensor + body.storage], static_cast<uint8_t>(kView));
          jne(shared);
          mov(rax, qword[tensor + body.owner]);
          check(rax, shared);
          jmp(*exclusive);
        }));
  L(*exclusive);
}

void Translator::find_element(const KernelCall& call, size_t indices, bool to_write) {
  load_tensor(rdx, call.args[0]);
  if (to_write) exit_unless_exclusive(rdx);
  for (int axis = 0; axis < static_cast<int>(indices); ++axis) {
    const Reg64 index = axis == 0 ? rcx : rax;
    const Slot given = field_of(plan_, call.args[axis + 1]).slot;
    cache_.stand_before(at_);
    const std::optional<int32_t> constant = cache_.immediate(given);
    constant ? mov(index, *constant) : mov(index, cache_.integer(given));
    cmp(index, size_of(rdx, axis));
    if (call.shortcut.counts_from_end) {
      auto inside = std::make_shared<Label>();
      jae(rarely([this, index, axis, inside, &outside = exit()] {
        // Only an index from -size to -1 carries.
        add(index, size_of(rdx, axis));
        jc(*inside);
        jmp(outside);
      }));
      L(*inside);
    } else {
      jae(exit());
    }
    if (axis == 0) continue;
    imul(rcx, size_of(rdx, axis));
    add(rcx, rax);
  }
  mov(rdx, qword[rdx + body.data]);
}

void Translator::read_tensor(const KernelCall& call) {
  const Shortcut& shortcut = call.shortcut;
  const Slot out = call.results[0].slot;
  if (shortcut.primitive == Primitive::kSize) {
    load_tensor(rdx, call.args[0]);
    mov(cache_.integer_result(out),
        shortcut.axis < 0 ? qword[rdx + body.count] : size_of(rdx, shortcut.axis));
  } else {
    find_element(call, call.args.size() - 1, false);
    shortcut.primitive == Primitive::kReadElement ? load_element(out)
                                                  : mov(cache_.integer_result(out), rcx);
  }
  if (is_moved(plan_, call.args[0])) drop(field_of(plan_, call.args[0]).slot);
}

void Translator::load_element(Slot out) {
  const DType dtype = cache_.dtype(out);
  const Xbyak::RegExp element = rdx + rcx * static_cast<int>(element_bytes(dtype));
  if (is_float(dtype)) {
    RealOps(*this, dtype).load(cache_.real_result(out).getIdx(), ptr[element]);
  } else if (const Reg64 value = cache_.integer_result(out); dtype == DType::kInt64) {
    mov(value, qword[element]);
  } else if (dtype == DType::kInt32) {
    movsxd(value, dword[element]);
  } else {
    dtype == DType::kInt8 ? movsx(value, byte[element]) : movzx(value.cvt32(), byte[element]);
  }
}

void Translator::write_element(const KernelCall& call) {
  const bool adds = call.shortcut.primitive == Primitive::kAddToElement;
  const Slot update = field_of(plan_, call.args.back()).slot;
  const DType dtype = cache_.dtype(update);
  const auto bytes = static_cast<int>(element_bytes(dtype));
  find_element(call, call.args.size() - 2, true);
  const Address element = ptr[rdx + rcx * bytes];
  if (is_float(dtype)) {
    RealOps ops(*this, dtype);
    const std::array<RealOps::Operand, 2> operands{{{xmm13.getIdx()}, real_operand(update)}};
    if (adds) {
      ops.load(operands[0].number, element);
      ops.emit(Primitive::kAdd, operands[0].number, operands);
    }
    ops.store(element, operands[adds ? 0 : 1].number);
  } else {
    const Xbyak::Reg value = cache_.integer(update).changeBit(bytes * 8);
    adds ? add(element, value) : mov(element, value);
  }
  const Field tensor = field_of(plan_, call.args[0]);
  if (tensor.slot != call.results[0].slot) take(slot(call.results[0].slot), tensor);
}

void Translator::fold(const KernelCall& call) {
  const Slot out = call.results[0].slot;
  const auto bytes = static_cast<int>(element_bytes(cache_.dtype(out)));
  RealOps ops(*this, cache_.dtype(out));
  // One of its paths is a call.
  cache_.prepare_for_call();
  Label next, ended, folded, other;
  exit_if_kernels_are_timed();
  load_tensor(rdx, call.args[0]);
  mov(rcx, qword[rdx + body.count]);
  dec(rcx);
  cmp(rcx, Shortcut::kMostFoldedInOrder);
  jae(other);
  mov(rdx, qword[rdx + body.data]);
  const std::array<RealOps::Operand, 2> operands{{{xmm0.getIdx()}, {xmm1.getIdx()}}};
  ops.load(xmm0.getIdx(), ptr[rdx]);
  test(rcx, rcx);
  jz(ended);
  sub(budget, rcx);
  L(next);
  add(rdx, bytes);
  ops.load(xmm1.getIdx(), ptr[rdx]);
  ops.emit(call.shortcut.fold, xmm0.getIdx(), operands);
  dec(rcx);
  jnz(next);
  L(ended);
  if (call.shortcut.averages) {
    load_tensor(rdx, call.args[0]);
    mov(rax, qword[rdx + body.count]);
    cache_.is_single(out) ? vcvtsi2ss(xmm1, idle, rax) : vcvtsi2sd(xmm1, idle, rax);
    ops.emit(Primitive::kDiv, xmm0.getIdx(), operands);
  }
  jmp(folded);

  L(other);
  run_shortcut_or_exit(call);
  cache_.is_single(out) ? vcvtsd2ss(xmm0, idle, slot(out)) : vmovsd(xmm0, slot(out));
  L(folded);
  vmovaps(cache_.real_result(out), xmm0);
  if (is_moved(plan_, call.args[0])) drop(field_of(plan_, call.args[0]).slot);
}

void Translator::exit_if_kernels_are_timed() {
  cmp(byte[context + offsetof(Context, shortcuts) + offsetof(ShortcutCaller, kernels_are_timed)],
      0);
  jne(exit());
}

void Translator::run_shortcut_or_exit(const KernelCall& call) {
  mov(rdi, context);
  load_address(rsi, &call);
  mov(rdx, frame);
  call_function(run_shortcut);
  test(rax, rax);
  jz(exit());
  sub(budget, rax);
}

void Translator::call_shortcut(const KernelCall& call) {
  cache_.save_all();
  cache_.prepare_for_call();
  run_shortcut_or_exit(call);
  for (const KernelCall::Result& result : call.results) cache_.forget(result.slot);
  if (call.ok) cache_.forget(*call.ok);
}

}  // namespace sluice::native
