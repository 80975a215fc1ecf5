#include "native/x86/translate.h"

#include <boost/container/small_vector.hpp>

#include "native/x86/translator.h"

namespace sluice::native {

Translation translate_for_x86(const Plan& plan, const Outline& outline) {
  return std::make_unique<Translator>(plan, outline)->translate();
}

Translation Translator::translate() {
  translation_.entries.resize(plan_.code.size());
  block_starts_.resize(plan_.blocks.size());
  return_offsets_.resize(plan_.calls.size());
  gate();
  for (uint32_t block = 0; block < plan_.blocks.size(); ++block) translate_block(block);
  // For each call, the distance from its return address to this table.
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
    // A callee that the interpreter has entered may still return in native code.
    if (falls_through_ || plan_.code[at_].opcode == Opcode::kCall) instruction(plan_.code[at_]);
  }
  for (auto& [label, emit] : rare_paths_) {
    L(label);
    emit();
  }
  for (Exit& each : exits_) {
    L(each.label);
    cache_.assume(each.state);
    cache_.stand_before(at_ = each.instruction);
    leave();
  }
  // Assigning {} would keep the buckets of the largest block, and wipe them for each later one.
  joins_ = decltype(joins_)();
  rare_paths_.clear();
  exits_.clear();
}

void Translator::begin_instruction() {
  cache_.stand_before(at_);
  if (outline_[at_].is_loop_head) {
    begin_loop_turn();
  } else if (const auto join = joins_.find(at_); join != joins_.end()) {
    if (falls_through_) towards(at_);
    L(join->second.label);
    cache_.assume(join->second.state);
    falls_through_ = true;
  }
  if (!falls_through_) cache_.assume({});
  if (outline_[at_].entry != NativeEntry::kNever) add_entry();
}

void Translator::add_entry() {
  falls_through_ = true;
  translation_.entries[at_] = getSize();
  if (cache_.state() == State{}) return;
  auto loaded = std::make_shared<Label>();
  L(*loaded);
  rarely([this, loaded, index = at_, state = cache_.state()] {
    translation_.entries[index] = getSize();
    cache_.assume({});
    cache_.change_to(state);
    jmp(*loaded);
  });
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
      return jz(branch_to(at_ + instruction.c));
    }
    case kTurn:
    case kTurnIf:
    case kTurnCount:
    case kTurnRecv:
      return turn(at_);
    case kSendWord:
    case kSend:
      return send(instruction);
    case kRecv:
      return receive(instruction);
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
  if (treatment == Treatment::kFold) return fold(call);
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
  if (exits_.empty() || exits_.back().instruction != at_ || exits_.back().state != cache_.state()) {
    exits_.emplace_back().instruction = at_;
    exits_.back().state = cache_.state();
  }
  return exits_.back().label;
}

void Translator::leave() {
  cache_.save_all();
  mov(eax, at_);
  jmp(leave_);
  falls_through_ = false;
}

Label& Translator::rarely(std::function<void()> emit) {
  auto& path = rare_paths_.emplace_back();
  path.second = std::move(emit);
  return path.first;
}

}  // namespace sluice::native
