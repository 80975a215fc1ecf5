// A variable is live where some path reads it before writing it. One that is live at the start of
// the block may be read unassigned, and one that is live after a move is used after it.
#include <algorithm>
#include <bit>
#include <queue>
#include <ranges>
#include <set>
#include <span>

#include "base/fail.h"
#include "base/text.h"
#include "compiler/flow.h"

namespace sluice {
namespace {

// Variables are solved 64 at a time, visiting only the stretches where one of them is live, so the
// time does not grow with the product of the variables and the ops.
using SlotMask = uint64_t;
constexpr Slot kGroupSlots = 64;

SlotMask bit_of(Slot slot) { return SlotMask{1} << (slot % kGroupSlots); }
bool is_read(const Use& use) {
  return use.kind == Use::Kind::kRead || use.kind == Use::Kind::kPass;
}

// Steps that are entered only at the first and left only at the last.
struct Stretch {
  uint32_t first = 0;
  uint32_t last = 0;
  std::vector<uint32_t> successors;
  std::vector<uint32_t> predecessors;
  bool reachable = false;

  // Of the current group.
  struct Masks {
    bool touched = false;
    SlotMask written = 0;
    SlotMask live_in = 0;
    SlotMask live_out = 0;
    SlotMask read_last = 0;  // By the last step, so still held on every edge.
    SlotMask moved_in = 0;   // Moved away on the edge that leads here.
  } masks;
};

class Liveness {
 public:
  Liveness(Flow& flow, const Variables& variables, Plan& plan, Diagnostics& diagnostics)
      : flow_(flow), variables_(variables), plan_(plan), diagnostics_(diagnostics) {}

  void run(std::span<HeldObjects* const> asked) {
    find_stretches();
    find_reachable();
    for (HeldObjects* place : asked) place->reachable = stretch_at(place->step).reachable;
    std::erase_if(flow_.uses, [&](const Use& use) { return !stretch_at(use.step).reachable; });
    std::ranges::stable_sort(flow_.uses, {}, &Use::slot);
    for (auto first = flow_.uses.begin(); first != flow_.uses.end();) {
      const Slot base = first->slot / kGroupSlots * kGroupSlots;
      const auto last = std::ranges::lower_bound(flow_.uses, base + kGroupSlots, {}, &Use::slot);
      group_ = {first, last};
      solve();
      report_unassigned(base);
      for (size_t i = 0; i < group_.size(); ++i) settle_use(i);
      drop_on_edges(base);
      for (HeldObjects* place : asked) add_held(base, *place);
      for (const uint32_t index : std::exchange(touched_, {})) stretches_[index].masks = {};
      first = last;
    }
  }

 private:
  Stretch& stretch_at(uint32_t step) { return stretches_[stretch_of_[step]]; }

  void find_stretches() {
    const std::vector<Step>& steps = flow_.steps;
    std::vector<bool> starts(steps.size() + 1);
    starts[0] = true;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (!steps[i].targets.empty() || !steps[i].falls_through) starts[i + 1] = true;
      for (const Label label : steps[i].targets) starts[flow_.label_steps[label]] = true;
    }
    for (uint32_t i = 0; i < steps.size(); ++i) {
      if (starts[i]) stretches_.push_back({.first = i});
      stretches_.back().last = i;
      stretch_of_.push_back(stretches_.size() - 1);
    }
    for (uint32_t i = 0; i < stretches_.size(); ++i) {
      const Step& last = steps[stretches_[i].last];
      if (last.falls_through) stretches_[i].successors.push_back(i + 1);
      for (const Label label : last.targets) {
        stretches_[i].successors.push_back(stretch_of_[flow_.label_steps[label]]);
      }
    }
  }

  void find_reachable() {
    stretches_[0].reachable = true;
    for (std::vector<uint32_t> pending{0}; !pending.empty();) {
      const uint32_t index = pending.back();
      pending.pop_back();
      for (const uint32_t next : stretches_[index].successors) {
        stretches_[next].predecessors.push_back(index);
        if (!std::exchange(stretches_[next].reachable, true)) pending.push_back(next);
      }
    }
  }

