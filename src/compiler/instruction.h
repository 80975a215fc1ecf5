// The instruction set. A, B and C stand for the frame's slots a, b and c. Every BOOL and integer
// scalar is held as an int64 and every float as a double; narrower arithmetic ends with a kCast.
// A slot that an object is written to is always empty, because dead objects are dropped at once.
#pragma once

#include <cstdint>

namespace sluice {

enum class Opcode : uint8_t {
  kCopy,        // A = B, a scalar
  kTake,        // A = the object in fields[b]
  kDrop,        // release A, if it holds an object
  kDropMany,    // likewise each slot a + i for which bit i of c:b is set
  kDropAll,     // perform the b instructions from drops[a] on, each a kDropMany or a kDropAll
  kConstant,    // A = constants[b]
  kZero,        // A = the zero of types[b]
  kCheckSizes,  // fail unless A has the sizes that checks[b] asks for

  kAdd,        // A = B + C
  kSub,        // A = B - C
  kMul,        // A = B * C
  kDiv,        // A = B / C
  kMod,        // A = B % C
  kEqual,      // A = B == C
  kNotEqual,   // A = B != C
  kLess,       // A = B < C
  kLessEqual,  // A = B <= C
  kAnd,        // A = B and C
  kOr,         // A = B or C

  kAddReal,        // A = B + C
  kSubReal,        // A = B - C
  kMulReal,        // A = B * C
  kDivReal,        // A = B / C
  kModReal,        // A = fmod(B, C)
  kNegReal,        // A = -B
  kEqualReal,      // A = B == C
  kNotEqualReal,   // A = B != C
  kLessReal,       // A = B < C
  kLessEqualReal,  // A = B <= C

  kCast,    // A = B, an integer or (if flag) a real, as dtype c
  kNow,     // A = milliseconds since the run began
  kKernel,  // run kernel_calls[b], which has a shortcut if flag
  kPrint,   // print prints[b]
  kFail,    // fail with the op's message and prints[b]

  kJump,        // jump by c
  kJumpUnless,  // jump by c if A is false
  kTurn,        // begin a loop iteration: jump by c
  kTurnIf,      // if A is true, begin an iteration
  kTurnCount,   // if A < the slot after A, set B = A++ and begin an iteration
  kTurnRecv,    // unless channel A is closed and empty, receive into B onwards and iterate

  // For a send or a receive, c is the jump to take if the channel is closed, or 0 to fail then.
  kCreate,    // A = a channel as in channels[c], with capacity B
  kSendWord,  // send the scalar B on channel A
  kSend,      // send fields[b] onwards on channel A; if flag, that is one object
  kRecv,      // receive from channel A into B onwards
  kClose,     // close channel A; if flag, B = whether it was open, else fail if it was not
  kSelect,    // perform one case of selects[b], and jump to it
  kSleep,     // wait for A milliseconds
  kTicker,    // A = a channel as in channels[c], which ticks every B milliseconds

  kLink,        // A = an end as in links[b] and channels[c]
  kCollective,  // join collectives[b], and receive its results from a new channel A

  kGo,          // start calls[b] as a new block
  kCall,        // run calls[b] in the frame that follows this one
  kReturn,      // pass the results to the caller, or end
  kFunction,    // run the C++ of functions[b], from its block's params to its results
  kScopeEnter,  // open a scope, which will be cancelled if flag; a failure in it jumps by c, if not
                // 0, and running out of memory only if b
  kCaught,      // close the scope that has failed; if flag, A = the cause
  kScopeLeave,  // cancel the innermost scope if flag, then wait for it

  kMark,  // nothing: tells the liveness analysis of writes and moves, and is not assembled
};

// When it pays for the plan's native code to take over at an instruction.
enum class NativeEntry : uint8_t {
  kNever,
  kAfterBuffered,  // After a send or receive, if the buffer holds several messages.
  kAlways,
};

struct Instruction {
  Opcode opcode;
  bool flag = false;
  uint8_t cost = 0;  // For a kTurn*: about how many instructions an iteration runs.
  NativeEntry entry = NativeEntry::kNever;
  uint32_t a = 0;
  uint32_t b = 0;
  int32_t c = 0;
};

// The bit mask of a kDropMany.
inline uint64_t dropped_bits(const Instruction& drop) {
  return uint64_t{static_cast<uint32_t>(drop.c)} << 32 | drop.b;
}

}  // namespace sluice
