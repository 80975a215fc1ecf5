// A variable is live where some path reads it before writing it. One that is live at the start of
// the block may be read unassigned, and one that is live after a move is used after it.
//
// A scope that contains failures may be left at any step. So whatever is live at its handler is
// live at every step inside, even if it is overwritten there.
#include <algorithm>
#include <optional>
#include <queue>
#include <ranges>
#include <set>
#include <span>

#include "base/fail.h"
#include "base/text.h"
#include "compiler/flow.h"
#include "compiler/slot_sets.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

using Changes = std::vector<SlotSets::Change>;

bool is_read(const Use& use) {
  return use.kind == Use::Kind::kRead || use.kind == Use::Kind::kPass;
}

// A basic block: steps that are entered only at the first and left only at the last.
struct Stretch {
  uint32_t first = 0;
  uint32_t last = 0;
  std::vector<uint32_t> successors;
  std::vector<uint32_t> predecessors;
  std::optional<uint32_t> handler;  // Where a failure leads.
  bool reachable = false;
  bool is_doomed = false;  // Every path from it fails.
  SlotSets::Set live_in = SlotSets::kEmpty;
  SlotSets::Set live_out = SlotSets::kEmpty;
  Changes read_last;  // Read by the last step, so still held on every outgoing edge.
  Changes moved_in;   // Moved away on the edge that leads here.
};

// The changes that turn the live set after `uses` into the live set before them.
Changes changes_over(std::span<const Use> uses) {
  Changes changes;
  changes.reserve(uses.size());
  for (const Use& use : uses) changes.push_back({use.slot, is_read(use)});
  std::ranges::stable_sort(changes, {}, &SlotSets::Change::slot);
  changes.erase(std::ranges::unique(changes, {}, &SlotSets::Change::slot).begin(), changes.end());
  return changes;
}

class Liveness {
 public:
  Liveness(Flow& flow, Variables& variables, Plan& plan, Diagnostics& diagnostics)
      : flow_(flow),
        variables_(variables),
        plan_(plan),
        diagnostics_(diagnostics),
        sets_(variables.all().size()) {}

  void run(std::span<HeldObjects* const> asked) {
    find_stretches();
    find_reachable();
    std::erase_if(flow_.uses, [&](const Use& use) { return !stretch_at(use.step).reachable; });
    solve();
    for (HeldObjects* place : asked) find_held(*place);

    // From here on the uses are by variable, and then by step.
    std::ranges::stable_sort(flow_.uses, {}, &Use::slot);
    report_unassigned();
    for (size_t i = 0; i < flow_.uses.size(); ++i) settle_use(i);
    drop_on_edges();
    prepare_handlers();
  }

 private:
  Stretch& stretch_at(uint32_t step) { return stretches_[stretch_of_[step]]; }

  SlotSets::Set live_on_failure(const Stretch& stretch) const {
    return stretch.handler ? stretches_[*stretch.handler].live_in : SlotSets::kEmpty;
  }

  SlotSets::Set slots_where(FunctionRef<bool(Slot)> holds) {
    Changes members;
    for (Slot slot = 0; slot < variables_.all().size(); ++slot) {
      if (holds(slot)) members.push_back({slot, true});
    }
    return sets_.changed(SlotSets::kEmpty, members);
  }

  void find_stretches() {
    const std::vector<Step>& steps = flow_.steps;
    std::vector<bool> starts(steps.size() + 1);
    starts[0] = true;
    for (size_t i = 0; i < steps.size(); ++i) {
      if (!steps[i].targets.empty() || !steps[i].falls_through) starts[i + 1] = true;
      if (i > 0 && steps[i].on_failure != steps[i - 1].on_failure) starts[i] = true;
      for (const Label label : steps[i].targets) starts[flow_.label_steps[label]] = true;
    }
    for (uint32_t i = 0; i < steps.size(); ++i) {
      if (starts[i]) stretches_.push_back({.first = i});
      stretches_.back().last = i;
      stretch_of_.push_back(stretches_.size() - 1);
    }
    for (uint32_t i = 0; i < stretches_.size(); ++i) {
      const Step& last = steps[stretches_[i].last];
      if (last.on_failure != kNoLabel) {
        stretches_[i].handler = stretch_of_[flow_.label_steps[last.on_failure]];
      }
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
      // A handler is also a successor of its scope's first step, and so is reached.
      if (const auto handler = stretches_[index].handler) {
        stretches_[*handler].predecessors.push_back(index);
      }
      for (const uint32_t next : stretches_[index].successors) {
        stretches_[next].predecessors.push_back(index);
        if (!std::exchange(stretches_[next].reachable, true)) pending.push_back(next);
      }
    }
  }

