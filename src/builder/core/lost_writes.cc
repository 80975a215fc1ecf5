// A go body writes to copies, so reading such a variable afterwards gives the old value. This
// follows each such write along every path, loops included, until the variable is assigned again.

#include <map>

#include "base/fail.h"
#include "builder/core/draft.h"

namespace sluice::building {
namespace {

// The variables whose latest write may have been to a go body's copy, each with that write.
using Stale = std::map<const Variable*, const Op*>;

struct LoopExits {
  Stale at_break;
  Stale at_continue;
};

void check_reads(const Op& op, const std::vector<Variable*>& variables, const Stale& stale) {
  for (const Variable* variable : variables) {
    const auto write = stale.find(variable);
    if (write == stale.end()) continue;
    refuse_at(write->second->origin,
              fmt::format("this write to {} would be lost: a go body has only a copy of it; send "
                          "the value out over a channel, or call keep_private() in the body",
                          describe(*variable)),
              op.origin,
              op.kind == Kind::kGo ? "the old value is copied again for this go body"
                                   : "the old value is read here afterwards");
  }
}

void follow(const Ops& ops, Stale& stale, LoopExits& exits);

// What the op writes to copies, or would if it stood in a go body.
Stale written_by(const Op& op) {
  Stale written;
  for (const Variable* variable : writes(op)) written.emplace(variable, &op);
  for (const Ops& body : op.bodies) {
    for (const Op& inner : body) written.merge(written_by(inner));
  }
  for (const Variable* variable : op.kept_private) written.erase(variable);
  return written;
}

void follow_go(const Op& go, Stale& stale) {
  check_reads(go, captures(go), stale);
  refuse_lost_writes(go.bodies[0]);
  for (const auto& [variable, write] : written_by(go)) {
    if (variable->made_at < go.made_at) stale.emplace(variable, write);
  }
}

void follow_loop(const Op& loop, Stale& stale) {
  LoopExits exits;
  size_t before = 0;
  do {
    before = stale.size();
    if (loop.kind == Kind::kWhile) check_reads(loop, reads(loop), stale);
    Stale turn = stale;
    follow(loop.bodies[0], turn, exits);
    stale.merge(turn);
    stale.merge(exits.at_continue);
  } while (stale.size() != before);
  if (loop.kind == Kind::kWhile && loop.in.empty()) stale.clear();
  stale.merge(exits.at_break);
}

void follow_branches(const Op& op, Stale& stale, LoopExits& exits) {
  Stale after;
  const auto follow_one = [&](const Ops& body) {
    Stale branch = stale;
    follow(body, branch, exits);
    after.merge(branch);
  };
  if (op.kind == Kind::kSelect) {
    for (const Op& action : op.bodies[0]) {
      check_reads(action, reads(action), stale);
      follow_one(action.bodies[0]);
    }
  } else {
    for (const Ops& body : op.bodies) follow_one(body);
  }
  stale = std::move(after);
}

void follow(const Ops& ops, Stale& stale, LoopExits& exits) {
  for (const Op& op : ops) {
    check_reads(op, reads(op), stale);
    for (const Variable* variable : writes(op)) stale.erase(variable);
    if (op.kind == Kind::kGo) {
      follow_go(op, stale);
    } else if (is_loop(op.kind)) {
      follow_loop(op, stale);
    } else if (!op.bodies.empty()) {
      follow_branches(op, stale, exits);
    } else if (op.kind == Kind::kBreak || op.kind == Kind::kContinue) {
      (op.kind == Kind::kBreak ? exits.at_break : exits.at_continue).merge(stale);
      stale.clear();
    } else if (op.kind == Kind::kReturn || op.kind == Kind::kFail) {
      stale.clear();
    }
  }
}

}  // namespace

void refuse_lost_writes(const Ops& ops) {
  Stale stale;
  LoopExits exits;
  follow(ops, stale, exits);
}

}  // namespace sluice::building
