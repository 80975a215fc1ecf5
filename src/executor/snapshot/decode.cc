#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "executor/run_state.h"
#include "executor/snapshot/decode_values.h"
#include "executor/snapshot/state.h"
#include "program/descs.h"

namespace sluice {
namespace {

// The opcode at which a saved frame stops in this op, or nullopt for the op's first instruction.
std::optional<Opcode> resting_opcode(const proto::OpDesc& op) {
  if (op.has_scope() || op.has_jump()) return Opcode::kScopeLeave;
  if (op.has_call()) return Opcode::kCall;
  if (op.has_for_loop()) return Opcode::kTurnCount;
  if (op.has_for_each()) return Opcode::kTurnRecv;
  if (op.has_while_loop()) return op.while_loop().cond().empty() ? Opcode::kTurn : Opcode::kTurnIf;
  return std::nullopt;
}

// Anywhere else, a frame may hold values that no snapshot has.
bool can_be_saved_at(const proto::OpDesc& op) {
  // A C++ block has one empty op.
  if (op.has_jump() || op.op_case() == proto::OpDesc::OP_NOT_SET) return true;
  return has_trait(std::ranges::find(ir::kKindRows, op_name(op), &ir::KindRow::name)->kind,
                   ir::kSafePoint);
}

class Decoder {
 public:
  using Saved = proto::Snapshot;

  Decoder(RunState& run, SnapshotData& snapshot)
      : run_(run),
        plan_(run.plan()),
        saved_(snapshot.message),
        values_(
            run, snapshot,
            [this](const std::string& path, const Type& type) { return origin_at(path, type); }),
        slots_(plan_.blocks.size()) {
    for (const Instruction& instruction : plan_.code) {
      SiteId site = plan_.site_of(&instruction);
      if (plan_.sites[site].op == nullptr) continue;
      if (plan_.sites[site].op != plan_.sites[site].message) site = plan_.sites[site].parent;
      Op& op = ops_[plan_.sites.path(site)];
      op.site = site;
      op.code.push_back(&instruction);
    }
  }

  SavedBlock block(const Saved::Block& saved) {
    const auto index = plan_.block_index.find(saved.name());
    if (index == plan_.block_index.end()) fail("there is no block {}", quote(saved.name()));
    SavedBlock block{
        index->second, saved.started_by().empty() ? Block::kEntry : op(saved.started_by()).site,
        saved.has_owner() ? std::optional(saved.owner()) : std::nullopt, saved.owner_scope()};
    if (block.started_at != Block::kEntry &&
        plan_.sites[block.started_at].op->go().block() != saved.name()) {
      fail("{} starts no block {}", quote(saved.started_by()), quote(saved.name()));
    }
    if (!(saved.ms_left() >= 0)) fail("a block {} has a negative time left", quote(saved.name()));
    if (saved.has_ms_left()) block.ms_left = saved.ms_left();
    constexpr uint32_t kNoBlock = UINT32_MAX;
    uint32_t expected = block.block;
    for (const Saved::Frame& frame : saved.frames()) {
      const Op& at = op(frame.op());
      if (plan_.sites[at.site].block != expected) fail("a frame at {} is misplaced", frame.op());
      const Instruction* position = position_in(at, frame.scopes_left());
      block.frames.push_back(
          {position, values(expected, frame), open_scopes(at.site, frame.scopes_left())});
      expected = position->opcode == Opcode::kCall ? plan_.calls[position->b].callee : kNoBlock;
    }
    if (expected != kNoBlock) fail("a block {} lacks a frame", quote(saved.name()));
    return block;
  }

  std::vector<Undelivered> host_channels(const Feeds& replies) {
    return values_.host_channels(replies);
  }

  TickerState ticker(const Saved::Ticker& saved) {
    check_tick_period(saved.period_ms());
    const bool has_begun = std::isfinite(saved.began_ms()) && saved.began_ms() >= 0;
    if (!has_begun || saved.ticks() < 0 || saved.ticks() == INT64_MAX) fail("a ticker is damaged");
    const Value channel = values_.channel(saved.channel(), Type::channel({DType::kInt64}));
    return {Ref<TypedChannel>::share(Access::object(channel)), saved.period_ms(), saved.began_ms(),
            saved.ticks()};
  }

