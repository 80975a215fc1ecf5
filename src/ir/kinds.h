// The kinds of op, and all that is known of each apart from its types and its instructions.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace sluice::ir {

// In the comments, `in`, `out`, `text` and `flag` are the members of an Op. An operand in brackets
// may be absent, but keeps its place.
enum class Kind : uint8_t {
  kConstant,       // out = value
  kKernel,         // out = text(in..., attributes)
  kChannelCreate,  // out = a channel of elements; in: [capacity_from]
  kSend,           // in: channel, values...; flag: is_copy. With over_list, index is written.
  kRecv,           // out <- in[0]. With over_list, index is written.
  kClose,          // in: channel
  kSelect,         // A region for each case, whose first op is its action; flag: prioritized
  kGo,             // go text(in...)
  kScope,          // One region; flag: cancel. It ends by writing ok, and [out] as the error.
  kCall,           // out = text(in...)
  kIfElse,         // in: cond; two regions
  kWhile,          // in: [cond], which is read before each iteration
  kFor,            // in: count; index is written as each iteration begins
  kForEach,        // in: channel; out and index are written as each iteration begins
  kBreak,
  kContinue,
  kReturn,
  kSleep,      // in: ms. As an action, a timeout.
  kPrint,      // text, in...
  kFail,       // text, in...
  kTicker,     // out = a channel of ticks; in: ms
  kLinkOpen,   // out = an end of the link text; in: [to], [from], [capacity_from]
  kAllReduce,  // out = the collective text; in: [root], values...
  kBroadcast,
  kAllGather,
  kBarrier,
  kDefault,  // The action of a select's default case.
  kInvalid,  // A malformed stored op; `fault` says what is wrong.

  // These are never stored.
  kFunction,    // out = the user's C++ block text(in...), as the only op of its block
  kCheckSizes,  // out = in, which fails with text unless it has the sizes of elements[0]
  kKeep,        // Reads in..., and does nothing: see passes/spans.h
  kForget,      // Clears the flag out[0] of a kOnce, and empties the other variables in out
  kOnce,        // Runs its region unless the flag in[0] is set, and then sets it
};

enum Trait : uint8_t {
  kSafePoint = 1,  // A block may wait, be stopped or be saved here.
  kHasEffects = 2,
  kLoops = 4,
  kEndsPath = 8,  // Control never falls through to the next op.
};

struct KindRow {
  Kind kind;
  std::string_view name;  // Of its field in an OpDesc, if it has one of its own.
  uint8_t traits;
  // The field of the op's message that maps to Op::text. The other fields are mapped by type and
  // name: see ir/protobuf.cc.
  std::string_view text;
};

inline constexpr uint8_t kWaits = kSafePoint | kHasEffects;

// A kernel op's effects depend on its kernel. A call counts as a safe point, since its callee may
// have one.
inline constexpr auto kKindRows = std::to_array<KindRow>({
    {Kind::kConstant, "constant", 0},
    {Kind::kKernel, "kernel", 0, "type"},
    {Kind::kChannelCreate, "channel_create", kHasEffects},
    {Kind::kSend, "channel_send", kWaits},
    {Kind::kRecv, "channel_recv", kWaits},
    {Kind::kClose, "channel_close", kWaits},
    {Kind::kSelect, "select", kWaits},
    {Kind::kGo, "go", kWaits, "block"},
    {Kind::kScope, "scope", kWaits},
    {Kind::kCall, "call", kWaits, "block"},
    {Kind::kIfElse, "if_else", kHasEffects},
    {Kind::kWhile, "while_loop", kWaits | kLoops},
    {Kind::kFor, "for_loop", kWaits | kLoops},
    {Kind::kForEach, "for_each", kWaits | kLoops},
    {Kind::kBreak, "break", kWaits | kEndsPath},
    {Kind::kContinue, "continue", kWaits | kEndsPath},
    {Kind::kReturn, "return", kWaits | kEndsPath},
    {Kind::kSleep, "sleep", kWaits},
    {Kind::kPrint, "print", kHasEffects, "label"},
    {Kind::kFail, "fail", kHasEffects | kEndsPath, "message"},
    {Kind::kTicker, "ticker", kHasEffects},
    {Kind::kLinkOpen, "link_open", kHasEffects, "name"},
    {Kind::kAllReduce, "all_reduce", kWaits, "name"},
    {Kind::kBroadcast, "broadcast", kWaits, "name"},
    {Kind::kAllGather, "all_gather", kWaits, "name"},
    {Kind::kBarrier, "barrier", kWaits, "name"},
    {Kind::kDefault, "default", kWaits},
    {Kind::kInvalid, "invalid", kHasEffects},
    {Kind::kFunction, "cpp", kWaits},
    {Kind::kCheckSizes, "check_sizes", 0},
    {Kind::kKeep, "keep", kHasEffects},
    {Kind::kForget, "forget", kHasEffects},
    {Kind::kOnce, "once", kHasEffects},
});

constexpr const KindRow& row_of(Kind kind) { return kKindRows[static_cast<size_t>(kind)]; }
constexpr bool has_trait(Kind kind, Trait trait) { return (row_of(kind).traits & trait) != 0; }
constexpr bool is_loop(Kind kind) { return has_trait(kind, kLoops); }

static_assert(
    [] {
      for (const KindRow& row : kKindRows) {
        if (&row_of(row.kind) != &row) return false;
      }
      return true;
    }(),
    "the rows are in the order of Kind");

}  // namespace sluice::ir
