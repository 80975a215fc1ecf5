// Branches, loops and calls.
#include <cstring>

#include "native/x86/translator.h"

namespace sluice::native {
namespace {

void copy_words(Word* to, const Word* from, size_t count) noexcept {
  std::memcpy(to, from, count * sizeof(Word));
}

}  // namespace

Translator::Join& Translator::join_at(uint32_t instruction) {
  const auto [join, is_new] = joins_.try_emplace(instruction);
  State& state = join->second.state;
  if (outline_[instruction].is_loop_head) {
    if (is_new) state = cache_.state_for(outline_.hot_slots(instruction));
  } else if (is_new) {
    state = cache_.state_before(instruction);
  } else {
    cache_.meet(state);
  }
  return join->second;
}

Translator::Join& Translator::towards(uint32_t instruction) {
  Join& join = join_at(instruction);
  cache_.change_to(join.state);
  return join;
}

Label& Translator::branch_to(uint32_t instruction) {
  Join& join = join_at(instruction);
  if (cache_.fits(join.state, instruction)) return join.label;
  return rarely([this, instruction, &join, state = cache_.state()] {
    cache_.assume(state);
    cache_.stand_before(instruction);
    cache_.change_to(join.state);
    jmp(join.label);
  });
}

void Translator::conclude(Condition condition, Slot out) {
  const uint32_t next = at_ + 1;
  const Instruction& branch = plan_.code[next];
  const bool only_branches =
      branch.opcode == Opcode::kJumpUnless && branch.a == out && !joins_.contains(next) &&
      !outline_[next].is_loop_head && outline_[next].entry == NativeEntry::kNever &&
      cache_.is_dead_before(next + 1, out) && cache_.is_dead_before(next + branch.c, out);
  if (only_branches) {
    cache_.forget(out);
    at_ = next;
  }
  const Label* unless = only_branches ? &branch_to(next + branch.c) : nullptr;
  switch (condition) {
      // clang-format off
    case Condition::kEqual: unless ? jne(*unless) : sete(al); break;
    case Condition::kNotEqual: unless ? je(*unless) : setne(al); break;
    case Condition::kLess: unless ? jge(*unless) : setl(al); break;
    case Condition::kLessEqual: unless ? jg(*unless) : setle(al); break;
    case Condition::kAbove: unless ? jbe(*unless) : seta(al); break;
    case Condition::kAboveEqual: unless ? jb(*unless) : setae(al); break;
      // clang-format on
  }
  if (!only_branches) extend(cache_.integer_result(out), rax, DType::kUint8);
}

void Translator::begin_loop_turn() {
  Join& head = join_at(at_);
  if (falls_through_) jmp(towards(at_).label);
  nop(-getSize() % 32);
  cache_.favour(head.state);
  if (const uint32_t test_of_loop = outline_[at_].counted_by; test_of_loop != 0) {
    const Instruction& counting = plan_.code[test_of_loop];
    L(head.counting);
    cache_.assume(head.state);
    const Reg64 turns = cache_.integer(counting.a);
    if (counting.b != kScratchSlot) mov(cache_.integer_result(counting.b), turns);
    inc(cache_.integer_result(counting.a));
    cache_.change_to(head.state);
  }
  L(head.label);
  cache_.assume(head.state);
  falls_through_ = true;
}

void Translator::jump(uint32_t instruction) {
  // A loop begins with a jump to its test, so emit a copy of the test here. If the test were a
  // join, the back edge could keep in registers only what the code before the loop has there.
  if (is_turn(plan_.code[instruction])) {
    const uint32_t from = std::exchange(at_, instruction);
    cache_.stand_before(instruction);
    turn(instruction);
    at_ = from;
    if (!falls_through_) return;
    ++instruction;
  }
  cache_.stand_before(instruction);
  jmp(towards(instruction).label);
  falls_through_ = false;
}

// Does not check for cancellation. Only another worker can have cancelled the block since the code
// was entered, and the interpreter notices at the end of the slice at the latest.
void Translator::turn(uint32_t instruction) {
  const Instruction& test_of_loop = plan_.code[instruction];
  const uint32_t head = instruction + test_of_loop.c;
  sub(budget, outline_.cost_of_turn(instruction));
  jle(exit());
  if (test_of_loop.opcode == Opcode::kTurnRecv) receive(test_of_loop);
  if (test_of_loop.opcode == Opcode::kTurn || test_of_loop.opcode == Opcode::kTurnRecv) {
    cache_.stand_before(head);
    jmp(towards(head).label);
    falls_through_ = false;
    return;
  }
  const bool counts = test_of_loop.opcode == Opcode::kTurnCount;
  const Reg64 operand = cache_.integer(test_of_loop.a);
  if (counts) cache_.save(test_of_loop.a + 1);
  counts ? cmp(operand, slot(test_of_loop.a + 1)) : test(operand, operand);
  Join& next_turn = join_at(head);
  if (cache_.fits(next_turn.state, head)) {
    return counts ? jl(next_turn.counting) : jnz(next_turn.label);
  }
  Label ended;
  counts ? jge(ended) : jz(ended);
  const State at_end = cache_.state();
  cache_.stand_before(head);
  cache_.change_to(next_turn.state);
  jmp(counts ? next_turn.counting : next_turn.label);
  L(ended);
  cache_.assume(at_end);
}

void Translator::call_block(const Instruction& instruction) {
  constexpr size_t kMostUnrolledWords = 64;
  const BlockCall& call = plan_.calls[instruction.b];
  const BlockPlan& callee = plan_.blocks[call.callee];
  const Slot base = plan_.blocks[call.caller].frame.size();
  const size_t words = callee.frame.size();
  cache_.save_all();
  test(budget, budget);
  jle(exit());
  sub(budget, 1 + words / 4);
  if (words > kMostUnrolledWords) {
    cache_.prepare_for_call();
    load_address(rsi, callee.frame.data());
    lea(rdi, slot(base));
    mov(edx, words);
    call_function(copy_words);
  } else {
    load_address(rax, callee.frame.data());
    // The first word is written below, so skip it if the count is odd.
    for (size_t word = words % 2; word < words; word += 2) {
      vmovups(xmm14, ptr[rax + word * sizeof(Word)]);
      vmovups(ptr[frame + (base + word) * sizeof(Word)], xmm14);
    }
  }
  load_address(rax, &instruction);
  mov(slot(base + kReturnSlot), rax);
  const Field* field = plan_.fields.data() + call.first_field;
  for (const Declared& param : callee.params) {
    cache_.stand_before(at_);
    field->mode == Field::Mode::kPlain ? cache_.copy_out(slot(base + param.slot), field->slot)
                                       : take(slot(base + param.slot), *field);
    ++field;
  }
  add(frame, base * sizeof(Word));
  jmp(block_starts_[call.callee]);

  return_offsets_[instruction.b] = getSize();
  sub(frame, base * sizeof(Word));
  cache_.assume({});
  for (size_t i = 0; i < call.out.size(); ++i) {
    cache_.stand_before(at_ + 1);
    copy_in(call.out[i], slot(base + callee.results[i].slot));
  }
  falls_through_ = true;
}

void Translator::return_to_caller() {
  cache_.clear();
  mov(rax, slot(kReturnSlot));
  test(rax, rax);
  jz(exit());
  mov(eax, dword[rax + offsetof(Instruction, b)]);
  lea(rcx, ptr[rip + return_table_]);
  mov(eax, dword[rcx + rax * sizeof(uint32_t)]);
  sub(rcx, rax);
  jmp(rcx);
  falls_through_ = false;
}

}  // namespace sluice::native
