// Variables that may hold the same channel are merged, as in Steensgaard's points-to analysis. A
// block is visited afresh for each op that starts or calls it, so that a stage used twice keeps its
// channels apart. That could take exponential time, so past a budget all such ops share one visit.
#include "compiler/views/topology.h"

#include <algorithm>
#include <deque>

#include "program/descs.h"
#include "program/literal.h"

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

// How many of a kernel's first arguments its result may be, hold or be taken from.
int aliased_arguments(const proto::Kernel& kernel) {
  const std::string& name = kernel.type();
  if (name == "sequence_construct") return kernel.args_size();
  if (name == "sequence_insert") return 2;
  return name == "assign" || name == "sequence_at" || name == "sequence_erase" ? 1 : 0;
}

class TopologySearch {
 public:
  explicit TopologySearch(const Plan& plan) : plan_(plan), sizes_(plan.blocks.size(), 1) {
    for (const SiteId site : plan.code_sites) ++sizes_[plan.sites[site].block];
  }

  Topology run(uint32_t entry) && {
    topology_.actors.push_back({plan_.blocks[entry].name, false});
    Visit& first = visits_.emplace_back(Visit{.block = entry, .owns_actor = true});
    for (const Declared& param : plan_.blocks[entry].params) {
      const bool is_list = param.type.kind() == Type::Kind::kList;
      const Type& type = is_list ? param.type.elements()[0] : param.type;
      if (type.kind() != Type::Kind::kChannel) continue;
      creations_.push_back({cell(first, param.name), {param.name, type, ""}});
    }
    for (size_t done = 0; done != visits_.size();) {  // It grows meanwhile.
      here_ = &visits_[done++];
      walk(plan_.sites.source().desc.blocks(static_cast<int>(here_->block)).ops(), here_->many);
    }
    gather_channels();
    return std::move(topology_);
  }

 private:
  using Names = google::protobuf::RepeatedPtrField<std::string>;
  using Traffic = Topology::Traffic;

  static constexpr int kDeepestVisit = 32;

  struct Visit {
    uint32_t block = 0;
    size_t actor = 0;
    bool owns_actor = false;
    bool many = false;
    Visit* parent = nullptr;
    int depth = 0;
    std::unordered_map<std::string_view, size_t> cells;
  };

  struct ChannelUse {
    size_t actor;
    size_t cell;
    bool Traffic::* kind;
  };

  size_t cell(Visit& visit, const std::string& operand) {
    if (operand.empty() || is_literal(operand)) return aliases_.add();
    const auto [entry, added] = visit.cells.try_emplace(operand);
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

  void enter(const std::string& name, const Names& args, const Names& out, bool is_go, bool many) {
    const uint32_t index = plan_.block_index.at(name);
    const BlockPlan& block = plan_.blocks[index];
    Visit& visit = visit_for(index, is_go, many);
    if (visit.owns_actor) topology_.starts.emplace(here_->actor, visit.actor);
    for (int i = 0; i < args.size(); ++i) {
      aliases_.merge(cell(*here_, args[i]), cell(visit, block.params[i].name));
    }
    for (int i = 0; i < out.size(); ++i) {
      aliases_.merge(cell(*here_, out[i]), cell(visit, block.results[i].name));
    }
  }

  void use(const std::string& channel, const Names& values, bool Traffic::* kind) {
    const size_t used = cell(*here_, channel);
    uses_.push_back({here_->actor, used, kind});
    for (int i = 0; i < values.size(); ++i) {
      aliases_.merge(aliases_.element(used, i), cell(*here_, values[i]));
    }
  }

  void send(const std::string& channel, const Names& values, bool is_copy) {
    use(channel, values,
        values.empty() ? &Traffic::signals : (is_copy ? &Traffic::copies : &Traffic::moves));
  }

  template <class Create>
  void create(const Create& desc, const std::string& name, int64_t capacity) {
    proto::Type type;
    *type.mutable_channel()->mutable_elements() = desc.elements();
    creations_.push_back(
        {cell(*here_, desc.out()),
         {name, from_desc(type),
          desc.has_capacity_from() ? desc.capacity_from() : std::to_string(capacity)}});
  }

  // Every rank runs the same program, so all the ends of one name are drawn as one channel.
  void link(const proto::LinkOpen& desc) {
    const auto [first, added] = links_.try_emplace(desc.name(), cell(*here_, desc.out()));
    if (added) create(desc, "link " + desc.name(), link_capacity(desc));
    aliases_.merge(first->second, cell(*here_, desc.out()));
  }

  void select(const proto::Select& desc, bool many) {
    for (const proto::SelectCase& one : desc.cases()) {
      if (one.has_send()) send(one.send().channel(), one.send().values(), one.is_copy());
      if (one.has_recv()) use(one.recv().channel(), one.recv().out(), &Traffic::receives);
      walk(one.ops(), many);
    }
  }

  void walk(const google::protobuf::RepeatedPtrField<proto::OpDesc>& ops, bool many) {
    using Op = proto::OpDesc;
    for (const Op& op : ops) {
      switch (op.op_case()) {
        case Op::kKernel:
          for (int i = 0; i < aliased_arguments(op.kernel()) && !op.kernel().out().empty(); ++i) {
            aliases_.merge(cell(*here_, op.kernel().args(i)), cell(*here_, op.kernel().out(0)));
          }
          break;
        case Op::kChannelCreate:
          create(op.channel_create(), op.channel_create().out(), op.channel_create().capacity());
          break;
        case Op::kLinkOpen:
          link(op.link_open());
          break;
        case Op::kChannelSend:
          send(op.channel_send().channel(), op.channel_send().values(),
               op.channel_send().is_copy());
          break;
        case Op::kChannelRecv:
          use(op.channel_recv().channel(), op.channel_recv().out(), &Traffic::receives);
          break;
        case Op::kChannelClose:
          use(op.channel_close().channel(), {}, &Traffic::closes);
          break;
        case Op::kSelect:
          select(op.select(), many);
          break;
        case Op::kGo:
          enter(op.go().block(), op.go().args(), {}, true, many);
          break;
        case Op::kCall:
          enter(op.call().block(), op.call().args(), op.call().out(), false, many);
          break;
        case Op::kScope:
          walk(op.scope().ops(), many);
          break;
        case Op::kIfElse:
          walk(op.if_else().then_ops(), many);
          walk(op.if_else().else_ops(), many);
          break;
        case Op::kWhileLoop:
          walk(op.while_loop().ops(), true);
          break;
        case Op::kForLoop:
          walk(op.for_loop().ops(), true);
          break;
        case Op::kForEach:
          use(op.for_each().channel(), op.for_each().out(), &Traffic::receives);
          walk(op.for_each().ops(), true);
          break;
        default:
          break;
      }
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

Topology find_topology(const Plan& plan, uint32_t entry) { return TopologySearch(plan).run(entry); }

}  // namespace sluice
