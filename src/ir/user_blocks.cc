#include "ir/user_blocks.h"

#include <unordered_set>

#include "ir/numbering.h"
#include "kernels/user/block.h"

namespace sluice::ir {

Block block_of(const UserBlock& function) {
  Block block;
  block.name = function.desc.name();
  Op& op = block.ops.emplace_back(
      Op{.kind = Kind::kFunction, .origin = function.desc.ops(0).origin(), .text = block.name});
  for (const UserBlock::Port& param : function.params) {
    op.in.push_back(block.add_value(block.add_variable(param.name), param.type));
    block.params.push_back({op.in.back(), param.type});
  }
  for (const UserBlock::Port& result : function.results) {
    op.out.push_back(block.add_value(block.add_variable(result.name), result.type));
    op.elements.push_back(result.type);
    block.results.push_back({op.out.back(), result.type});
  }
  number_values(block);
  return block;
}

void add_user_blocks(Module& module, Sites& sites, const Registry& registry) {
  if (registry.blocks().empty()) return;
  std::unordered_set<std::string> defined;
  for (const Block& block : module.blocks) defined.insert(block.name);
  std::vector<const UserBlock*> wanted;
  for (const Block& block : module.blocks) {
    walk(block.ops, [&](const Op& op) {
      if (op.kind != Kind::kGo && op.kind != Kind::kCall) return;
      const UserBlock* function = registry.find_block(op.text);
      if (function != nullptr && defined.insert(op.text).second) wanted.push_back(function);
    });
  }
  for (const UserBlock* function : wanted) {
    Block& block = module.blocks.emplace_back(block_of(*function));
    block.site = sites.add_block(function->desc);
    block.ops.front().site = sites.add_op(block.site, "ops", 0, function->desc.ops(0));
    for (Port& param : block.params) param.site = block.site;
    for (Port& result : block.results) result.site = block.ops.front().site;
  }
}

}  // namespace sluice::ir
