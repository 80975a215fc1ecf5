// A verified program as flat instructions over numbered slots. It is immutable, and any number of
// runs share it.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/fork.h"
#include "compiler/instruction.h"
#include "compiler/slot_value.h"
#include "ir/kernel_calls.h"
#include "ir/sites.h"
#include "sluice/program.h"

namespace sluice {

namespace native {
class Code;
}

struct UserBlock;

using Slot = uint32_t;

// Holds the kCall that the frame returns to, or null in a block's first frame.
inline constexpr Slot kReturnSlot = 0;
// Receives unwanted results, and is the word that a message with no values carries.
inline constexpr Slot kScratchSlot = 1;

// A param or a result.
struct Declared {
  std::string name;
  Type type;
  Slot slot;
  SiteId site;
  Tensor initial;
};

// A slot that is live across a safe point. Variables and loop state are saved in snapshots; the
// cache of a hoisted value is left empty on resuming.
struct SavedSlot {
  enum class Part : uint8_t { kVariable, kTurns, kCount, kChannel, kCache };

  std::string name;
  Part part;
  SiteId loop;
  Slot slot;
  Type type;
};

struct SlotContent {
  DType dtype;  // INT64 for an object.
  bool is_object;
  bool is_literal;
  bool is_local;          // Each read follows a write with no label between them.
  bool outlasts_failure;  // May be read after a contained failure.
};

struct BlockPlan {
  std::string name;
  SiteId site = 0;
  std::vector<Declared> params;
  std::vector<Declared> results;
  bool always_fails = false;

  std::vector<SavedSlot> saved;
  std::vector<std::string> optimized_away;  // Variables without a slot.

  uint32_t entry = 0;       // Index into the code.
  std::vector<Word> frame;  // What a new frame holds: the literals, and zeros.
  std::vector<SlotContent> slots;
  std::vector<Slot> object_slots;   // Those that are null or own a reference.
  std::vector<Slot> channel_slots;  // The subset for channels and lists of channels.
  uint32_t stack_words = 0;         // Its frame, and those of its deepest chain of calls.
  uint32_t select_cases = 0;        // The most cases of any select in it or its callees.
};

// A value that an instruction passes on.
struct Argument {
  uint32_t field;  // Index into the fields; unused for a literal.
  SlotType type;
  Value literal;  // Boxed once, here.
};

struct KernelCall {
  struct Result {
    Slot slot;
    bool is_object;
    Type type;
  };

  ir::BoundKernel bound;
  Shortcut shortcut;
  std::string label;
  std::vector<SiteId> parts;  // As in ir::Op.
  std::vector<Argument> args;
  std::vector<Result> results;
  std::optional<Slot> ok;
  bool gives_back_first = false;  // If it fails, its first argument returns to its slot.
};

struct BlockCall {
  uint32_t caller;
  uint32_t callee;
  uint32_t first_field;  // One field per param.
  std::vector<Slot> out;
  SiteId site;
};

struct SelectPlan {
  enum class Action : uint8_t { kSend, kRecv, kTimeout, kDefault };

  struct Case {
    Action action;
    Slot when;
    Slot operand;      // The channel, or the milliseconds.
    uint32_t message;  // A send's first field, or a receive's first slot.
    int32_t on_done;   // Jumps, as in kSend.
    int32_t on_closed;
    SiteId site;
    bool over_list = false;
    Slot index = kScratchSlot;  // Takes the position in the list.
  };

  std::vector<Case> cases;
  bool prioritized;
  bool has_list = false;
};

struct SizeCheck {
  Type type;
  std::string complaint;  // Names the variable and where it is going.
};

// What all the channels from one channel_create op have in common. They may outlive the plan.
struct ChannelOrigin {
  ChannelOrigin(Type type, std::string name, std::string where, std::optional<SiteId> site = {});

