#include "builder/core/ir.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"

namespace sluice::building {
namespace {

// The builder puts such a difference right before the one op that reads it.
void bypass_zero_subtractions(Ops& ops) {
  for (auto op = ops.begin(); op != ops.end(); ++op) {
    for (Ops& body : op->bodies) bypass_zero_subtractions(body);
    if (!op->speculative || op->text != "sub" || std::next(op) == ops.end()) continue;
    if (op->in[1].variable == nullptr || !op->in[1].variable->stays_zero) continue;
    for (Input& in : std::next(op)->in) {
      if (in.variable == op->out[0]) in = op->in[0];
    }
  }
}

class Simplifier {
 public:
  Simplifier(const Ops& ops, const std::vector<Port>& kept) {
    for (const Port& port : kept) ++reads_[port.variable];
    walk(ops, [&](const Op& op) {
      for (const Variable* variable : reads(op)) ++reads_[variable];
      for (const Variable* variable : writes(op)) ++writes_[variable];
    });
  }

  // Backwards, so that an op which only a dropped op read goes too.
  void drop_unused(Ops& ops) {
    for (auto op = ops.end(); op != ops.begin();) {
      --op;
      for (Ops& body : op->bodies) drop_unused(body);
      const auto is_read = [&](const Variable* variable) { return reads_[variable] > 0; };
      if (!op->speculative || op->out.empty() || std::ranges::any_of(writes(*op), is_read))
        continue;
      for (const Variable* variable : reads(*op)) --reads_[variable];
      op = ops.erase(op);
    }
  }

  void fuse_copies(Ops& ops) {
    for (auto op = ops.begin(); op != ops.end();) {
      for (Ops& body : op->bodies) fuse_copies(body);
      if (op != ops.begin() && can_fuse(*std::prev(op), *op)) {
        std::prev(op)->out = op->out;
        if (op->flow == Flow::kStopped) std::prev(op)->flow = Flow::kStopped;
        op = ops.erase(op);
      } else {
        ++op;
      }
    }
  }

 private:
  bool can_fuse(const Op& maker, const Op& copy) {
    if (!is_copy_op(copy) || copy.ok != nullptr || maker.out.size() != 1) return false;
    const Variable* between = maker.out[0];
    // A check of sizes takes them from the variable that it writes.
    return between == copy.in[0].variable && maker.bodies.empty() && !between->named &&
           maker.kind != Kind::kCheckSizes && reads_[between] == 1 && writes_[between] == 1;
  }

  std::unordered_map<const Variable*, int> reads_;
  std::unordered_map<const Variable*, int> writes_;
};

}  // namespace

Op copy_op(Variable* to, Input from, std::string origin) {
  return {.kind = Kind::kKernel,
          .origin = std::move(origin),
          .text = "assign",
          .in = {std::move(from)},
          .out = {to}};
}

void walk(const Op& op, FunctionRef<void(const Op&)> visit) {
  visit(op);
  for (const Ops& body : op.bodies) walk(body, visit);
}

void walk(const Ops& ops, FunctionRef<void(const Op&)> visit) {
  for (const Op& op : ops) walk(op, visit);
}

std::vector<Variable*> reads(const Op& op) {
  std::vector<Variable*> variables(op.in.size());
  std::ranges::transform(op.in, variables.begin(), &Input::variable);
  if (op.when) variables.push_back(op.when->variable);
  std::erase(variables, nullptr);
  return variables;
}

std::vector<Variable*> writes(const Op& op) {
  std::vector<Variable*> variables = op.out;
  if (op.ok != nullptr) variables.push_back(op.ok);
  if (op.index != nullptr) variables.push_back(op.index);
  return variables;
}

void simplify(Ops& ops, const std::vector<Port>& kept) {
  bypass_zero_subtractions(ops);
  Simplifier simplifier(ops, kept);
  simplifier.drop_unused(ops);
  simplifier.fuse_copies(ops);
}

std::vector<Variable*> captures(const Op& go) {
  std::vector<Variable*> captured;
  std::unordered_set<const Variable*> seen;
  walk(go.bodies[0], [&](const Op& op) {
    for (Variable* variable : reads(op)) {
      if (variable->made_at < go.made_at && seen.insert(variable).second)
        captured.push_back(variable);
    }
  });
  return captured;
}

std::string included_name(const std::string& included_as, const std::string& block) {
  return block == "main" ? included_as : included_as + "." + block;
}

std::string describe(const Variable& variable) {
  return variable.named ? quote(variable.hint) : "this variable";
}

}  // namespace sluice::building