  std::span<const Use> uses_in(uint32_t first_step, uint32_t last_step) const {
    return {std::ranges::lower_bound(flow_.uses, first_step, {}, &Use::step),
            std::ranges::upper_bound(flow_.uses, last_step, {}, &Use::step)};
  }

  void solve() {
    std::vector<Changes> changes;
    // Last stretch first, so that each is visited once, plus once for each enclosing loop.
    std::priority_queue<uint32_t> pending;
    std::vector<bool> is_pending(stretches_.size(), true);
    changes.reserve(stretches_.size());
    for (const Stretch& stretch : stretches_) {
      pending.push(changes.size());
      changes.push_back(changes_over(uses_in(stretch.first, stretch.last)));
    }
    while (!pending.empty()) {
      const uint32_t index = pending.top();
      pending.pop();
      is_pending[index] = false;
      Stretch& stretch = stretches_[index];
      if (!stretch.reachable) continue;
      stretch.live_out = SlotSets::kEmpty;
      for (const uint32_t next : stretch.successors) {
        stretch.live_out = sets_.either(stretch.live_out, stretches_[next].live_in);
      }
      const SlotSets::Set live_in =
          sets_.either(sets_.changed(stretch.live_out, changes[index]), live_on_failure(stretch));
      if (std::exchange(stretch.live_in, live_in) == live_in) continue;
      for (const uint32_t before : stretch.predecessors) {
        if (!is_pending[before]) pending.push(before);
        is_pending[before] = true;
      }
    }
  }

  void find_held(HeldObjects& place) {
    const Stretch& stretch = stretch_at(place.step);
    place.reachable = stretch.reachable;
    // Inside a call, its arguments have been read and its results are yet to be written.
    const bool in_call = place.position->opcode == Opcode::kCall;
    std::vector<Use> ahead;
    for (const Use& use : uses_in(place.step, stretch.last)) {
      if (!in_call || use.step != place.step || !is_read(use)) ahead.push_back(use);
    }
    const SlotSets::Set live = sets_.changed(stretch.live_out, changes_over(ahead));
    for (const Slot slot : sets_.members(sets_.either(live, live_on_failure(stretch)))) {
      if (variables_.is_object(slot)) place.slots.push_back(slot);
    }
  }

  // The variable's next use in the same stretch, if it has one.
  const Use* next_use(size_t index) const {
    if (index + 1 == flow_.uses.size()) return nullptr;
    const Use& use = flow_.uses[index];
    const Use& next = flow_.uses[index + 1];
    const bool near = next.slot == use.slot && stretch_of_[next.step] == stretch_of_[use.step];
    return near ? &next : nullptr;
  }

  void settle_use(size_t index) {
    const Use& use = flow_.uses[index];
    const Use* next = next_use(index);
    Stretch& stretch = stretch_at(use.step);
    const bool live =
        (next ? is_read(*next) : sets_.contains(stretch.live_out, use.slot)) ||
        (!use.undone_on_failure && sets_.contains(live_on_failure(stretch), use.slot));
    if (use.kind == Use::Kind::kMoved) {
      if (live) report_moved(use);
      return;
    }
    if (!variables_.is_object(use.slot)) return;
    if (is_read(use) && use.step == stretch.last) stretch.read_last.push_back({use.slot, true});
    if (use.edge != kNoLabel) {
      Stretch& target = stretch_at(flow_.label_steps[use.edge]);
      if (sets_.contains(target.live_in, use.slot) || (next && next->edge == use.edge)) return;
      plan_.fields[use.field].mode = Field::Mode::kMove;
      target.moved_in.push_back({use.slot, false});
    } else if (!live && use.kind == Use::Kind::kPass) {
      plan_.fields[use.field].mode = Field::Mode::kMove;
    } else if (Step& step = flow_.steps[use.step]; !live && step.targets.empty()) {
      if (step.falls_through) step.drops_after.push_back(use.slot);
    }
  }