  void restore_link(const Saved::HalfOpenLink& saved) {
    if (std::cmp_greater_equal(saved.channel(), saved_.channels_size()))
      fail("a channel is missing");
    const Op& at = op(saved_.channels(static_cast<int>(saved.channel())).created_by());
    const proto::OpDesc& opener = *plan_.sites[at.site].op;
    if (!opener.has_link_open()) fail("a link was not made by link_open");
    const LinkName& link = plan_.link_names.at(opener.link_open().name());
    const Value restored = values_.channel(saved.channel(), link.type);
    run_.own_links().open(link.number, saved.sends(),
                          [&] { return Ref<TypedChannel>::share(Access::object(restored)); });
  }

 private:
  struct Op {
    SiteId site;
    std::vector<const Instruction*> code;  // Its own, not that of the ops inside it.
  };
  // Keyed by a variable's name or a loop's path. Null for a variable that was optimized away.
  using Slots = std::map<std::pair<SavedSlot::Part, std::string>, const SavedSlot*>;

  const Op& op(const std::string& path) const {
    const auto found = ops_.find(path);
    if (found == ops_.end()) fail("there is no op {}", quote(path));
    return found->second;
  }

  const Instruction* position_in(const Op& at, uint32_t skipped) const {
    const std::optional<Opcode> opcode = resting_opcode(*plan_.sites[at.site].op);
    if (skipped > 0 && opcode != Opcode::kScopeLeave) fail("only a jump leaves scopes");
    for (const Instruction* instruction : at.code) {
      if (!can_be_saved_at(*plan_.sites[at.site].op)) break;
      if (opcode.value_or(instruction->opcode) == instruction->opcode && skipped-- == 0) {
        return instruction;
      }
    }
    fail("a block cannot stand at {}", plan_.sites.path(at.site));
  }

  std::vector<const Instruction*> open_scopes(SiteId site, uint32_t left) const {
    std::vector<const Instruction*> scopes;
    for (; plan_.sites[site].op != nullptr; site = plan_.sites[site].parent) {
      if (!plan_.sites[site].op->has_scope()) continue;
      const std::vector<const Instruction*>& code = op(plan_.sites.path(site)).code;
      scopes.push_back(*std::ranges::find(code, Opcode::kScopeEnter, &Instruction::opcode));
    }
    if (left > scopes.size()) fail("a jump has left more scopes than there are");
    return {scopes.rbegin(), scopes.rend() - left};
  }

  std::vector<std::pair<const SavedSlot*, Value>> values(uint32_t block,
                                                         const Saved::Frame& frame) {
    using Part = SavedSlot::Part;
    Slots& slots = slots_[block];
    if (slots.empty()) {
      for (const std::string& name : plan_.blocks[block].optimized_away) {
        slots[{Part::kVariable, name}] = nullptr;
      }
      for (const SavedSlot& slot : plan_.blocks[block].saved) {
        if (slot.part == Part::kCache) continue;
        slots[{slot.part, slot.part == Part::kVariable ? slot.name : plan_.sites.path(slot.loop)}] =
            &slot;
      }
    }
    const auto slot = [&](Part part, const std::string& name) {
      const auto found = slots.find({part, name});
      if (found == slots.end()) fail("the program has no {}", quote(name));
      return found->second;
    };
    std::vector<std::pair<const SavedSlot*, Value>> result;
    for (const Saved::Variable& variable : frame.variables()) {
      const SavedSlot* target = slot(Part::kVariable, variable.name());
      if (target != nullptr)
        result.emplace_back(target, values_.value(variable.value(), target->type));
    }
    for (const Saved::Loop& loop : frame.loops()) {
      if (loop.turns() != 0) result.emplace_back(slot(Part::kTurns, loop.op()), loop.turns());
      if (loop.count() != 0) result.emplace_back(slot(Part::kCount, loop.op()), loop.count());
      if (!loop.has_channel()) continue;
      const SavedSlot* target = slot(Part::kChannel, loop.op());
      result.emplace_back(target, values_.channel(loop.channel(), target->type));
    }
    return result;
  }

