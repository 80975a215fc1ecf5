#include <bit>
#include <cmath>

#include "base/fail.h"
#include "executor/block.h"
#include "executor/run_state.h"
#include "native/code.h"
#include "tensor/arithmetic.h"
#include "tensor/word_elements.h"

namespace sluice {
namespace {

// Many processors divide 32-bit numbers several times faster than 64-bit ones.
bool divides_in_32_bits(int64_t a, int64_t b) {
  return (static_cast<uint64_t>(a | b) >> 32) == 0 && b != 0;
}

// Given two NaNs, the processor returns the first, but a compiler may swap the operands. The
// generated native code does not, and a NaN's sign shows when it is printed, so fix the order.
double unless_nan(double first, double second) { return std::isnan(first) ? first : second; }

[[gnu::always_inline]] inline void drop_many(Word* frame, const Instruction& drop,
                                             SpareTensors& spares) {
  for (uint64_t bits = dropped_bits(drop); bits != 0; bits &= bits - 1) {
    spares.drop(frame[drop.a + std::countr_zero(bits)]);
  }
}

[[gnu::noinline, gnu::cold]] void drop_all(Word* frame, const Instruction& drop, const Plan& plan,
                                           SpareTensors& spares) {
  for (const Instruction& part : std::span(plan.drops).subspan(drop.a, drop.b)) {
    part.opcode == Opcode::kDropMany ? drop_many(frame, part, spares)
                                     : drop_all(frame, part, plan, spares);
  }
}

}  // namespace

[[gnu::always_inline]] inline Block::Next Block::transfer(Next ip, runtime::Message message,
                                                          bool sends, Next on_done) {
  if (stops_at(ip, sends ? Activity::kSending : Activity::kReceiving)) return nullptr;
  position_ = ip;
  on_done_ = on_done;
  phase_ = Phase::kInTransfer;
  waiter_.channel = &TypedChannel::of(frame_[ip->a]);
  waiter_.message = message;
  waiter_.sends = sends;
  const runtime::Outcome result = waiter_.channel->transfer(worker_, waiter_);
  if (result == runtime::Outcome::kParked) return nullptr;
  return result == runtime::Outcome::kDone ? on_done : transfer_failed(result);
}

SpareTensors& Block::spares() const { return run_.engine().worker_spares[worker_->index()]; }

inline ShortcutCaller Block::shortcut_caller() const {
  return {plan_.fields.data(),       &spares(),
          run_.engine().pool.get(),  run_.seed(),
          worker_->slice_deadline(), run_.recorder() != nullptr};
}

inline bool Block::take_shortcut(Next ip) {
  const int64_t work = shortcut_caller().run(plan_.kernel_calls[ip->b], frame_);
  worker_->spend(work);
  return work != 0;
}

[[gnu::noinline]] Block::Next Block::run_native(Next ip) {
  native::Context context;
  context.frame = frame_;
  context.budget = worker_->budget();
  context.owner = worker_->owner().address();
  context.shortcuts = shortcut_caller();
  ip = &plan_.code[plan_.native->run(context, ip - plan_.code.data())];
  frame_ = context.frame;
  worker_->budget() = context.budget;
  worker_->count_messages(context.sends + context.receives);
  return ip;
}

[[gnu::always_inline]] inline void Block::interpret(Next ip) {
  runtime::Worker* worker = worker_;
  Word* frame = frame_;
  const auto a = [&]() -> Word& { return frame[ip->a]; };
  const auto b = [&]() -> Word& { return frame[ip->b]; };
  const auto c = [&]() -> Word& { return frame[static_cast<uint32_t>(ip->c)]; };
  const auto channel = [&]() -> TypedChannel& { return TypedChannel::of(a()); };

// Goes on at the instruction given, unless that is null.
#define SLUICE_GO_ON(next)   \
  ip = (next);               \
  if (ip == nullptr) return; \
  continue
// Continues after a fast-path send or receive.
#define SLUICE_AFTER_MESSAGE(jump)                                             \
  if (ip[jump].entry != NativeEntry::kAfterBuffered || channel().size() < 2) { \
    ip += (jump);                                                              \
    continue;                                                                  \
  }                                                                            \
  ip = run_native(ip + (jump));                                                \
  frame = frame_;                                                              \
  goto perform
// Before a loop's test, a block stops if it is cancelled, and yields if the slice is over.
#define SLUICE_SAFE_POINT()                 \
  if (cancelled()) [[unlikely]]             \
    return static_cast<void>(unwind());     \
  if (worker->spend(ip->cost)) [[unlikely]] \
  return static_cast<void>(yield_at_turn(ip))

  for (;;) {
    // Native code would run a cancelled block past its next loop safe point.
    if (ip->entry == NativeEntry::kAlways && !cancelled()) {
      ip = run_native(ip);
      frame = frame_;
    }
  perform:
    switch (ip->opcode) {
        // clang-format off
      case Opcode::kCopy: a() = b(); ++ip; continue;
      case Opcode::kTake: a() = runtime::take(frame, plan_.fields[ip->b]); ++ip; continue;
      case Opcode::kDrop: spares().drop(a()); ++ip; continue;
      case Opcode::kZero: make_zero(ip++); continue;
      case Opcode::kCheckSizes: check_sizes_of(ip++); continue;

      case Opcode::kAdd: a().integer = arithmetic::add(b().integer, c().integer); ++ip; continue;
      case Opcode::kSub: a().integer = arithmetic::sub(b().integer, c().integer); ++ip; continue;
      case Opcode::kMul: a().integer = arithmetic::mul(b().integer, c().integer); ++ip; continue;
      case Opcode::kEqual: a().integer = b().integer == c().integer; ++ip; continue;
      case Opcode::kNotEqual: a().integer = b().integer != c().integer; ++ip; continue;
      case Opcode::kLess: a().integer = b().integer < c().integer; ++ip; continue;
      case Opcode::kLessEqual: a().integer = b().integer <= c().integer; ++ip; continue;
      case Opcode::kAnd: a().integer = b().integer & c().integer; ++ip; continue;
      case Opcode::kOr: a().integer = b().integer | c().integer; ++ip; continue;

      case Opcode::kAddReal: a().real = b().real + unless_nan(b().real, c().real); ++ip; continue;
      case Opcode::kSubReal: a().real = b().real - c().real; ++ip; continue;
      case Opcode::kMulReal: a().real = b().real * unless_nan(b().real, c().real); ++ip; continue;
      case Opcode::kDivReal: a().real = b().real / c().real; ++ip; continue;
      case Opcode::kModReal: a().real = arithmetic::mod(b().real, c().real); ++ip; continue;
      case Opcode::kNegReal: a().real = -b().real; ++ip; continue;
      case Opcode::kEqualReal: a().integer = b().real == c().real; ++ip; continue;
      case Opcode::kNotEqualReal: a().integer = b().real != c().real; ++ip; continue;
      case Opcode::kLessReal: a().integer = b().real < c().real; ++ip; continue;
      case Opcode::kLessEqualReal: a().integer = b().real <= c().real; ++ip; continue;

      case Opcode::kNow: a().real = run_.now_ms(); ++ip; continue;
      case Opcode::kPrint: print(ip++); continue;
      case Opcode::kJump: ip += ip->c; continue;
      case Opcode::kJumpUnless: ip += a().integer == 0 ? ip->c : 1; continue;

      case Opcode::kCreate: create_channel(ip++); continue;
      case Opcode::kClose: SLUICE_GO_ON(close(ip));
      case Opcode::kSelect: SLUICE_GO_ON(start_select(ip));
      case Opcode::kSleep: SLUICE_GO_ON(sleep(ip));
      case Opcode::kTicker: create_ticker(ip++); continue;
      case Opcode::kLink: open_link(ip++); continue;
      case Opcode::kCollective: SLUICE_GO_ON(collective(ip));
      case Opcode::kGo: SLUICE_GO_ON(go(ip));
      case Opcode::kScopeLeave: SLUICE_GO_ON(leave_scope(ip));
      case Opcode::kCaught: leave_failed_scope(ip++); continue;
      case Opcode::kFunction: SLUICE_GO_ON(start_function(ip));
      case Opcode::kFail: fail_as_asked(ip);
        // clang-format on

      case Opcode::kDropMany:
        drop_many(frame, *ip, spares());
        ++ip;
        continue;
      case Opcode::kDropAll:
        drop_all(frame, *ip, plan_, spares());
        ++ip;
        continue;
      case Opcode::kConstant:
        a().object = Access::leak(plan_.constants[ip->b]);
        ++ip;
        continue;
      case Opcode::kDiv:
        position_ = ip;
        a().integer = divides_in_32_bits(b().integer, c().integer)
                          ? static_cast<uint32_t>(b().integer) / static_cast<uint32_t>(c().integer)
                          : arithmetic::div(b().integer, c().integer);
        ++ip;
        continue;
      case Opcode::kMod:
        position_ = ip;
        a().integer = divides_in_32_bits(b().integer, c().integer)
                          ? static_cast<uint32_t>(b().integer) % static_cast<uint32_t>(c().integer)
                          : arithmetic::mod(b().integer, c().integer);
        ++ip;
        continue;
      case Opcode::kCast:
        a() = cast_word(b(), ip->flag, static_cast<DType>(ip->c));
        ++ip;
        continue;
      case Opcode::kKernel:
        if (ip->flag && take_shortcut(ip)) {
          ++ip;
          continue;
        }
        ip = run_kernel(ip);
        if (ip == nullptr) return;
        worker = worker_;
        continue;

      case Opcode::kTurn:
        SLUICE_SAFE_POINT();
        ip += ip->c;
        continue;
      case Opcode::kTurnIf:
        SLUICE_SAFE_POINT();
        ip += a().integer != 0 ? ip->c : 1;
        continue;
      case Opcode::kTurnCount:
        SLUICE_SAFE_POINT();
        if (a().integer < frame[ip->a + 1].integer) [[likely]] {
          b().integer = a().integer++;
          ip += ip->c;
          continue;
        }
        ++ip;
        continue;
      case Opcode::kTurnRecv:
        SLUICE_SAFE_POINT();
        worker->count_message();
        if (channel().quick_recv(*worker, &b())) {
          SLUICE_AFTER_MESSAGE(ip->c);
        }
        SLUICE_GO_ON(transfer(ip, {&b()}, false, ip + ip->c));

      case Opcode::kSendWord:
        worker->count_message();
        if (!cancelled() && channel().quick_send(*worker, b())) {
          SLUICE_AFTER_MESSAGE(1);
        }
        SLUICE_GO_ON(transfer(ip, {&b()}, true, ip + 1));
      case Opcode::kSend:
        worker->count_message();
        if (const Field lone = plan_.fields[ip->b];
            ip->flag && lone.mode == Field::Mode::kMove && !cancelled() &&
            channel().quick_send(*worker, frame[lone.slot])) {
          frame[lone.slot].object = nullptr;
          SLUICE_AFTER_MESSAGE(1);
        }
        SLUICE_GO_ON(transfer(ip, {frame, &plan_.fields[ip->b]}, true, ip + 1));
      case Opcode::kRecv:
        worker->count_message();
        if (!cancelled() && channel().quick_recv(*worker, &b())) {
          SLUICE_AFTER_MESSAGE(1);
        }
        SLUICE_GO_ON(transfer(ip, {&b()}, false, ip + 1));

      case Opcode::kCall:
      case Opcode::kReturn:
        ip = ip->opcode == Opcode::kCall ? call(ip) : return_from(ip);
        if (ip == nullptr) return;
        frame = frame_;
        continue;
      case Opcode::kScopeEnter:
        position_ = ip;
        open_scope(ip);
        ++ip;
        continue;
      default:
        __builtin_unreachable();
    }
  }
#undef SLUICE_GO_ON
#undef SLUICE_AFTER_MESSAGE
#undef SLUICE_SAFE_POINT
}

void Block::run(runtime::Worker& worker) noexcept {
  SLUICE_ASSERT(times_found_stuck == 0 || cancelled() || !plan_.functions.empty(),
                "only cancellation wakes a stuck block, or a C++ block as it unwinds");
  worker_ = &worker;
  if (function_) [[unlikely]]
    return resume_function();
  try {
    if (watched_ && run_.recorder() != nullptr) [[unlikely]]
      run_.recorder()->resumes(*this);
    const bool plain = phase_ <= Phase::kInTransfer && outcome == runtime::Outcome::kDone;
    if (const Next ip = plain ? on_done_ : resume()) interpret(ip);
    return;
  } catch (const std::exception& error) {
    note_failure(error);
  }
  unwind();
}

}  // namespace sluice