  Stretch::Masks& touch(uint32_t index) {
    Stretch::Masks& masks = stretches_[index].masks;
    if (!std::exchange(masks.touched, true)) touched_.push_back(index);
    return masks;
  }

  void solve() {
    for (const Use& use : group_) {
      Stretch::Masks& masks = touch(stretch_of_[use.step]);
      if (!is_read(use)) {
        masks.written |= bit_of(use.slot);
        continue;
      }
      masks.live_in |= bit_of(use.slot) & ~masks.written;
      if (use.step == stretch_at(use.step).last) masks.read_last |= bit_of(use.slot);
    }
    // Latest first, so that outside loops each stretch is passed once.
    std::priority_queue<uint32_t> pending(touched_.begin(), touched_.end());
    while (!pending.empty()) {
      const Stretch& stretch = stretches_[pending.top()];
      pending.pop();
      if (stretch.masks.live_in == 0) continue;
      for (const uint32_t index : stretch.predecessors) {
        Stretch::Masks& before = touch(index);
        before.live_out |= stretch.masks.live_in;
        const SlotMask live_in = before.live_in | (before.live_out & ~before.written);
        if (std::exchange(before.live_in, live_in) != live_in) pending.push(index);
      }
    }
  }

  // The variable's next use in the same stretch, if it has one.
  const Use* next_use(size_t index) const {
    if (index + 1 == group_.size()) return nullptr;
    const Use& use = group_[index];
    const Use& next = group_[index + 1];
    const bool near = next.slot == use.slot && stretch_of_[next.step] == stretch_of_[use.step];
    return near ? &next : nullptr;
  }

  void settle_use(size_t index) {
    const Use& use = group_[index];
    const Use* next = next_use(index);
    const Stretch& stretch = stretch_at(use.step);
    const bool live = next ? is_read(*next) : (stretch.masks.live_out & bit_of(use.slot)) != 0;
    if (use.kind == Use::Kind::kMoved) {
      if (live) report_moved(use);
      return;
    }
    if (!variables_.is_object(use.slot)) return;
    if (use.edge != kNoLabel) {
      Stretch::Masks& target = touch(stretch_of_[flow_.label_steps[use.edge]]);
      if ((target.live_in & bit_of(use.slot)) != 0 || (next && next->edge == use.edge)) return;
      plan_.fields[use.field].mode = Field::Mode::kMove;
      target.moved_in |= bit_of(use.slot);
    } else if (!live && use.kind == Use::Kind::kPass) {
      plan_.fields[use.field].mode = Field::Mode::kMove;
    } else if (Step& step = flow_.steps[use.step]; !live && step.targets.empty()) {
      if (step.falls_through) step.drops_after.push_back(use.slot);
    }
  }

  void drop_on_edges(Slot base) {
    SlotMask objects = 0;
    for (const Use& use : group_) objects |= variables_.is_object(use.slot) ? bit_of(use.slot) : 0;
    for (const uint32_t index : touched_) {
      const Stretch& stretch = stretches_[index];
      if (flow_.steps[stretch.last].targets.empty()) continue;
      const SlotMask held = stretch.masks.live_out | stretch.masks.read_last;
      for (const uint32_t successor : stretch.successors) {
        const Stretch& next = stretches_[successor];
        const SlotMask dead = objects & held & ~next.masks.live_in & ~next.masks.moved_in;
        if (dead != 0) flow_.steps[next.first].drops_before.emplace_back(base, dead);
      }
    }
  }

