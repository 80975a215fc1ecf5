#include "native/outline.h"

#include <boost/container/small_vector.hpp>

#include <algorithm>

#include "native/chain.h"

namespace sluice::native {
namespace {

bool is_narrow_float(DType dtype) { return is_float(dtype) && is_narrow(dtype); }

bool is_inline_primitive(const Plan& plan, const KernelCall& call) {
  using enum Primitive;
  const bool narrow = std::ranges::any_of(
      call.args, [](const Argument& argument) { return is_narrow_float(argument.type.dtype); });
  if (narrow) return call.shortcut.primitive == kSize;
  switch (call.shortcut.primitive) {
    case kMin:
    case kMax:
    case kClip:
    case kRelu:
    case kAbs:
    case kSqrt:
    case kReciprocal:
    case kFloor:
    case kCeil:
    case kRound:
    case kIsNan:
    case kSelect:
    case kCheckIndices:
    case kReadElement:
    case kSize:
      return true;
    case kWriteElement:
    case kAddToElement:
      return is_moved(plan, call.args[0]);
    default:
      return false;
  }
}

Treatment treatment_of_kernel(const Plan& plan, const KernelCall& call) {
  if (call.shortcut.run == nullptr) return Treatment::kInterpret;
  if (call.ok) return Treatment::kShortcut;
  if (is_inline_primitive(plan, call)) return Treatment::kInline;
  if (call.shortcut.function != nullptr) return Treatment::kCall;
  if (call.shortcut.fold != Primitive::kNone) return Treatment::kFold;
  const ElementProgram* program = call.shortcut.program.get();
  return program != nullptr && fits_vector_registers(*program) ? Treatment::kChain
                                                               : Treatment::kShortcut;
}

Treatment treatment_of(const Plan& plan, const Instruction& instruction) {
  using enum Opcode;
  switch (instruction.opcode) {
    case kKernel:
      return treatment_of_kernel(plan, plan.kernel_calls[instruction.b]);
    case kCheckSizes:
      return plan.checks[instruction.b].type.is_tensor() ? Treatment::kInline
                                                         : Treatment::kInterpret;
    case kCast:
      return is_narrow_float(static_cast<DType>(instruction.c)) ? Treatment::kCall
                                                                : Treatment::kInline;
    case kSend:
      return instruction.flag ? Treatment::kMessage : Treatment::kInterpret;
    case kSendWord:
    case kRecv:
    case kTurnRecv:
      return Treatment::kMessage;
    case kDrop:
    case kDropMany:
    case kModReal:
    case kCall:
    case kReturn:
      return Treatment::kCall;
    case kCopy:
    case kTake:
    case kConstant:
    case kJump:
    case kJumpUnless:
    case kTurn:
    case kTurnIf:
    case kTurnCount:
      return Treatment::kInline;
    default:
      return instruction.opcode >= kAdd && instruction.opcode <= kLessEqualReal
                 ? Treatment::kInline
                 : Treatment::kInterpret;
  }
}

// The scalars that an instruction uses.
struct Scalars {
  Scalars(const Plan& plan, const Instruction& instruction) {
    using enum Opcode;
    const auto [opcode, flag, cost, entry, a, b, c] = instruction;
    if (opcode >= kAdd && opcode <= kLessEqualReal) {
      read = {b, static_cast<Slot>(c)};
      written = {a};
    } else if (opcode == kCopy || opcode == kCast) {
      read = {b};
      written = {a};
    } else if (opcode == kJumpUnless || opcode == kTurnIf) {
      read = {a};
    } else if (opcode == kTurnRecv) {
      written = {b};
      // Unless the channel has ended.
      are_overwritten = false;
    } else if (opcode == kKernel) {
      for (const Argument& argument : plan.kernel_calls[b].args) {
        if (!argument.type.is_object) read.push_back(field_of(plan, argument).slot);
      }
      for (const KernelCall::Result& result : plan.kernel_calls[b].results) {
        if (!result.is_object) written.push_back(result.slot);
      }
    } else {
      // A loop's own state is not listed.
      are_known = opcode == kJump || is_turn(instruction) || opcode == kTake || opcode == kDrop ||
                  opcode == kDropMany || opcode == kConstant || opcode == kCheckSizes;
    }
  }

