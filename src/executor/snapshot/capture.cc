#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "base/text.h"
#include "executor/function_call.h"
#include "executor/run_state.h"
#include "executor/snapshot/state.h"
#include "program/descs.h"
#include "tensor/dtype.h"
#include "tensor/resource.h"

namespace sluice {
namespace {

class Capture {
 public:
  using Saved = proto::Snapshot;

  Capture(const Plan& plan, const HostChannels::Entries& hosts, SnapshotData& snapshot)
      : plan_(plan), hosts_(hosts), snapshot_(snapshot) {}

  void add_frame(const BlockPlan& block, const Word* words, const Instruction* at,
                 Saved::Frame& frame) {
    const SiteId site = plan_.site_of(at);
    frame.set_op(path(site));
    for (const Instruction* before = at - 1;
         at->opcode == Opcode::kScopeLeave && plan_.site_of(before) == site; --before) {
      if (before->opcode == Opcode::kScopeLeave) frame.set_scopes_left(frame.scopes_left() + 1);
      if (before == plan_.code.data()) break;
    }
    for (const SavedSlot& slot : block.saved) {
      const Word word = words[slot.slot];
      if (std::bit_cast<int64_t>(word) == 0 || slot.part == SavedSlot::Part::kCache) continue;
      if (slot.part == SavedSlot::Part::kVariable) {
        Saved::Variable& variable = *frame.add_variables();
        variable.set_name(slot.name);
        put(word, slot.type, *variable.mutable_value());
        continue;
      }
      if (frame.loops().empty() || frame.loops().rbegin()->op() != path(slot.loop)) {
        frame.add_loops()->set_op(path(slot.loop));
      }
      Saved::Loop& loop = *frame.mutable_loops()->rbegin();
      if (slot.part == SavedSlot::Part::kTurns) loop.set_turns(word.integer);
      if (slot.part == SavedSlot::Part::kCount) loop.set_count(word.integer);
      if (slot.part == SavedSlot::Part::kChannel) {
        loop.set_channel(number_of(Type::Kind::kChannel, word.object));
      }
    }
  }

  void add_link(const OwnLinks::Half& half) {
    Saved::HalfOpenLink& saved = *snapshot_.message.add_links();
    saved.set_channel(number_of(Type::Kind::kChannel, Access::object(half.channel)));
    saved.set_sends(half.sends);
  }

  void add_ticker(const TickerState& ticker) {
    Saved::Ticker& saved = *snapshot_.message.add_tickers();
    saved.set_channel(number_of(Type::Kind::kChannel, ticker.channel.get()));
    saved.set_period_ms(ticker.period_ms);
    saved.set_began_ms(ticker.began_ms);
    saved.set_ticks(ticker.ticks);
  }

  // A channel that no block holds may still have counts to save, or messages not yet received.
  void add_if_unsettled(const HostChannels::Entry& entry) {
    if (!entry.crossings) return;
    if (entry.role == HostChannels::Role::kFed || entry.owed > 0 ||
        !HostEnd::of(*entry.channel)->sent_by(*entry.crossings).empty()) {
      number_of(Type::Kind::kChannel, entry.channel.get());
    }
  }

  const std::string& path(SiteId site) {
    const auto [known, added] = paths_.try_emplace(site);
    if (added) known->second = plan_.sites.path(site);
    return known->second;
  }

 private:
  using TensorBody = detail::TensorBody;

  void put(Word word, const Type& type, Saved::Value& saved) {
    if (SlotType(type).is_object) {
      saved.set_object(number_of(type.kind(), word.object));
    } else if (is_float(type.dtype())) {
      saved.set_real(word.real);
    } else {
      saved.set_integer(word.integer);
    }
  }

  // Adds the object unless it is there already. This recurses no deeper than types nest.
  int64_t number_of(Type::Kind kind, Object* object) {
    if (object == nullptr) return kEmptyResource;
    // Most objects have one reference, and so cannot be met again.
    const bool shared = !object->unique();
    if (const auto known = shared ? numbers_.find(object) : numbers_.end(); known != numbers_.end())
      return known->second;
    const int number = add(kind, *object);
    if (shared) numbers_.emplace(object, number);
    return number;
  }

  int add(Type::Kind kind, Object& object) {
    switch (kind) {
      case Type::Kind::kTensor:
        return add_tensor(static_cast<TensorBody&>(object));
      case Type::Kind::kChannel:
        return add_channel(static_cast<TypedChannel&>(object));
      case Type::Kind::kList:
        return add_list(static_cast<detail::ListBody&>(object));
      case Type::Kind::kResource:
        break;
    }
    return add_resource(static_cast<Resource&>(object));
  }

  int add_tensor(TensorBody& body) {
    auto& owner =
        body.storage == TensorBody::Storage::kView ? static_cast<TensorBody&>(*body.owner) : body;
    Saved::Tensor& saved = *snapshot_.message.add_tensors();
    saved.set_buffer(buffer_of(owner));
    saved.set_first((static_cast<std::byte*>(body.data) - static_cast<std::byte*>(owner.data)) /
                    static_cast<int64_t>(element_bytes(body.dtype)));
    saved.mutable_shape()->Add(body.shape.begin(), body.shape.end());
    return snapshot_.message.tensors_size() - 1;
  }

  uint32_t buffer_of(TensorBody& owner) {
    const uint32_t number = snapshot_.buffers.size();
    if (!owner.unique()) {
      const auto [known, added] = buffer_numbers_.try_emplace(&owner, number);
      if (!added) return known->second;
    }
    snapshot_.buffers.push_back(Access::tensor(Ref<TensorBody>::share(&owner)));
    Saved::Buffer& buffer = *snapshot_.message.add_buffers();
    buffer.set_dtype(static_cast<proto::DType>(owner.dtype));
    buffer.set_count(owner.count);
    return number;
  }