  Type type;
  std::string name;
  std::string where;
  std::optional<SiteId> site;          // Absent if no op made it.
  std::vector<uint32_t> object_words;  // Which words of a message are objects.
  bool carries_channels = false;       // Also inside lists.
  uint32_t width;                      // Words in a message; a bare signal has one.
  MakingProcess process;
};

// A user's C++ block.
class FunctionPlan {
 public:
  FunctionPlan(const UserBlock& user, std::shared_ptr<const ChannelOrigin> any_channel)
      : user(user), origins_{std::move(any_channel)} {}

  // The origin for channels that the function makes, whose types are known only at run time.
  // Thread-safe.
  std::shared_ptr<const ChannelOrigin> origin_of(const Type& type) const;

  const UserBlock& user;

 private:
  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const ChannelOrigin>> origins_;
};

// What every link_open op of one name must agree on.
struct LinkName {
  uint32_t number;
  Type type;
  std::optional<int64_t> capacity;  // Absent if it is known only at run time.
  SiteId site;
};

struct LinkEnd {
  std::string name;
  uint32_t number;
  bool sends;
  Slot peer;
  Slot capacity;
};

// The capacity of a channel or link that does not take it from an operand.
inline int64_t fixed_capacity(const ir::Op& op) {
  const auto given = op.attributes.find("capacity");
  if (given != op.attributes.end()) return given->second.ints[0];
  return op.kind == ir::Kind::kLinkOpen ? 4 : 0;
}
// Throws Error unless `ms` is above 0.
void check_tick_period(double ms);
inline constexpr std::string_view kUnbufferedLink =
    "a link is always buffered, so its capacity cannot be 0";

struct CollectiveCall {
  const proto::OpDesc* op;
  Slot root;
  std::vector<Argument> values;
  Slot first_result;
  std::shared_ptr<const ChannelOrigin> reply;  // Its one message holds the results.
};

struct Plan {
  Plan(Sites sites, std::shared_ptr<const Registry> kernels)
      : sites(std::move(sites)), kernels(std::move(kernels)) {}

  SiteId site_of(const Instruction* instruction) const {
    return code_sites[instruction - code.data()];
  }

  Sites sites;
  std::shared_ptr<const Registry> kernels;
  bool optimized = false;
  std::vector<BlockPlan> blocks;
  std::unordered_map<std::string, uint32_t> block_index;

  std::vector<Instruction> code;
  std::vector<SiteId> code_sites;
  std::vector<uint32_t> code_steps;  // For each instruction, its step in its block's Flow.

  // What instructions refer to by index.
  std::vector<Field> fields;
  std::vector<Instruction> drops;
  std::vector<Value> constants;
  std::vector<Type> types;
  std::vector<SizeCheck> checks;
  std::vector<KernelCall> kernel_calls;
  std::vector<std::vector<Argument>> prints;
  std::vector<BlockCall> calls;
  std::vector<SelectPlan> selects;
  std::vector<std::shared_ptr<const ChannelOrigin>> channels;
  std::deque<FunctionPlan> functions;
  std::vector<LinkEnd> links;
  std::vector<CollectiveCall> collectives;

  std::map<std::string, LinkName> link_names;

  std::shared_ptr<const native::Code> native;  // Null if the plan is only interpreted.
};

// A plan, and the IR that it was made from.
struct Compiled {
  ir::Module module;
  std::shared_ptr<Plan> plan;
};

// The IR, and a plan that has only each block's params and results. Throws InvalidProgram.
Compiled declare_program(const ProgramBody& program);

// Verifies, runs the passes if asked to, and lowers. Throws InvalidProgram with every error found.
Compiled compile(const Program& program, bool optimize);

// What a frame holds when it stands before an instruction, or inside it if that is a kCall.
struct HeldObjects {
  const Instruction* position;
  uint32_t step = 0;
  bool reachable = false;
  std::vector<Slot> slots;  // Sorted. Every other slot for an object is empty.
};

// Given each place's `position`, fills in its other fields.
void find_held_objects(const Plan& plan, std::span<HeldObjects> places);

}  // namespace sluice
