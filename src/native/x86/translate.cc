#include "native/x86/translate.h"

#include <boost/container/small_vector.hpp>

#include <cstring>

#include "native/x86/translator.h"
#include "runtime/task.h"

namespace sluice::native {
namespace {

void copy_words(Word* to, const Word* from, size_t count) noexcept {
  std::memcpy(to, from, count * sizeof(Word));
}

}  // namespace

Translation translate_for_x86(const Plan& plan, const Outline& outline) {
  return std::make_unique<Translator>(plan, outline)->translate();
}

Translation Translator::translate() {
  translation_.entries.resize(plan_.code.size());
  block_starts_.resize(plan_.blocks.size());
  return_offsets_.resize(plan_.calls.size());
  gate();
  for (uint32_t block = 0; block < plan_.blocks.size(); ++block) translate_block(block);
  // For each call, how far before this table its callee returns to.
  L(return_table_);
  const size_t table = getSize();
  for (const uint32_t offset : return_offsets_) dd(table - offset);
  ready();
  translation_.bytes.assign(getCode(), getCode() + getSize());
  return std::move(translation_);
}

void Translator::gate() {
  const std::array kept{rbx, rbp, r12, r13, r14, r15};
  while (getSize() < Translation::kGateOffset) int3();
  for (const Reg64& each : kept) push(each);
  sub(rsp, 8);  // Calls need the stack at a multiple of 16.
  mov(context, rdi);
  mov(frame, qword[context + offsetof(Context, frame)]);
  mov(budget, qword[context + offsetof(Context, budget)]);
  jmp(rsi);

  L(leave_);
  mov(qword[context + offsetof(Context, frame)], frame);
  mov(qword[context + offsetof(Context, budget)], budget);
  add(rsp, 8);
  for (auto each = kept.rbegin(); each != kept.rend(); ++each) pop(*each);
  ret();
}

void Translator::translate_block(uint32_t block) {
  const bool is_last = block + 1 == plan_.blocks.size();
  const size_t end = is_last ? plan_.code.size() : plan_.blocks[block + 1].entry;
  cache_.begin_block(plan_.blocks[block]);
  L(block_starts_[block]);
  falls_through_ = true;
  for (at_ = plan_.blocks[block].entry; at_ < end; ++at_) {
    begin_instruction();
    // A callee that was entered from the interpreter may still return to machine code.
    if (falls_through_ || plan_.code[at_].opcode == Opcode::kCall) instruction(plan_.code[at_]);
  }
  for (auto& [label, emit] : rare_paths_) {
    L(label);
    emit();
  }
  for (Exit& each : exits_) {
    L(each.label);
    at_ = each.instruction;
    leave();
  }
  joins_ = {};
  rare_paths_.clear();
  exits_.clear();
}

void Translator::begin_instruction() {
  const Outline::Place& place = outline_[at_];
  cache_.begin_instruction();
  if (place.is_loop_head) {
    Join& head = join_at(at_);
    if (falls_through_) towards(at_);
    nop(-getSize() % 32);
    L(head.label);
    cache_.assume(head.state);
    cache_.favour(head.state);
    falls_through_ = true;
    if (!place.is_entry) return;
    rarely([this, &head, index = at_] {
      translation_.entries[index] = getSize();
      cache_.assume({});
      cache_.change_to(head.state);
      jmp(head.label);
    });
    return;
  }
  if (const auto join = joins_.find(at_); join != joins_.end()) {
    if (falls_through_) towards(at_);
    L(join->second.label);
    cache_.assume(join->second.state);
    falls_through_ = true;
  }
  if (place.is_entry) {
    translation_.entries[at_] = getSize();
    cache_.assume({});
    falls_through_ = true;
  }
}

void Translator::instruction(const Instruction& instruction) {
  using enum Opcode;
  const Treatment treatment = outline_[at_].treatment;
  if (treatment == Treatment::kInterpret) return leave();
  switch (instruction.opcode) {
    case kCopy:
      return copy(instruction.a, instruction.b);
    case kTake:
      return take(slot(instruction.a), plan_.fields[instruction.b]);
    case kDrop:
      return drop(instruction.a);
    case kDropMany:
      return drop_many(instruction);
    case kConstant:
      load_address(rax, Access::object(plan_.constants[instruction.b]));
      retain(rax);
      return mov(slot(instruction.a), rax);
    case kCheckSizes:
      return check_sizes(instruction);
    case kAdd:
    case kSub:
    case kMul:
    case kAnd:
    case kOr:
      return integer_arithmetic(instruction);
    case kDiv:
    case kMod:
      return divide(instruction);
    case kEqual:
    case kNotEqual:
    case kLess:
    case kLessEqual:
      return compare_integers(instruction);
    case kCast:
      return cast(instruction);
    case kKernel:
      return kernel(plan_.kernel_calls[instruction.b], treatment);
    case kJump:
      return jump(at_ + instruction.c);
    case kJumpUnless: {
      const Reg64 condition = cache_.integer(instruction.a);
      test(condition, condition);
      return jz(towards(at_ + instruction.c));
    }
    case kTurn:
    case kTurnIf:
    case kTurnCount:
      return turn(at_);
    case kCall:
      return call_block(instruction);
    case kReturn:
      return return_to_caller();
    default:
      return real_instruction(instruction);
  }
}

void Translator::kernel(const KernelCall& call, Treatment treatment) {
  if (treatment == Treatment::kShortcut) return call_shortcut(call);
  if (treatment == Treatment::kChain) return chain(call);
  const Shortcut& shortcut = call.shortcut;
  if (call.results[0].is_object) return write_element(call);
  if (call.args[0].type.is_object) return read_tensor(call);

  boost::container::small_vector<Slot, ElementRow::kMaxOperands> slots;
  for (const Argument& argument : call.args) slots.push_back(field_of(plan_, argument).slot);
  const std::span in(slots.data(), slots.size());
  const Slot out = call.results[0].slot;
  if (shortcut.function != nullptr) {
    return real_function(shortcut.function, &shortcut.coefficients, out, in);
  }
  cache_.is_real(in.back()) ? real_primitive(shortcut.primitive, out, in)
                            : integer_primitive(shortcut.primitive, out, in);
}

Label& Translator::exit() {
  if (exits_.empty() || exits_.back().instruction != at_) exits_.emplace_back().instruction = at_;
  return exits_.back().label;
}

void Translator::leave() {
  mov(eax, at_);
  jmp(leave_);
  falls_through_ = false;
}

Label& Translator::rarely(std::function<void()> emit) {
  auto& path = rare_paths_.emplace_back();
  path.second = std::move(emit);
  return path.first;
}

Translator::Join& Translator::join_at(uint32_t instruction) {
  const auto [join, is_new] = joins_.try_emplace(instruction);
  if (is_new && outline_[instruction].is_loop_head) {
    join->second.state = cache_.state_for(outline_.hot_slots(instruction));
  } else if (is_new && !outline_[instruction].is_entry) {
    join->second.state = cache_.state();
  }
  return join->second;
}

Label& Translator::towards(uint32_t instruction) {
  Join& join = join_at(instruction);
  // Its code is yet to come, and the earlier jumps bring all of what is left.
  if (!outline_[instruction].is_loop_head) cache_.narrow(join.state);
  cache_.change_to(join.state);
  return join.label;
}

void Translator::jump(uint32_t instruction) {
  // A loop begins with a jump to its test. Were that a join, the loop's end could bring in
  // registers only what the code before the loop has there.
  if (is_native_turn(plan_.code[instruction])) {
    const uint32_t from = std::exchange(at_, instruction);
    turn(instruction);
    at_ = from;
    if (!falls_through_) return;
    ++instruction;
  }
  jmp(towards(instruction));
  falls_through_ = false;
}

void Translator::turn(uint32_t instruction) {
  const Instruction& test_of_loop = plan_.code[instruction];
  const uint32_t head = instruction + test_of_loop.c;
  mov(rax, qword[context + offsetof(Context, cancellation)]);
  cmp(byte[rax], runtime::Task::kCancelledByte);
  je(exit());
  sub(budget, outline_.cost_of_turn(instruction));
  jle(exit());
  if (test_of_loop.opcode == Opcode::kTurn) {
    jmp(towards(head));
    falls_through_ = false;
    return;
  }
  const Reg64 operand = cache_.integer(test_of_loop.a);
  if (test_of_loop.opcode == Opcode::kTurnIf) {
    test(operand, operand);
    return jnz(towards(head));
  }
  Label ended;
  cmp(operand, slot(test_of_loop.a + 1));
  jge(ended);
  const State at_end = cache_.state();
  if (test_of_loop.b != kScratchSlot) copy(test_of_loop.b, test_of_loop.a);
  inc(operand);
  cache_.store(test_of_loop.a);
  jmp(towards(head));
  L(ended);
  cache_.assume(at_end);
}

void Translator::call_block(const Instruction& instruction) {
  constexpr size_t kMostUnrolledWords = 64;
  const BlockCall& call = plan_.calls[instruction.b];
  const BlockPlan& callee = plan_.blocks[call.callee];
  const Slot base = plan_.blocks[call.caller].frame.size();
  const size_t words = callee.frame.size();
  test(budget, budget);
  jle(exit());
  sub(budget, 1 + words / 4);
  load_address(rsi, callee.frame.data());
  if (words > kMostUnrolledWords) {
    lea(rdi, slot(base));
    mov(edx, words);
    call_function(copy_words);
  } else {
    // The first word is written below, so an odd number begins after it.
    for (size_t word = words % 2; word < words; word += 2) {
      vmovups(xmm14, ptr[rsi + word * sizeof(Word)]);
      vmovups(ptr[frame + (base + word) * sizeof(Word)], xmm14);
    }
  }
  load_address(rax, &instruction);
  mov(slot(base + kReturnSlot), rax);
  const Field* field = plan_.fields.data() + call.first_field;
  for (const Declared& param : callee.params) take(slot(base + param.slot), *field++);
  add(frame, base * sizeof(Word));
  jmp(block_starts_[call.callee]);

  return_offsets_[instruction.b] = getSize();
  sub(frame, base * sizeof(Word));
  for (size_t i = 0; i < call.out.size(); ++i) {
    mov(rax, slot(base + callee.results[i].slot));
    mov(slot(call.out[i]), rax);
  }
  cache_.assume({});
  falls_through_ = true;
}

void Translator::return_to_caller() {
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