  void drop_on_edges() {
    const SlotSets::Set scalars =
        slots_where([&](Slot slot) { return !variables_.is_object(slot); });
    const SlotSets::Set kept_for_failure = find_doomed();
    for (const Stretch& stretch : stretches_) {
      const bool branches = !flow_.steps[stretch.last].targets.empty();
      if (!stretch.reachable || (!branches && !stretch.handler)) continue;
      // What was kept in case of a failure may die as the scope is left.
      const SlotSets::Set held = sets_.either(
          branches ? sets_.changed(stretch.live_out, stretch.read_last) : SlotSets::kEmpty,
          live_on_failure(stretch));
      for (const uint32_t successor : stretch.successors) {
        const Stretch& next = stretches_[successor];
        const SlotSets::Set unread = sets_.without(sets_.without(held, next.live_in), scalars);
        SlotSets::Set dead = sets_.changed(unread, next.moved_in);
        // Keep channels on a path that must fail: the failure drops them anyway, and must see which
        // of the host's channels it cuts off.
        if (next.is_doomed) dead = sets_.without(dead, kept_for_failure);
        if (dead == SlotSets::kEmpty) continue;
        flow_.steps[next.first].drops_before.push_back(sets_.dropping(dead, plan_.drops));
      }
    }
  }

  // Marks the doomed stretches. Returns the channel slots that none of them writes, which can
  // therefore stay filled there.
  SlotSets::Set find_doomed() {
    const auto fails = [&](const Step& step) {
      const Instruction& what = step.instruction;
      return what.opcode == Opcode::kFail ||
             (what.opcode == Opcode::kCall &&
              plan_.blocks[plan_.calls[what.b].callee].always_fails);
    };
    const auto is_doomed = [&](uint32_t index) { return stretches_[index].is_doomed; };
    for (Stretch& stretch : std::views::reverse(stretches_)) {
      stretch.is_doomed =
          std::any_of(&flow_.steps[stretch.first], &flow_.steps[stretch.last] + 1, fails) ||
          (!stretch.successors.empty() && std::ranges::all_of(stretch.successors, is_doomed));
    }
    std::vector<bool> is_written(variables_.all().size());
    for (const Use& use : flow_.uses) {
      if (!is_read(use) && stretch_at(use.step).is_doomed) is_written[use.slot] = true;
    }
    return slots_where(
        [&](Slot slot) { return holds_channels(*variables_[slot].type) && !is_written[slot]; });
  }

  // A failure may leave anything in the frame.
  void prepare_handlers() {
    std::set<uint32_t> handlers;
    for (const Stretch& stretch : stretches_) {
      if (stretch.reachable && stretch.handler) handlers.insert(*stretch.handler);
    }
    if (handlers.empty()) return;
    const SlotSets::Set objects =
        slots_where([&](Slot slot) { return variables_.is_object(slot); });
    SlotSets::Set kept = SlotSets::kEmpty;
    for (const uint32_t index : handlers) {
      const Stretch& handler = stretches_[index];
      kept = sets_.either(kept, handler.live_in);
      std::vector<Instruction>& drops = flow_.steps[handler.first].drops_before;
      drops.clear();
      const SlotSets::Set dead = sets_.without(objects, handler.live_in);
      if (dead != SlotSets::kEmpty) drops.push_back(sets_.dropping(dead, plan_.drops));
    }
    for (const Slot slot : sets_.members(kept)) variables_.mark_outlasting_failure(slot);
  }

