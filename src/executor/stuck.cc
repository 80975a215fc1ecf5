// Only waiting blocks are examined. The search counts the references to each channel from those
// blocks and from what they hold. Any further reference belongs to a running block or to the host,
// which may still use the channel. That channel's waiters may then wake and use whatever they hold,
// and so on. The remaining blocks are stuck. A block drops a variable after its last use, so
// holding a channel means intending to use it. A block that may wake may also fail, and so wake the
// owner of the scope that contains the failure.
//
// Why this raises no false alarm, although outsiders (the host's threads, and kernels in long work)
// go on copying and dropping references while the world is stopped:
//
// 1. The counted references stand still. Each lies in a channel that the search has locked, in the
//    frames of a block that only a worker or a locked channel can wake, or in a list that one of
//    those holds. An outsider that shares such a list copies it before writing.
// 2. Every other reference shows as a surplus in its object's count, wherever it lies. So to leave
//    something unexamined, such as a list of lists, can only make fewer blocks stuck.
// 3. An outsider gets a reference only from one that it has: by copying it, or by taking an item
//    from a list. It cannot receive, since the channels are locked. So a list without a surplus
//    never gets one, and a channel gets one only from a list that has one.
// 4. The lists' counts are read before the channels'. A channel that an outsider holds at the end
//    either had its surplus when its count was read, or got it later from a list, which by (3) had
//    one when it was read. Either way the channel is reached.
//
// In the other order, a host could take a channel from a list and drop the list between the two
// reads, and neither would show a surplus.
#include "executor/stuck.h"

#include <unordered_map>

#include "executor/locked_channels.h"
#include "executor/ranks/remote.h"

namespace sluice {
namespace {

class StuckSearch {
 public:
  explicit StuckSearch(const std::vector<FoundBlock>& blocks)
      : blocks_(blocks), nodes_(blocks.size()), locks_(*blocks[0].block->scheduler) {
    by_object_.reserve(blocks.size());
  }

  std::optional<std::vector<FoundBlock>> run(std::span<Object* const> run_holds) {
    for (uint32_t i = 0; i < blocks_.size(); ++i) examine_block(i);
    for (Object* object : run_holds) ++nodes_[node_of(object)].references;
    // `nodes_` grows as objects are found inside others.
    for (size_t i = blocks_.size(); i < nodes_.size() && !locks_.busy(); ++i) examine_object(i);
    if (locks_.busy()) return std::nullopt;

    reach_those_held_outside(typeid(detail::ListBody));
    reach_those_held_outside(typeid(TypedChannel));
    for (uint32_t i = 0; i < blocks_.size(); ++i) {
      if (nodes_[i].needs == 0) reach(i);
    }
    std::vector<FoundBlock> stuck;
    for (size_t i = 0; i < blocks_.size(); ++i) {
      if (!nodes_[i].reached) stuck.push_back(blocks_[i]);
    }
    return stuck;
  }

 private:
  static constexpr uint32_t kNoEdge = UINT32_MAX;

  // A block, or else a channel or a list of channels.
  struct Node {
    Object* object = nullptr;
    uint32_t references = 0;
    // How many predecessors must be reached before this node is. A block that waits for a scope
    // needs all of the scope's members.
    uint32_t needs = 0;
    uint32_t last_edge = kNoEdge;
    bool reached = false;
  };
  struct Edge {
    uint32_t to;
    uint32_t previous;
  };

  void link(uint32_t from, uint32_t to) {
    edges_.push_back({to, nodes_[from].last_edge});
    nodes_[from].last_edge = edges_.size() - 1;
  }

  // A channel stays locked from here on, which keeps the host from changing what was counted.
  uint32_t node_of(Object* object) {
    const auto [entry, added] = by_object_.try_emplace(object, nodes_.size());
    if (!added) return entry->second;
    nodes_.push_back({.object = object, .needs = 1});
    if (typeid(*object) == typeid(TypedChannel)) locks_.add(*static_cast<TypedChannel*>(object));
    return entry->second;
  }

  void hold(uint32_t holder, Object* object) {
    if (object == nullptr) return;
    if (typeid(*object) == typeid(detail::ListBody)) {
      const std::vector<Value>& items = static_cast<detail::ListBody*>(object)->items;
      if (items.empty() || items[0].kind() != Type::Kind::kChannel) return;
    } else if (typeid(*object) != typeid(TypedChannel)) {
      return;
    }
    const uint32_t held = node_of(object);
    ++nodes_[held].references;
    link(holder, held);
  }

