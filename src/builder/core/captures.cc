// A go body writes to copies, so reading such a variable afterwards gives the old value. Each such
// write is followed along every path, loops included, until the variable is assigned again.
#include "builder/core/captures.h"

#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "builder/core/draft.h"

namespace sluice::building {
namespace {

using Writes = std::unordered_map<const Variable*, const Op*>;

// The variables whose latest write may have been to a go body's copy, each with that write. A
// branch or a loop body stores only its changes, so unchanged variables cost nothing.
struct Stale {
  const Op* find(const Variable* variable) const {
    const auto found = changes.find(variable);
    if (found != changes.end()) return found->second;
    return base != nullptr ? base->find(variable) : nullptr;
  }
  void set(const Variable* variable, const Op* write) {
    if (find(variable) != write) changes[variable] = write;
  }

  const Stale* base = nullptr;
  Writes changes;  // Null for one that has been assigned again.
};

// Where paths that began at `start` meet again.
class Join {
 public:
  explicit Join(Stale& start) : start_(start) {}

  void add(const Stale& path) {
    Writes changes;
    const Stale* layer = &path;
    for (; layer != nullptr && layer != &start_; layer = layer->base) {
      changes.insert(layer->changes.begin(), layer->changes.end());
    }
    const int is_reached = layer != nullptr ? 1 : 0;
    paths_ += is_reached;
    for (const auto& [variable, write] : changes) {
      Change& change = changes_[variable];
      change.paths += is_reached;
      if (change.write == nullptr) change.write = write;
    }
  }

  // Makes `start` the state after the join. Returns whether a variable has become stale.
  bool apply() {
    if (paths_ == 0) start_ = {};
    bool grew = false;
    for (const auto& [variable, change] : changes_) {
      const bool was_stale = start_.find(variable) != nullptr;
      if (was_stale && change.paths < paths_) continue;
      start_.set(variable, change.write);
      grew |= !was_stale && change.write != nullptr;
    }
    return grew;
  }

 private:
  struct Change {
    const Op* write = nullptr;
    int paths = 0;
  };

  Stale& start_;
  int paths_ = 0;
  std::unordered_map<const Variable*, Change> changes_;
};

struct LoopExits {
  Join* at_break = nullptr;
  Join* at_continue = nullptr;
};

void check_read(const Op& op, const Variable* variable, const Stale& stale) {
  const Op* write = stale.find(variable);
  if (write == nullptr) return;
  refuse_at(write->origin,
            fmt::format("this write to {} would be lost: a go body has only a copy of it; send "
                        "the value out over a channel, or call keep_private() in the body",
                        describe(*variable)),
            op.origin,
            has_go_body(op) ? "the old value is copied again for this go body"
                            : "the old value is read here afterwards");
}

void check_reads(const Op& op, const Stale& stale) {
  for_each_variable_read(op, [&](const Variable* variable) { check_read(op, variable, stale); });
}

void follow(const Ops& ops, Stale& stale, LoopExits exits);

// What the op writes to copies, or would if it stood in a go body.
Writes written_by(const Op& op) {
  Writes written;
  for_each_variable_written(op, [&](const Variable* variable) { written.emplace(variable, &op); });
  for (const ir::Region& region : op.regions) {
    for (const Op& inner : region.ops) written.merge(written_by(inner));
  }
  if (!has_go_body(op)) return written;
  for (const Variable* variable : op.go_body->kept_private) written.erase(variable);
  return written;
}

void follow_go(const Op& go, Stale& stale) {
  const Ops& ops = go.regions[0].ops;
  for (const Variable* variable : captures(ops, *go.go_body)) check_read(go, variable, stale);
  refuse_lost_writes(ops);
  for (const auto& [variable, write] : written_by(go)) {
    const bool is_outer = variable->made_at < go.go_body->opened_at;
    if (is_outer && stale.find(variable) == nullptr) stale.set(variable, write);
  }
}

void follow_loop(const Op& loop, Stale& stale) {
  for (;;) {
    Join after(stale), next_turn(stale);
    Stale turn{&stale};
    follow(loop.regions[0].ops, turn, {&after, &next_turn});
    next_turn.add(stale);
    next_turn.add(turn);
    if (!next_turn.apply()) {
      if (loop.kind != Kind::kWhile || !loop.in[0]->is_absent()) after.add(stale);
      after.apply();
      return;
    }
    if (loop.kind == Kind::kWhile) check_reads(loop, stale);
  }
}

void follow_branches(const Op& op, Stale& stale, LoopExits exits) {
  Join after(stale);
  if (ir::contains_failures(op)) after.add(stale);
  for (const ir::Region& region : op.regions) {
    Stale branch{&stale};
    follow(region.ops, branch, exits);
    after.add(branch);
  }
  after.apply();
}

void follow(const Ops& ops, Stale& stale, LoopExits exits) {
  for (const Op& op : ops) {
    check_reads(op, stale);
    for_each_variable_written(op, [&](const Variable* variable) { stale.set(variable, nullptr); });
    if (has_go_body(op)) {
      follow_go(op, stale);
    } else if (ir::is_loop(op.kind)) {
      follow_loop(op, stale);
    } else if (op.kind == Kind::kSelect || !op.regions.empty()) {
      follow_branches(op, stale, exits);
    } else if (ir::has_trait(op.kind, ir::kEndsPath)) {
      if (op.kind == Kind::kBreak) exits.at_break->add(stale);
      if (op.kind == Kind::kContinue) exits.at_continue->add(stale);
      stale = {};
    }
  }
}

}  // namespace

std::vector<Variable*> captures(const Ops& ops, const Body& body) {
  std::vector<Variable*> captured;
  std::unordered_set<const Variable*> seen;
  ir::walk(ops, [&](const Op& op) {
    for_each_variable_read(op, [&](Variable* variable) {
      const bool is_outer = variable->made_at < body.opened_at;
      if (is_outer && seen.insert(variable).second) captured.push_back(variable);
    });
  });
  return captured;
}

void refuse_lost_writes(const Ops& ops) {
  Stale stale;
  follow(ops, stale, {});
}

}  // namespace sluice::building