  void add_held(Slot base, HeldObjects& place) {
    const Stretch& stretch = stretch_at(place.step);
    if (!stretch.masks.touched) return;
    // Inside a call, its arguments have been read and its results are yet to be written.
    const bool in_call = place.position->opcode == Opcode::kCall;
    SlotMask live = stretch.masks.live_out;
    for (const Use& use : std::views::reverse(group_)) {
      if (use.step < place.step || use.step > stretch.last) continue;
      if (in_call && use.step == place.step && is_read(use)) continue;
      live = is_read(use) ? live | bit_of(use.slot) : live & ~bit_of(use.slot);
    }
    for (; live != 0; live &= live - 1) {
      const Slot slot = base + std::countr_zero(live);
      if (variables_.is_object(slot)) place.slots.push_back(slot);
    }
  }

  // The reads that can be reached from `start`, a use of the variable or else the block's
  // beginning, without passing a write or a move.
  std::vector<const Use*> reads_from(Slot slot, const Use* start) const {
    const auto uses = std::ranges::equal_range(group_, slot, {}, &Use::slot);
    const auto first_in = [&](uint32_t stretch) {
      return std::ranges::lower_bound(uses, stretches_[stretch].first, {}, &Use::step);
    };
    std::vector<const Use*> reads;
    std::set<uint32_t> visited;
    std::vector pending{start == nullptr ? std::pair(uint32_t{0}, first_in(0))
                                         : std::pair(stretch_of_[start->step],
                                                     uses.begin() + (start + 1 - &uses.front()))};
    while (!pending.empty()) {
      auto [index, use] = pending.back();
      pending.pop_back();
      const auto inside = [&, stretch = index](auto it) {
        return it != uses.end() && stretch_of_[it->step] == stretch;
      };
      for (; inside(use) && is_read(*use); ++use) reads.push_back(&*use);
      if (inside(use)) continue;
      for (const uint32_t next : stretches_[index].successors) {
        if ((stretches_[next].masks.live_in & bit_of(slot)) != 0 && visited.insert(next).second) {
          pending.emplace_back(next, first_in(next));
        }
      }
    }
    std::ranges::sort(reads);
    return reads;
  }

  bool is_result(const Use& use) const { return plan_.sites[use.site].op == nullptr; }

  void report_unassigned(Slot base) {
    for (SlotMask live = stretches_[0].masks.live_in; live != 0; live &= live - 1) {
      const Slot slot = base + std::countr_zero(live);
      const Use& read = *reads_from(slot, nullptr).front();
      const std::string name = quote(variables_[slot].name);
      diagnostics_.error(
          read.site,
          is_result(read)
              ? fmt::format("the result {} is not assigned on every path to the end", name)
              : fmt::format("{} is not assigned on every path to this use", name));
    }
  }

  void report_moved(const Use& move) {
    const Variables::Variable& variable = variables_[move.slot];
    const Site& site = plan_.sites[move.site];
    const char* note = variable.type->kind() == Type::Kind::kResource
                           ? "moved here; a resource has one owner, and is never copied"
                       : site.message == site.op
                           ? "moved by this send; set is_copy: true to keep it"
                           : "moved by this select case; set is_copy: true to keep it";
    for (const Use* read : reads_from(move.slot, &move)) {
      if (!reported_.emplace(read->site, move.slot).second) continue;
      const char* fault = is_result(*read)          ? "is a result, but was moved"
                          : read->site == move.site ? "is used after the previous turn moved it"
                                                    : "is used after it was moved";
      diagnostics_.error(read->site, quote(variable.name) + " " + fault, move.site, note);
    }
  }

  Flow& flow_;
  const Variables& variables_;
  Plan& plan_;
  Diagnostics& diagnostics_;

  std::vector<Stretch> stretches_;
  std::vector<uint32_t> stretch_of_;
  std::span<const Use> group_;  // By variable, then by step.
  std::vector<uint32_t> touched_;
  std::set<std::pair<SiteId, Slot>> reported_;
};

}  // namespace

void analyze_liveness(Flow& flow, const Variables& variables, Plan& plan, Diagnostics& diagnostics,
                      std::span<HeldObjects* const> asked) {
  Liveness(flow, variables, plan, diagnostics).run(asked);
}

}  // namespace sluice
