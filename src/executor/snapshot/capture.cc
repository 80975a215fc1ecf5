#include <algorithm>
#include <bit>

#include "executor/run_state.h"
#include "executor/snapshot/state.h"
#include "tensor/dtype.h"
#include "tensor/resource.h"

namespace sluice {
namespace {

class Capture {
 public:
  using Saved = proto::Snapshot;

  Capture(const Plan& plan, SnapshotData& snapshot) : plan_(plan), snapshot_(snapshot) {}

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
      if (std::bit_cast<int64_t>(word) == 0) continue;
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
      if (slot.part == SavedSlot::Part::kChannel) loop.set_channel(channel(TypedChannel::of(word)));
    }
  }

  void add_link(const OwnLinks::Half& half) {
    Saved::HalfOpenLink& saved = *snapshot_.message.add_links();
    saved.set_channel(channel(TypedChannel::of(half.channel)));
    saved.set_sends(half.sends);
  }

  const std::string& path(SiteId site) {
    const auto [known, added] = paths_.try_emplace(site);
    if (added) known->second = plan_.sites.path(site);
    return known->second;
  }

 private:
  void put(Word word, const Type& type, Saved::Value& saved) {
    if (SlotType(type).is_object) {
      put(to_value(runtime::take(&word, {0, Field::Mode::kShare}), type), saved);
    } else if (is_float(type.dtype())) {
      saved.set_real(word.real);
    } else {
      saved.set_integer(word.integer);
    }
  }

  void put(const Value& value, Saved::Value& saved) {
    if (!value.has_value()) return;
    switch (value.kind()) {
      case Type::Kind::kTensor:
        return put(value.tensor(), *saved.mutable_tensor());
      case Type::Kind::kChannel:
        return saved.set_channel(channel(TypedChannel::of(value)));
      case Type::Kind::kList:
        saved.mutable_list();
        for (const Value& item : value.items()) put(item, *saved.mutable_list()->add_values());
        return;
      case Type::Kind::kResource:
        saved.mutable_resource();
        for (const Tensor& part : static_cast<Resource*>(Access::object(value))->save()) {
          put(part, *saved.mutable_resource()->add_values()->mutable_tensor());
        }
    }
  }

  void put(const Tensor& tensor, Saved::Tensor& saved) {
    using detail::TensorBody;
    TensorBody& body = Access::body(tensor);
    Object* owner = body.storage == TensorBody::Storage::kView ? body.owner.get() : &body;
    const auto [known, added] = numbers_.try_emplace(owner, snapshot_.buffers.size());
    if (added) {
      const Tensor& whole =
          snapshot_.buffers.emplace_back(Access::tensor(Ref<TensorBody>::share(owner)));
      Saved::Buffer& buffer = *snapshot_.message.add_buffers();
      buffer.set_dtype(static_cast<proto::DType>(whole.dtype()));
      buffer.set_count(whole.count());
      if (whole.dtype() == DType::kString) {
        for (const std::string& text : whole.values<std::string>()) buffer.add_strings(text);
      }
    }
    saved.set_buffer(known->second);
    saved.set_first((elements(tensor) - elements(snapshot_.buffers[known->second])) /
                    static_cast<int64_t>(element_bytes(tensor.dtype())));
    saved.mutable_shape()->Add(tensor.shape().begin(), tensor.shape().end());
  }

  // A channel's type holds those of its messages, so this recurses no deeper than types nest.
  uint32_t channel(const TypedChannel& channel) {
    const auto [known, added] = numbers_.try_emplace(&channel, snapshot_.message.channels_size());
    const uint32_t number = known->second;
    if (!added) return number;
    Saved::Channel& saved = *snapshot_.message.add_channels();
    if (channel.origin().site) saved.set_created_by(path(*channel.origin().site));
    saved.set_capacity(channel.capacity());
    saved.set_closed(channel.closed());
    const std::vector<Type>& elements = channel.origin().type.elements();
    for (uint32_t i = 0; i < channel.size(); ++i) {
      Saved::Values& message = *saved.add_messages();
      for (size_t j = 0; j < elements.size(); ++j) {
        put(channel.message(i)[j], elements[j], *message.add_values());
      }
    }
    return number;
  }

  const Plan& plan_;
  SnapshotData& snapshot_;
  std::unordered_map<const Object*, uint32_t> numbers_;  // Of buffers and of channels.
  std::unordered_map<SiteId, std::string> paths_;
};

}  // namespace

void capture_blocks(RunState& run, std::span<const FoundBlock> blocks, SnapshotData& snapshot) {
  const Plan& plan = run.plan();
  runtime::Scheduler& scheduler = *run.scheduler;
  Capture capture(plan, snapshot);
  for (const OwnLinks::Half& half : run.own_links().half_open()) capture.add_link(half);
  for (const FoundBlock& found : blocks) {
    Block& block = *found.block;
    proto::Snapshot::Block& saved = *snapshot.message.add_blocks();
    saved.set_name(plan.blocks[block.root_block()].name);
    if (block.started_at() != Block::kEntry) saved.set_started_by(capture.path(block.started_at()));
    if (found.owner >= 0) {
      saved.set_owner(found.owner);
      for (const OpenScope* open = blocks[found.owner].block->innermost_scope();
           &open->scope != block.scope; open = open->outer.get()) {
        saved.set_owner_scope(saved.owner_scope() + 1);
      }
    }
    block.for_each_frame([&](const BlockPlan& of, Word* words, const Instruction* at) {
      capture.add_frame(of, words, at, *saved.add_frames());
    });
    std::reverse(saved.mutable_frames()->pointer_begin(), saved.mutable_frames()->pointer_end());
    if (block.timer != Block::kNoTimer) {
      const runtime::Time left = scheduler.timers().deadline(block) - scheduler.now();
      saved.set_ms_left(std::max(static_cast<double>(left) / 1e6, 0.0));
    }
  }
}

}  // namespace sluice