  bool are_known = true;
  bool are_overwritten = true;
  boost::container::small_vector<Slot, 4> read;
  boost::container::small_vector<Slot, 2> written;
};

bool has(const auto& slots, Slot slot) { return std::ranges::find(slots, slot) != slots.end(); }

// The approximate gain from running the instruction natively, in simple interpreted instructions.
int gain_of(const Instruction& instruction, Treatment treatment) {
  if (treatment == Treatment::kChain || treatment == Treatment::kFold) return 8;
  if (treatment == Treatment::kShortcut) return 0;
  if (instruction.opcode == Opcode::kKernel) return 6;
  return treatment == Treatment::kCall ? 0 : 1;
}

// A rough estimate. Calls of functions and shortcuts count their own work.
int cycles_of(const Instruction& instruction) {
  using enum Opcode;
  switch (instruction.opcode) {
    case kDiv:
    case kMod:
    case kDivReal:
    case kDrop:
      return 12;
    case kSendWord:
    case kSend:
    case kRecv:
    case kTurnRecv:
      return 6;
    case kMul:
    case kAddReal:
    case kSubReal:
    case kMulReal:
    case kKernel:
      return 3;
    default:
      return 1;
  }
}

}  // namespace

Outline::Outline(const Plan& plan) : plan_(plan), places_(plan.code.size()) {
  for (uint32_t i = 0; i < places_.size(); ++i) {
    places_[i].treatment = treatment_of(plan, plan.code[i]);
    cycles_before_.push_back(cycles_before_.back() + cycles_of(plan.code[i]));
  }
  for (const BlockPlan& block : plan.blocks) places_[block.entry].is_resumed = true;
  for (uint32_t i = 0; i < places_.size(); ++i) mark_edges(i);
  for (uint32_t i = 0; i < places_.size(); ++i) {
    Place& place = places_[i];
    if (!place.is_resumed && !place.is_loop_head) continue;
    place.entry = is_worth_entering(i, false) ? NativeEntry::kAlways
                  : place.follows_message && is_worth_entering(i, true)
                      ? NativeEntry::kAfterBuffered
                      : NativeEntry::kNever;
  }
}

bool Outline::has_entries() const {
  return std::ranges::any_of(places_,
                             [](const Place& place) { return place.entry != NativeEntry::kNever; });
}

int32_t Outline::cost_of_turn(uint32_t test) const {
  constexpr int64_t kCyclesPerInstruction = 4;
  // A long body has branches, most of which an iteration does not take.
  constexpr int64_t kMostCost = 256;
  const int64_t cycles = cycles_before_[test + 1] - cycles_before_[test + plan_.code[test].c];
  return std::min(1 + cycles / kCyclesPerInstruction, kMostCost);
}

void Outline::mark_edges(uint32_t index) {
  using enum Opcode;
  const Instruction& instruction = plan_.code[index];
  const Opcode opcode = instruction.opcode;
  const auto resumes_at = [&](int32_t jump) {
    if (jump != 0 && index + jump < places_.size()) places_[index + jump].is_resumed = true;
  };
  // A chain or a shortcut may decline because of its sizes, and so decline in every iteration.
  const Treatment treatment = places_[index].treatment;
  if (treatment != Treatment::kInline && (treatment != Treatment::kCall || opcode == kCall)) {
    resumes_at(1);
  }
  if (opcode == kTurnRecv || opcode == kSendWord || opcode == kSend || opcode == kRecv ||
      opcode == kScopeEnter) {
    resumes_at(instruction.c);
  } else if (opcode == kSelect) {
    for (const SelectPlan::Case& each : plan_.selects[instruction.b].cases) {
      resumes_at(each.on_done);
      resumes_at(each.on_closed);
    }
  }
  if (treatment == Treatment::kMessage) {
    places_[index + (opcode == kTurnRecv ? instruction.c : 1)].follows_message = true;
  }
  if (is_turn(instruction)) {
    places_[index + instruction.c].is_loop_head = true;
    if (opcode == kTurnCount) places_[index + instruction.c].counted_by = index;
  }
}

// Entering and leaving native code costs a few instructions, so short stretches between two
// channel ops are left to the interpreter. This checks every path, to a limited depth.
bool Outline::is_worth_entering(uint32_t index, bool passes_messages, int gain, int steps) const {
  constexpr int kLeastGain = 6;
  constexpr int kMostSteps = 16;
  const Instruction& instruction = plan_.code[index];
  const Treatment treatment = places_[index].treatment;
  if (treatment == Treatment::kInterpret || instruction.opcode == Opcode::kReturn) return false;
  if (treatment == Treatment::kMessage && !passes_messages) return false;
  gain += gain_of(instruction, treatment);
  if (gain >= kLeastGain || ++steps == kMostSteps) return true;
  const auto from = [&](uint32_t next) {
    return is_worth_entering(next, passes_messages, gain, steps);
  };
  if (instruction.opcode == Opcode::kCall) {
    return from(plan_.blocks[plan_.calls[instruction.b].callee].entry) || from(index + 1);
  }
  if (instruction.opcode == Opcode::kJump || is_turn(instruction)) {
    return from(index + instruction.c);
  }
  return from(index + 1) ||
         (instruction.opcode == Opcode::kJumpUnless && from(index + instruction.c));
}

// Loop-carried scalars come first: in memory, each iteration would wait for the previous one's
// store. A call clobbers most registers, so the code after a call is ignored.
std::vector<Outline::HotSlot> Outline::hot_slots(uint32_t loop_head) const {
  constexpr uint32_t kMostSteps = 128;
  std::vector<Slot> read_first;
  std::vector<Slot> written;
  if (const uint32_t test = places_[loop_head].counted_by; test != 0) {
    read_first = {plan_.code[test].a};
    if (plan_.code[test].b != kScratchSlot) read_first.push_back(plan_.code[test].b);
    written = read_first;
  }
  bool has_called = false;
  for (uint32_t i = loop_head; i < loop_head + kMostSteps; ++i) {
    const Instruction& instruction = plan_.code[i];
    const Scalars scalars(plan_, instruction);
    if (places_[i].treatment == Treatment::kMessage && instruction.opcode != Opcode::kTurnRecv) {
      continue;
    }
    if (!scalars.are_known) break;
    for (const Slot slot : scalars.read) {
      if (!has_called && !has(written, slot) && !has(read_first, slot)) read_first.push_back(slot);
    }
    written.insert(written.end(), scalars.written.begin(), scalars.written.end());
    has_called |= places_[i].treatment != Treatment::kInline;
    if (is_turn(instruction) && i + instruction.c <= loop_head) break;
  }
  std::vector<HotSlot> slots;
  slots.reserve(read_first.size());
  for (const Slot slot : read_first) slots.push_back({slot, has(written, slot)});
  std::ranges::stable_partition(slots, &HotSlot::is_written);
  return slots;
}

bool Outline::is_dead_before(uint32_t instruction, Slot slot, const SlotContent& content) const {
  constexpr uint32_t kMostSteps = 32;
  if (content.outlasts_failure) return false;
  for (uint32_t i = instruction; i < instruction + kMostSteps; ++i) {
    const Instruction& next = plan_.code[i];
    const Scalars scalars(plan_, next);
    if (next.opcode == Opcode::kReturn) {
      return std::ranges::count(plan_.blocks[next.b].results, slot, &Declared::slot) == 0;
    }
    if (!scalars.are_known || has(scalars.read, slot)) return false;
    if (scalars.are_overwritten && has(scalars.written, slot)) return true;
    // Every jump leads to a label.
    if (next.opcode == Opcode::kJump || is_turn(next)) return content.is_local;
    if (next.opcode == Opcode::kJumpUnless && !content.is_local) return false;
  }
  return false;
}

}  // namespace sluice::native
