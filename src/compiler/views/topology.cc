// Variables that may hold the same channel are merged, as in Steensgaard's points-to analysis. A
// block is visited afresh for each op that starts or calls it, so that a stage used twice keeps its
// channels apart. That could take exponential time, so past a budget all such ops share one visit.
#include "compiler/views/topology.h"

#include <algorithm>
#include <deque>

#include "kernels/user/block.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// Sets of variables. A list is in the set of its items.
class Aliases {
 public:
  size_t add() {
    cells_.push_back({cells_.size(), {}});
    return cells_.size() - 1;
  }

  size_t find(size_t cell) {
    while (cells_[cell].parent != cell) {
      cell = cells_[cell].parent = cells_[cells_[cell].parent].parent;
    }
    return cell;
  }

  // The set for one place in the messages of a channel.
  size_t element(size_t channel, size_t index) {
    channel = find(channel);
    while (cells_[channel].elements.size() <= index) {
      const size_t added = add();
      cells_[channel].elements.push_back(added);
    }
    return cells_[channel].elements[index];
  }

  void merge(size_t a, size_t b) {
    for (std::vector<std::pair<size_t, size_t>> pending{{a, b}}; !pending.empty();) {
      size_t kept = find(pending.back().first);
      size_t gone = find(pending.back().second);
      pending.pop_back();
      if (kept == gone) continue;
      if (cells_[kept].elements.size() < cells_[gone].elements.size()) std::swap(kept, gone);
      cells_[gone].parent = kept;
      for (size_t i = 0; i < cells_[gone].elements.size(); ++i) {
        pending.emplace_back(cells_[kept].elements[i], cells_[gone].elements[i]);
      }
    }
  }

 private:
  struct Cell {
    size_t parent;
    std::vector<size_t> elements;
  };

  std::vector<Cell> cells_;
};

class TopologySearch {
 public:
  explicit TopologySearch(const Compiled& program)
      : blocks_(program.module.blocks), plan_(*program.plan), sizes_(blocks_.size(), 1) {
    for (const SiteId site : plan_.code_sites) ++sizes_[plan_.sites[site].block];
  }

  Topology run(uint32_t entry) && {
    topology_.actors.push_back({blocks_[entry].name, false});
    Visit& first = visits_.emplace_back(Visit{.block = entry, .owns_actor = true});
    for (const ir::Port& param : blocks_[entry].params) {
      if (!holds_channels(param.type)) continue;
      const bool is_list = param.type.kind() == Type::Kind::kList;
      creations_.push_back(
          {cell(first, param.value),
           {param.value->text(), is_list ? param.type.elements()[0] : param.type, ""}});
    }
    for (size_t done = 0; done != visits_.size();) {  // `visits_` grows meanwhile.
      here_ = &visits_[done++];
      walk(blocks_[here_->block].ops, here_->many);
    }
    gather_channels();
    return std::move(topology_);
  }

 private:
  using Values = std::span<ir::Value* const>;
  using Traffic = Topology::Traffic;
  static constexpr int kDeepestVisit = 32;

  struct Visit {
    uint32_t block = 0;
    size_t actor = 0;
    bool owns_actor = false;
    bool many = false;
    Visit* parent = nullptr;
    int depth = 0;
    std::unordered_map<const ir::Variable*, size_t> cells;
  };

  struct ChannelUse {
    size_t actor;
    size_t cell;
    bool Traffic::* kind;
  };

  size_t cell(Visit& visit, const ir::Value* value) {
    if (value->is_literal()) return aliases_.add();
    const auto [entry, added] = visit.cells.try_emplace(value->variable);
    if (added) entry->second = aliases_.add();
    return entry->second;
  }

  Visit& visit_for(uint32_t block, bool is_go, bool many) {
    const auto again = [&](Visit& visit) -> Visit& {
      topology_.actors[visit.actor].many = true;
      return visit;
    };
    for (Visit* above = here_; above != nullptr; above = above->parent) {
      if (above->block == block && above->owns_actor) return again(*above);
    }
    const bool shared = here_->depth >= kDeepestVisit || sizes_[block] > budget_;
    if (shared && shared_.contains(block)) return again(*shared_[block]);
    Visit& visit = visits_.emplace_back(
        Visit{.block = block, .actor = here_->actor, .owns_actor = is_go || shared, .many = many});
    if (visit.owns_actor) {
      visit.actor = topology_.actors.size();
      topology_.actors.push_back({plan_.blocks[block].name, many});
    }
    if (shared) {
      shared_[block] = &visit;
      visit.depth = kDeepestVisit;
    } else {
      budget_ -= sizes_[block];
      visit.parent = here_;
      visit.depth = here_->depth + 1;
    }
    return visit;
  }

  void enter(const ir::Op& op, bool many) {
    const uint32_t index = plan_.block_index.at(op.text);
    const ir::Block& block = blocks_[index];
    Visit& visit = visit_for(index, op.kind == ir::Kind::kGo, many);
    if (visit.owns_actor) topology_.starts.emplace(here_->actor, visit.actor);
    for (size_t i = 0; i < op.in.size(); ++i) {
      aliases_.merge(cell(*here_, op.in[i]), cell(visit, block.params[i].value));
    }
    for (size_t i = 0; i < op.out.size(); ++i) {
      aliases_.merge(cell(*here_, op.out[i]), cell(visit, block.results[i].value));
    }
  }