  std::shared_ptr<const ChannelOrigin> origin_at(const std::string& path, const Type& type) const {
    using enum Opcode;
    for (const Instruction* instruction : op(path).code) {
      const Opcode opcode = instruction->opcode;
      if (opcode == kFunction) return plan_.functions[instruction->b].origin_of(type);
      if (opcode == kCreate || opcode == kLink || opcode == kTicker)
        return plan_.channels[instruction->c];
    }
    return nullptr;
  }

  RunState& run_;
  const Plan& plan_;
  const Saved& saved_;
  std::unordered_map<std::string, Op> ops_;
  ValueDecoder values_;
  std::vector<Slots> slots_;  // By block, made on first use.
};

size_t count_open_scopes(const SavedBlock& block) {
  size_t count = 0;
  for (const SavedBlock::Frame& frame : block.frames) count += frame.scopes.size();
  return count;
}

// The interpreter assumes that a slot holds an object if and only if the slot is live.
void keep_live_values(const Plan& plan, const HeldObjects& held, SavedBlock::Frame& frame) {
  const SiteId site = plan.site_of(frame.position);
  if (!held.reachable) fail("no block can come to {}", plan.sites.path(site));
  const auto is_held = [&](Slot slot) { return std::ranges::binary_search(held.slots, slot); };
  std::erase_if(frame.values, [&](const auto& value) {
    return SlotType(value.first->type).is_object && !is_held(value.first->slot);
  });
  const auto slot_of = [](const auto& value) { return value.first->slot; };
  std::ranges::sort(frame.values, {}, slot_of);
  if (std::ranges::adjacent_find(frame.values, {}, slot_of) != frame.values.end()) {
    fail("a frame at {} has two values for one variable", plan.sites.path(site));
  }
  const std::vector<SavedSlot>& all = plan.blocks[plan.sites[site].block].saved;
  for (const Slot slot : held.slots) {
    if (std::ranges::binary_search(frame.values, slot, {}, slot_of)) continue;
    const auto lacking = std::ranges::find(all, slot, &SavedSlot::slot);
    if (lacking == all.end()) fail("a block cannot stand at {}", plan.sites.path(site));
    if (lacking->part == SavedSlot::Part::kCache) continue;
    if (lacking->type.kind() == Type::Kind::kResource) continue;  // An empty one is left out.
    fail("a frame at {} lacks {}", plan.sites.path(site),
         lacking->name.empty() ? "the channel of its loop" : quote(lacking->name));
  }
}

void keep_live_values(const Plan& plan, std::span<SavedBlock> blocks) {
  std::unordered_map<const Instruction*, size_t> numbers;
  std::vector<HeldObjects> places;
  for (const SavedBlock& block : blocks) {
    for (const SavedBlock::Frame& frame : block.frames) {
      if (numbers.emplace(frame.position, places.size()).second) places.push_back({frame.position});
    }
  }
  find_held_objects(plan, places);
  for (SavedBlock& block : blocks) {
    for (SavedBlock::Frame& frame : block.frames) {
      keep_live_values(plan, places[numbers.at(frame.position)], frame);
    }
  }
}

}  // namespace

SavedState decode_state(RunState& run, SnapshotData& snapshot, const Feeds& reply_channels) {
  Decoder decoder(run, snapshot);
  SavedState state{.undelivered = decoder.host_channels(reply_channels)};
  for (const auto& ticker : snapshot.message.tickers())
    state.tickers.push_back(decoder.ticker(ticker));
  for (const auto& link : snapshot.message.links()) decoder.restore_link(link);
  std::vector<SavedBlock>& blocks = state.blocks;
  for (const proto::Snapshot::Block& saved : snapshot.message.blocks()) {
    SavedBlock block = decoder.block(saved);
    const bool has_scope =
        !block.owner || (*block.owner < blocks.size() &&
                         block.owner_scope < count_open_scopes(blocks[*block.owner]));
    if (!has_scope || blocks.empty() != (block.started_at == Block::kEntry)) {
      fail("a block {} is out of place", quote(saved.name()));
    }
    blocks.push_back(std::move(block));
  }
  if (blocks.empty() || snapshot.message.blocks(0).name() != snapshot.message.entry()) {
    fail("its entry block is missing");
  }
  keep_live_values(run.plan(), blocks);
  return state;
}

}  // namespace sluice