  int add_list(const detail::ListBody& list) {
    const int number = snapshot_.message.lists_size();
    Saved::Words& saved = *snapshot_.message.add_lists();
    for (const Value& item : list.items)
      saved.add_words(number_of(item.kind(), Access::object(item)));
    return number;
  }

  int add_resource(const Resource& resource) {
    Saved::Words& saved = *snapshot_.message.add_resources();
    for (Tensor& part : resource.save()) {
      const bool fresh = is_exclusive(part);
      saved.add_words(number_of(Type::Kind::kTensor, &Access::body(part)));
      if (fresh) snapshot_.message.mutable_buffers()->rbegin()->set_for_resource(true);
      resource_parts_.push_back(std::move(part));
    }
    return snapshot_.message.resources_size() - 1;
  }

  int add_channel(const TypedChannel& channel) {
    const int number = snapshot_.message.channels_size();
    Saved::Channel& saved = *snapshot_.message.add_channels();
    saved.set_capacity(channel.capacity());
    if (hosts_.contains(&channel) || HostEnd::of(channel) != nullptr) {
      add_host_side(channel, saved);
      return number;
    }
    if (channel.origin().site) saved.set_created_by(path(*channel.origin().site));
    saved.set_closed(channel.closed());
    for (uint32_t i = 0; i < channel.size(); ++i) add_message(channel, i, saved);
    return number;
  }

  void add_host_side(const TypedChannel& channel, Saved::Channel& saved) {
    const ChannelOrigin& origin = channel.origin();
    if (HostEnd::of(channel) == nullptr) {
      fail(
          "channel {}, created at {}, has been sent to the host, which could not give it back; "
          "let the host make it",
          quote(origin.name), origin.where);
    }
    const auto found = hosts_.find(&channel);
    if (found == hosts_.end() || !found->second.crossings) {
      fail("a {} of the host's came on a channel that a block made", to_string(origin.type));
    }
    const HostChannels::Entry& entry = found->second;
    Saved::HostSide& host = *saved.mutable_host();
    host.set_name(entry.name);
    *host.mutable_type() = to_desc(origin.type);
    host.set_to_run(entry.crossings->to_run);
    host.set_from_run(entry.crossings->from_run);
    host.set_is_fed(entry.role == HostChannels::Role::kFed);
    host.set_owed(entry.owed > 0 && !host.is_fed());
    saved.set_closed(entry.closed_by_run);
    for (const uint32_t i : HostEnd::of(channel)->sent_by(*entry.crossings))
      add_message(channel, i, saved);
  }

  void add_message(const TypedChannel& channel, uint32_t index, Saved::Channel& saved) {
    const std::vector<Type>& elements = channel.origin().type.elements();
    Saved::Words& held = *saved.mutable_held();
    if (elements.empty()) held.add_words(0);
    for (size_t j = 0; j < elements.size(); ++j) {
      const Word word = channel.message(index)[j];
      held.add_words(SlotType(elements[j]).is_object ? number_of(elements[j].kind(), word.object)
                                                     : std::bit_cast<int64_t>(word));
    }
  }

  const Plan& plan_;
  const HostChannels::Entries& hosts_;
  SnapshotData& snapshot_;
  std::unordered_map<const Object*, int> numbers_;
  std::unordered_map<const Object*, uint32_t> buffer_numbers_;
  // Kept alive so that no later object takes an address that is in `numbers_`.
  std::vector<Tensor> resource_parts_;
  std::unordered_map<SiteId, std::string> paths_;
};

}  // namespace

void capture_blocks(RunState& run, std::span<const FoundBlock> blocks,
                    const HostChannels::Entries& hosts, SnapshotData& snapshot) {
  const Plan& plan = run.plan();
  runtime::Scheduler& scheduler = *run.scheduler;
  // Save params first, since the capture relies on reference counts not changing.
  for (const FoundBlock& found : blocks) {
    if (FunctionCall* function = found.block->function()) function->save_params();
  }
  Capture capture(plan, hosts, snapshot);
  for (const auto& [key, entry] : hosts) capture.add_if_unsettled(entry);
  for (const TickerState* ticker : run.tickers().in_use()) capture.add_ticker(*ticker);
  for (const OwnLinks::Half& half : run.own_links().half_open()) capture.add_link(half);
  for (const FoundBlock& found : blocks) {
    Block& block = *found.block;
    proto::Snapshot::Block& saved = *snapshot.message.add_blocks();
    saved.set_name(plan.blocks[block.root_block()].name);
    if (block.started_at() != Block::kEntry) saved.set_started_by(capture.path(block.started_at()));
    if (found.owner >= 0) {
      saved.set_owner(found.owner);
      for (const OpenScope* open = blocks[found.owner].block->innermost_scope();
           open != block.scope; open = open->outer.get()) {
        saved.set_owner_scope(saved.owner_scope() + 1);
      }
    }
    block.for_each_frame([&](const BlockPlan& of, Word* words, const Instruction* at) {
      capture.add_frame(of, words, at, *saved.add_frames());
    });
    std::reverse(saved.mutable_frames()->pointer_begin(), saved.mutable_frames()->pointer_end());
    if (block.timer != Block::kNoTimer) {
      const runtime::Time left = block.select().deadline(block) - scheduler.now();
      saved.set_ms_left(std::max(static_cast<double>(left) / 1e6, 0.0));
    }
  }
}

}  // namespace sluice