  void examine_block(uint32_t index) {
    Block& block = *blocks_[index].block;
    if (const int owner = blocks_[index].owner; owner >= 0) {
      const Block& waiter = *blocks_[owner].block;
      if (waiter.waiting() && waiter.phase() == Block::Phase::kInScope &&
          block.scope == waiter.innermost_scope()) {
        ++nodes_[owner].needs;
        link(index, owner);
      }
    }
    if (!block.waiting()) return;
    const Block::Phase phase = block.phase();
    if (phase == Block::Phase::kInTransfer ||
        (phase == Block::Phase::kInSelect && !block.select().has_timeout())) {
      block.for_each_waiter([&](runtime::Waiter& waiter) { link(node_of(waiter.channel), index); });
      // The host may have served it before its channels were locked.
      if (locks_.busy() || !block.waiting()) return;
      nodes_[index].needs = 1;
    } else if (phase != Block::Phase::kInScope) {
      return;
    }
    block.for_each_channel_held([&](Object& held) { hold(index, &held); });
    if (block.function() != nullptr) link_cancellers(index);
  }

  // A C++ block may close its channels as it unwinds, so whoever can cancel it reaches them too.
  void link_cancellers(uint32_t index) {
    for (const FoundBlock* inner = &blocks_[index]; inner->will_be_cancelled || inner->catcher >= 0;
         inner = &blocks_[inner->owner]) {
      for (uint32_t edge = nodes_[index].last_edge; edge != kNoEdge; edge = edges_[edge].previous) {
        if (edges_[edge].to >= blocks_.size()) link(inner->owner, edges_[edge].to);
      }
    }
  }

  void examine_object(uint32_t index) {
    Object* object = nodes_[index].object;
    if (const auto* list = dynamic_cast<detail::ListBody*>(object)) {
      for (const Value& item : list->items) hold(index, Access::object(item));
      return;
    }
    const auto& channel = *static_cast<TypedChannel*>(object);
    if (!channel.origin().carries_channels) return;
    for (uint32_t i = 0; i < channel.size(); ++i) {
      for (const uint32_t word : channel.origin().object_words) {
        hold(index, channel.message(i)[word].object);
      }
    }
  }

  void reach_those_held_outside(const std::type_info& kind) {
    for (uint32_t i = blocks_.size(); i < nodes_.size(); ++i) {
      const Object& object = *nodes_[i].object;
      if (typeid(object) != kind) continue;
      const uint32_t references = object.references();
      SLUICE_ASSERT(references >= nodes_[i].references, "the counted references stand still");
      if (references > nodes_[i].references) reach(i);
    }
  }

  void reach(uint32_t start) {
    if (std::exchange(nodes_[start].reached, true)) return;
    for (pending_.push_back(start); !pending_.empty();) {
      const uint32_t node = pending_.back();
      pending_.pop_back();
      const int catcher = node < blocks_.size() ? blocks_[node].catcher : -1;
      if (catcher >= 0 && !std::exchange(nodes_[catcher].reached, true))
        pending_.push_back(catcher);
      for (uint32_t edge = nodes_[node].last_edge; edge != kNoEdge; edge = edges_[edge].previous) {
        Node& next = nodes_[edges_[edge].to];
        if (next.reached || (next.needs > 0 && --next.needs > 0)) continue;
        next.reached = true;
        pending_.push_back(edges_[edge].to);
      }
    }
  }

  const std::vector<FoundBlock>& blocks_;
  std::vector<Node> nodes_;
  std::vector<Edge> edges_;
  std::unordered_map<Object*, uint32_t> by_object_;
  std::vector<uint32_t> pending_;
  LockedChannels locks_;
};

}  // namespace

std::vector<FoundBlock> all_blocks(OpenScope& root) {
  std::vector<FoundBlock> found;
  const auto add_members = [&](OpenScope& scope, FoundBlock like) {
    scope.for_each_member([&](runtime::Task& task) {
      like.block = static_cast<Block*>(&task);
      found.push_back(like);
    });
  };
  add_members(root, {.owner = -1, .catcher = -1});
  for (int i = 0; i < std::ssize(found); ++i) {
    const FoundBlock owner = found[i];
    for (OpenScope* open = owner.block->innermost_scope(); open; open = open->outer.get()) {
      FoundBlock like{nullptr, i, owner.will_be_cancelled, owner.catcher};
      for (const OpenScope* at = open; at; at = at->outer.get()) {
        like.will_be_cancelled |= at->cancels();
        if (at->contains_failures()) like.catcher = i;
      }
      add_members(*open, like);
    }
  }
  return found;
}

std::vector<Ref<TypedChannel>> awaited_remotes(const std::vector<FoundBlock>& stuck) {
  std::vector<Ref<TypedChannel>> remotes;
  for (const FoundBlock& found : stuck) {
    if (found.block->phase() == Block::Phase::kInScope) continue;
    found.block->for_each_waiter([&](runtime::Waiter& waiter) {
      if (Remote::of(*waiter.channel)) remotes.push_back(Ref<TypedChannel>::share(waiter.channel));
    });
  }
  return remotes;
}

std::optional<std::vector<FoundBlock>> find_stuck(const std::vector<FoundBlock>& blocks,
                                                  std::span<Object* const> run_holds) {
  if (blocks.empty()) return blocks;
  return StuckSearch(blocks).run(run_holds);
}

}  // namespace sluice
