#include "passes/element_groups.h"

#include <algorithm>
#include <unordered_map>

#include "kernels/math/element_program.h"
#include "kernels/nn/fused.h"
#include "tensor/dtype.h"

namespace sluice::passes {
namespace {

// An unknown size is assumed to equal the other size, unless that is 1.
bool are_likely_equal(const Shape& a, const Shape& b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) {
    return x == y || (std::min(x, y) < 0 && std::max(x, y) != 1);
  });
}

// Ops on scalars are instructions already.
bool computes_plain_tensor(const Op& op) {
  const auto is_plain_tensor = [](const Value* value) {
    return value->type.is_tensor() && is_plain(value->type.dtype());
  };
  return is_pure(op) && !ir::is_copy(op) && std::ranges::all_of(op.in, is_plain_tensor) &&
         is_plain_tensor(op.out[0]) && !op.out[0]->type.is_scalar();
}

bool is_link(const Op& op) {
  if (!computes_plain_tensor(op)) return false;
  if (op.kernel->elementwise) {
    return !may_refuse_elements(*op.kernel, op.in.back()->type.dtype(), op.checked);
  }
  return op.text == "expand_like" ||
         (op.text == "sum_like" &&
          are_likely_equal(op.in[0]->type.shape(), op.in[1]->type.shape()));
}

bool is_head(const Op& op) {
  return computes_plain_tensor(op) && dense::takes_epilogue(*op.kernel) &&
         !is_narrow(op.out[0]->type.dtype());
}

// Values that elementwise ops combine without broadcasting. Equal types alone would not do: two
// unknown sizes that never meet may well differ.
class ShapeClasses {
 public:
  explicit ShapeClasses(const ir::Ops& ops) {
    for (const Op& op : ops) {
      if (!is_link(op)) continue;
      for (const Value* value : op.in) {
        if (!are_likely_equal(value->type.shape(), op.out[0]->type.shape())) continue;
        const size_t other = of(value), own = of(op.out[0]);
        parents_[std::max(own, other)] = std::min(own, other);
      }
    }
  }

  size_t of(const Value* value) {
    const auto [entry, is_new] = numbers_.emplace(value, parents_.size());
    if (is_new) parents_.push_back(entry->second);
    size_t number = entry->second;
    while (parents_[number] != number) number = parents_[number] = parents_[parents_[number]];
    return number;
  }

 private:
  std::unordered_map<const Value*, size_t> numbers_;
  std::vector<size_t> parents_;
};

// Each shape class has at most one open group, which its ops join in order. A group is closed by
// the first op that its members may not move past.
class Grouping {
 public:
  explicit Grouping(ir::Ops& ops) : classes_(ops) {
    for (Op& op : ops) add(op);
  }

  std::vector<ElementGroup> groups() && { return std::move(groups_); }

 private:
  static constexpr size_t kNone = -1;

  struct State {
    bool is_closed = false;
    int arguments = 0;              // An upper bound.
    std::vector<const Op*> copies;  // They become followers if another member joins.
  };

  void add(Op& op) {
    const bool is_inert = op.kind == ir::Kind::kConstant || op.kind == ir::Kind::kKeep;
    if (!is_inert && (!is_pure(op) || op.span != span_)) {
      first_open_ = groups_.size();
      span_ = op.span;
    }
    if (ir::is_copy(op) && is_further(op.in[0])) {
      const size_t group = made_in_[op.out[0]] = maker_group(op.in[0]);
      return states_[group].copies.push_back(&op);
    }
    const size_t own = is_link(op) ? group_to_join(op) : is_head(op) ? open_group(op, true) : kNone;
    for (const Value* value : op.in) {
      if (const size_t group = maker_group(value); group != own) close(group);
    }
    // Failures keep their order, so only one open group can hold an op that may fail.
    if (is_pure(op) && may_fail(op) && fallible_ != own) close(std::exchange(fallible_, own));
    if (own == kNone) return;
    groups_[own].members.push_back(&op);
    std::ranges::copy(std::exchange(states_[own].copies, {}),
                      std::back_inserter(groups_[own].followers));
    states_[own].arguments += new_arguments(op, own);
    for (const Value* value : op.out) made_in_[value] = own;
  }

  size_t group_to_join(const Op& op) {
    const auto latest = latest_.find(classes_.of(op.out[0]));
    if (latest == latest_.end()) return open_group(op, false);
    const size_t group = latest->second;
    const bool fits =
        group >= first_open_ && !states_[group].is_closed &&
        groups_[group].members.size() < ElementProgram::kMostOps &&
        states_[group].arguments + new_arguments(op, group) <= ElementProgram::kMostArguments &&
        std::ranges::none_of(
            op.in,
            [&](const Value* value) { return maker_group(value) == group && is_further(value); });
    return fits ? group : open_group(op, false);
  }

  // Whether the value is a head's extra result (such as statistics) or a copy of one. Those are
  // available only after the epilogue.
  bool is_further(const Value* value) const {
    return maker_group(value) != kNone &&
           (ir::is_copy(*value->maker) || value != value->maker->out[0]);
  }

  size_t open_group(const Op& op, bool has_head) {
    groups_.push_back({.has_head = has_head});
    states_.emplace_back();
    return latest_[classes_.of(op.out[0])] = groups_.size() - 1;
  }

  int new_arguments(const Op& op, size_t group) const {
    return static_cast<int>(std::ranges::count_if(op.in, [&](const Value* value) {
      return !is_scalar_literal(*value) && maker_group(value) != group;
    }));
  }

  size_t maker_group(const Value* value) const {
    const auto found = made_in_.find(value);
    return found == made_in_.end() ? kNone : found->second;
  }

  void close(size_t group) {
    if (group != kNone) states_[group].is_closed = true;
  }

  ShapeClasses classes_;
  std::vector<ElementGroup> groups_;
  std::vector<State> states_;
  std::unordered_map<size_t, size_t> latest_;  // The last group of each class.
  std::unordered_map<const Value*, size_t> made_in_;
  size_t first_open_ = 0;  // All groups before it are closed.
  size_t fallible_ = kNone;
  uint32_t span_ = 0;
};

}  // namespace

std::vector<ElementGroup> find_element_groups(ir::Ops& ops) { return Grouping(ops).groups(); }

}  // namespace sluice::passes