  // The reads that can be reached from `start`, a use of the variable or else the block's
  // beginning, without passing a write or a move.
  std::vector<const Use*> reads_from(Slot slot, const Use* start) const {
    const auto uses = std::ranges::equal_range(std::as_const(flow_.uses), slot, {}, &Use::slot);
    const auto first_in = [&](uint32_t stretch) {
      return std::ranges::lower_bound(uses, stretches_[stretch].first, {}, &Use::step);
    };
    std::vector<const Use*> reads;
    std::vector<bool> visited(stretches_.size());
    std::vector pending{start == nullptr ? std::pair(uint32_t{0}, first_in(0))
                                         : std::pair(stretch_of_[start->step],
                                                     uses.begin() + (start + 1 - &uses.front()))};
    while (!pending.empty()) {
      auto [index, use] = pending.back();
      pending.pop_back();
      const auto inside = [&, stretch = index](auto it) {
        return it != uses.end() && stretch_of_[it->step] == stretch;
      };
      const auto follow = [&](uint32_t next) {
        if (visited[next] || !sets_.contains(stretches_[next].live_in, slot)) return;
        visited[next] = true;
        pending.emplace_back(next, first_in(next));
      };
      if (const auto handler = stretches_[index].handler) follow(*handler);
      for (; inside(use) && is_read(*use); ++use) reads.push_back(&*use);
      if (!inside(use)) std::ranges::for_each(stretches_[index].successors, follow);
    }
    std::ranges::sort(reads);
    return reads;
  }

  bool is_result(const Use& use) const { return plan_.sites[use.site].op == nullptr; }

  void report_unassigned() {
    for (const Slot slot : sets_.members(stretches_[0].live_in)) {
      const Use& read = *reads_from(slot, nullptr).front();
      const std::string name = quote(variables_[slot].name);
      const std::string fault =
          is_result(read)
              ? fmt::format("the result {} is not assigned on every path to the end", name)
              : fmt::format("{} is not assigned on every path to this use", name);
      const auto uses = std::ranges::equal_range(flow_.uses, slot, {}, &Use::slot);
      const auto write = std::ranges::find(uses, Use::Kind::kWrite, &Use::kind);
      if (write != uses.end() && sets_.contains(live_on_failure(stretch_at(write->step)), slot)) {
        diagnostics_.error(read.site, fault, write->site,
                           "a failure may end the scope before this; assign it ahead of the scope");
      } else {
        diagnostics_.error(read.site, fault);
      }
    }
  }

  void report_moved(const Use& move) {
    const Variables::Variable& variable = variables_[move.slot];
    const Site& site = plan_.sites[move.site];
    const std::string note =
        variable.type->kind() == Type::Kind::kResource
            ? "moved here; a resource has one owner, and is never copied"
            : fmt::format("moved by this {}; {} to keep it",
                          site.message == site.op ? "send" : "select case",
                          plan_.sites.is_in_source_language() ? "send copy(" + variable.name + ")"
                                                              : "set is_copy: true");
    for (const Use* read : reads_from(move.slot, &move)) {
      if (!reported_.emplace(read->site, move.slot).second) continue;
      const char* fault = is_result(*read) ? "is a result, but was moved"
                          : read->site == move.site
                              ? "is used after the previous iteration moved it"
                              : "is used after it was moved";
      diagnostics_.error(read->site, quote(variable.name) + " " + fault, move.site, note);
    }
  }

  Flow& flow_;
  Variables& variables_;
  Plan& plan_;
  Diagnostics& diagnostics_;

  SlotSets sets_;
  std::vector<Stretch> stretches_;
  std::vector<uint32_t> stretch_of_;
  std::set<std::pair<SiteId, Slot>> reported_;
};

}  // namespace

void analyze_liveness(Flow& flow, Variables& variables, Plan& plan, Diagnostics& diagnostics,
                      std::span<HeldObjects* const> asked) {
  Liveness(flow, variables, plan, diagnostics).run(asked);
}

}  // namespace sluice