  void use(const ir::Op& op, Values values, bool Traffic::* kind) {
    const size_t used = cell(*here_, op.in[0]);
    uses_.push_back({here_->actor, used, kind});
    for (size_t i = 0; i < values.size(); ++i) {
      aliases_.merge(aliases_.element(used, i), cell(*here_, values[i]));
    }
  }

  void create(const ir::Op& op, const std::string& name) {
    const ir::Value& capacity = *op.in.back();
    creations_.push_back(
        {cell(*here_, op.out[0]),
         {name, op.out[0]->type,
          capacity.is_absent() ? std::to_string(fixed_capacity(op)) : capacity.text()}});
  }

  // Every rank runs the same program, so all the ends of one name are drawn as one channel.
  void link(const ir::Op& op) {
    const auto [first, added] = links_.try_emplace(op.text, cell(*here_, op.out[0]));
    if (added) create(op, "link " + op.text);
    aliases_.merge(first->second, cell(*here_, op.out[0]));
  }

  // A kernel makes no channels, so any that it returns are among its arguments.
  void pass_through(const ir::Op& op) {
    for (const ir::Value* out : op.out) {
      for (const ir::Value* in : op.in) {
        if (!holds_channels(out->type) || !holds_channels(in->type)) continue;
        aliases_.merge(cell(*here_, in), cell(*here_, out));
      }
    }
  }

  void ticker(const ir::Op& op) {
    creations_.push_back(
        {cell(*here_, op.out[0]), {op.out[0]->text() + ", a ticker", op.out[0]->type, "1"}});
  }

  // The types of a C++ block's handles say what it does with each.
  void use_handle(size_t used, const detail::BlockType& type) {
    using Form = detail::BlockType::Form;
    if (type.form == Form::kList) return use_handle(used, type.elements[0]);
    if (type.form != Form::kSender && type.form != Form::kReceiver) return;
    const auto sending = type.elements.empty() ? &Traffic::signals : &Traffic::moves;
    uses_.push_back(
        {here_->actor, used, type.form == Form::kSender ? sending : &Traffic::receives});
    if (type.form == Form::kSender) return;
    for (size_t i = 0; i < type.elements.size(); ++i) {
      use_handle(aliases_.element(used, i), type.elements[i]);
    }
  }

  void function(const ir::Op& op) {
    const UserBlock& user = *plan_.kernels->find_block(op.text);
    for (size_t i = 0; i < op.in.size(); ++i) {
      use_handle(cell(*here_, op.in[i]), user.function.params[i]);
    }
  }

  void walk(const ir::Ops& ops, bool many) {
    using enum ir::Kind;
    for (const ir::Op& op : ops) {
      if (op.kind == kKernel) pass_through(op);
      if (op.kind == kChannelCreate) create(op, op.out[0]->text());
      if (op.kind == kLinkOpen) link(op);
      if (op.kind == kTicker) ticker(op);
      if (op.kind == kFunction) function(op);
      if (op.kind == kSend) {
        const auto way = op.flag ? &Traffic::copies : &Traffic::moves;
        use(op, Values(op.in).subspan(1), op.in.size() == 1 ? &Traffic::signals : way);
      }
      if (op.kind == kRecv || op.kind == kForEach) use(op, op.out, &Traffic::receives);
      if (op.kind == kClose) use(op, {}, &Traffic::closes);
      if (op.kind == kGo || op.kind == kCall) enter(op, many);
      for (const ir::Region& region : op.regions) walk(region.ops, many || is_loop(op.kind));
    }
  }

  void gather_channels() {
    std::unordered_map<size_t, size_t> by_cell;
    const auto channel_of = [&](size_t cell) {
      const auto [entry, added] = by_cell.try_emplace(aliases_.find(cell), by_cell.size());
      if (added) topology_.channels.emplace_back();
      return entry->second;
    };
    for (auto& [cell, creation] : creations_) {
      const size_t channel = channel_of(cell);
      topology_.channels[channel].push_back(std::move(creation));
    }
    for (const ChannelUse& used : uses_) {
      topology_.traffic[{used.actor, channel_of(used.cell)}].*used.kind = true;
    }
  }

  const std::deque<ir::Block>& blocks_;
  const Plan& plan_;
  std::vector<int64_t> sizes_;  // Of each block, in instructions.
  int64_t budget_ = 20'000 + 4 * std::ssize(plan_.code);
  std::deque<Visit> visits_;
  std::unordered_map<uint32_t, Visit*> shared_;
  Visit* here_ = nullptr;
  Aliases aliases_;
  std::vector<std::pair<size_t, Topology::Creation>> creations_;
  std::unordered_map<std::string_view, size_t> links_;  // A cell for each name.
  std::vector<ChannelUse> uses_;
  Topology topology_;
};

}  // namespace

Topology find_topology(const Compiled& program, uint32_t entry) {
  return TopologySearch(program).run(entry);
}

}  // namespace sluice
