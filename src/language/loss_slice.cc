#include "language/loss_slice.h"

#include <algorithm>
#include <ranges>

#include "tensor/dtype.h"

namespace sluice::language {
namespace {

bool can_have_gradient(const Type& type) {
  if (type.kind() == Type::Kind::kList) return can_have_gradient(type.elements()[0]);
  return type.is_tensor() && is_float(type.dtype());
}

}  // namespace

LossSlice::LossSlice(const ir::Block& block, const ir::Op& request, const Sites& sites) {
  for (SiteId site = request.site; site != block.site; site = sites[site].parent) {
    around_.insert(site);
  }
  for (const ir::Value* input : std::span(request.in).subspan(1)) wanted_.insert(input->variable);
  follow(block.ops);
  collect(request);
  // Now that the inputs' values are known, one may be found to lead to another.
  sources_.insert(inputs.begin(), inputs.end());
  wanted_.clear();
  active_variables_.clear();
  active_values_.clear();
  path_.clear();
  ops.clear();
  leaves.clear();
  follow(block.ops);
  collect(request);
}

bool LossSlice::is_input(const ir::Value* value) const {
  return wanted_.contains(value->variable) || sources_.contains(value);
}

bool LossSlice::passes_activity(const ir::Op& op) const {
  if (op.kind == ir::Kind::kKernel && op.text == "stop_gradient") return false;
  return std::ranges::any_of(op.in, [&](const ir::Value* value) {
    return is_input(value) || active_variables_.contains(value->variable);
  });
}

// What later comes out of a map or a channel may be what the op has put in.
void LossSlice::activate_containers(const ir::Op& op) {
  if (op.kind != ir::Kind::kKernel && op.kind != ir::Kind::kSend) return;
  for (const ir::Value* value : op.in) {
    const Type::Kind kind = value->type.kind();
    if (kind == Type::Kind::kResource || (kind == Type::Kind::kChannel && value == op.in[0])) {
      active_variables_.insert(value->variable);
    }
  }
}

void LossSlice::follow(const ir::Ops& list) {
  const auto is_around = [&](const ir::Op& op) { return around_.contains(op.site); };
  for (const ir::Op& op : list) {
    if (is_around(op)) {
      for (const ir::Region& region : op.regions) {
        if (std::ranges::none_of(region.ops, is_around)) continue;
        // What a loop carries from earlier turns is a constant in this one.
        for (const ir::Value* carried : region.arguments)
          active_variables_.erase(carried->variable);
        follow(region.ops);
      }
      // A select's action has the site of its case, which goes on.
      if (op.kind == ir::Kind::kKernel || !op.regions.empty()) return;
    }
    if (!op.regions.empty()) {
      follow_finished(op);
      continue;
    }
    const bool passes = passes_activity(op);
    if (passes) path_.push_back(&op);
    if (passes) activate_containers(op);
    for (const ir::Value* out : op.out) {
      active_variables_.erase(out->variable);
      if (!passes || !can_have_gradient(out->type)) continue;
      active_variables_.insert(out->variable);
      active_values_.insert(out);
    }
  }
}

void LossSlice::follow_finished(const ir::Op& op) {
  for (size_t before = SIZE_MAX; before != active_variables_.size();) {
    before = active_variables_.size();
    for (const ir::Region& region : op.regions) {
      ir::walk(region.ops, [&](const ir::Op& inner) {
        if (!passes_activity(inner)) return;
        activate_containers(inner);
        for (const ir::Value* out : inner.out) {
          if (can_have_gradient(out->type)) active_variables_.insert(out->variable);
        }
      });
    }
  }
  for (const ir::Value* merged : op.merged) {
    if (active_variables_.contains(merged->variable)) active_values_.insert(merged);
  }
}

void LossSlice::collect(const ir::Op& request) {
  std::unordered_set<const ir::Op*> needed;
  std::unordered_map<const ir::Variable*, const ir::Value*> latest;
  std::unordered_map<const ir::Value*, size_t> leaf_numbers;
  const auto reach = [&](const ir::Value* value, const ir::Op& reader) {
    if (value->is_literal()) return;
    if (is_input(value) && latest.try_emplace(value->variable, value).first->second != value) {
      stale_read = {value, &reader};
    }
    if (is_derived(value) && !wanted_.contains(value->variable)) {
      if (value->is_merge) obstacle = value->maker;
      needed.insert(value->maker);
      if (!is_input(value)) return;
    }
    const auto [entry, is_new] = leaf_numbers.try_emplace(value, leaves.size());
    if (is_new) leaves.push_back({value});
    leaves[entry->second].first_reader = &reader;
  };
  reach(request.in[0], request);
  for (const ir::Op* op : std::views::reverse(path_)) {
    if (!needed.contains(op)) continue;
    ops.push_back(op);
    for (const ir::Value* value : op->in) reach(value, *op);
  }
  std::ranges::reverse(ops);
  inputs.clear();
  unused = nullptr;
  for (const ir::Value* input : std::span(request.in).subspan(1)) {
    const auto [entry, is_unused] = latest.try_emplace(input->variable, input);
    unused = is_unused ? input : unused;
    inputs.push_back(entry->second);
  }
}

}  // namespace sluice::language
