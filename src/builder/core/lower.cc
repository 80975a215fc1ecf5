// From the builder's blocks to those that can be stored: names the variables, and makes blocks of
// go bodies and of checks of sizes.

#include <map>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "base/limits.h"
#include "builder/core/absence.h"
#include "builder/core/captures.h"
#include "builder/core/simplify.h"
#include "ir/protobuf.h"
#include "program/body.h"
#include "tensor/body.h"

namespace sluice::building {
namespace {

class UniqueNames {
 public:
  void reserve(const std::string& name) { taken_.insert(name); }
  std::string take(const std::string& hint) {
    std::string name = hint;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", hint, ++uses_[hint] + 1);
    return name;
  }

 private:
  std::unordered_set<std::string> taken_;
  std::unordered_map<std::string, int> uses_;
};

struct ProgramNames {
  UniqueNames blocks;
  std::map<std::string, std::string> size_checks;  // Their blocks, by type.
};

// One named block with its go bodies, in all of which a variable has the same name. The format
// knows only names, so one value here stands for all those of a variable.
class BlockLowering {
 public:
  explicit BlockLowering(ProgramNames& program) : program_(program) {}

  void lower(const Block& block, proto::ProgramDesc& desc, HeldWeights* weights) {
    Ops ops = block.ops;
    simplify(ops, block.results);
    settle_element_flags(ops);
    refuse_lost_writes(ops);
    ir::Block& lowered = add_block(block.name);
    declare_ports(block, lowered);
    ir::walk(ops, [&](const Op& op) {
      for_each_variable_written(op, [&](const Variable* variable) {
        if (variable->named) named(variable);
      });
    });
    lower(ops);
    lowered.ops.splice(lowered.ops.end(), ops);
    for (const ir::Block& one : module_.blocks) *desc.add_blocks() = ir::to_protobuf(one, weights);
  }

 private:
  ir::Block& add_block(std::string name) {
    ir::Block& block = module_.blocks.emplace_back();
    block.name = std::move(name);
    return block;
  }

  ir::Value* value_called(std::string name) {
    ir::Block& owner = module_.blocks.front();
    return owner.add_value(owner.add_variable(std::move(name)));
  }

  ir::Value* named(const Variable* variable) {
    ir::Value*& value = values_[variable];
    if (value == nullptr) value = value_called(names_.take(variable->hint));
    return value;
  }

  void declare_ports(const Block& block, ir::Block& lowered) {
    lowered.params = block.params;
    lowered.results = block.results;
    for (const ir::Port& result : block.results) {
      names_.reserve(result.value->text());
      values_[variable_of(result.value)] = result.value;
    }
    for (const ir::Port& param : block.params) names_.reserve(param.value->text());
    for (const ir::Port& param : block.params) {
      if (!block.result_places.contains(param.value->text())) {
        values_[variable_of(param.value)] = param.value;
        continue;
      }
      // A param and a result of one name are one variable in the format, so copy the param: setting
      // the result must not change it.
      lowered.ops.push_back(copy_op(named(variable_of(param.value)), param.value, ""));
    }
  }

  void lower(Ops& ops) {
    const auto rename = [&](ir::Value*& value) {
      if (!value->is_literal()) value = named(variable_of(value));
    };
    for (Op& op : ops) {
      if (has_go_body(op)) {
        lower_go(op);
        continue;
      }
      if (op.kind == Kind::kCheckSizes) {
        op.kind = Kind::kCall;
        op.text = size_check(variable_of(op.out[0])->type);
      } else if (op.kind == Kind::kChannelCreate || op.kind == Kind::kLinkOpen) {
        op.elements = variable_of(op.out[0])->type.elements();
      }
      ir::for_each_read(op, rename);
      ir::for_each_write(op, rename);
      for (ir::Region& region : op.regions) lower(region.ops);
    }
  }

  void lower_go(Op& go) {
    ir::Block& block = add_block(program_.blocks.take(go.text));
    block.ops = std::move(go.regions[0].ops);
    go.regions.clear();
    go.text = block.name;
    for (const Variable* variable : captures(block.ops, *go.go_body)) {
      go.in.push_back(named(variable));
      block.params.push_back({go.in.back(), variable->type});
    }
    lower(block.ops);
  }

  // A block that only returns its param, whose sizes the call checks.
  const std::string& size_check(const Type& type) {
    const auto [entry, is_new] = program_.size_checks.try_emplace(to_string(type));
    if (is_new) {
      ir::Block& block = add_block(entry->second = program_.blocks.take("keep_sizes"));
      block.params = block.results = {{value_called("assigned"), type}};
    }
    return entry->second;
  }

  ProgramNames& program_;
  ir::Module module_;
  UniqueNames names_;
  std::unordered_map<const Variable*, ir::Value*> values_;
};

int64_t constant_bytes(const Draft& draft) {
  int64_t bytes = 0;
  const auto add = [&](const ir::StoredTensor& stored) {
    if (stored.has_value()) bytes += static_cast<int64_t>(byte_count(stored.values));
  };
  for (const Block& block : draft.blocks()) {
    const ir::Block& stored = block.included ? *block.included : block;
    for (const ir::Port& param : stored.params) add(param.initial);
    ir::walk(stored.ops, [&](const Op& op) { add(op.value); });
  }
  return bytes;
}

}  // namespace
}  // namespace sluice::building

namespace sluice {

Program lower_draft(const Draft& draft) {
  proto::ProgramDesc desc;
  desc.set_version(limits::kFormatVersion);
  HeldWeights held;
  HeldWeights* const weights =
      building::constant_bytes(draft) > draft.most_weights_inside ? &held : nullptr;
  building::ProgramNames names;
  for (const building::Block& block : draft.blocks()) names.blocks.reserve(block.name);
  for (const auto& function : draft.kernels->blocks()) names.blocks.reserve(function.first);
  for (const building::Block& block : draft.blocks()) {
    if (block.is_cpp) continue;
    if (block.included) {
      *desc.add_blocks() = ir::to_protobuf(*block.included, weights);
    } else if (!block.name.empty()) {
      building::BlockLowering(names).lower(block, desc, weights);
    }
  }
  return ProgramBody::make(std::move(desc),
                           draft.kernels == Registry::builtin() ? nullptr : draft.kernels,
                           std::move(held));
}

}  // namespace sluice
