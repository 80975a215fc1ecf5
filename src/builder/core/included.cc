// Programs that were loaded or built before, as blocks of a new one.

#include "builder/core/included.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "base/text.h"
#include "ir/protobuf.h"
#include "ir/user_blocks.h"
#include "program/body.h"

namespace sluice {
namespace {

bool has_all_kernels(const Registry& registry, const Registry& of) {
  const auto includes = [](const auto& all, const auto& some) {
    return std::ranges::all_of(some, [&](const auto& entry) {
      const auto found = all.find(entry.first);
      return found != all.end() && found->second == entry.second;
    });
  };
  return includes(registry.kernels(), of.kernels()) && includes(registry.blocks(), of.blocks());
}

// Its blocks have the names that the including program gives them, and its ops the lines of its
// file.
ir::Module read_included(const ProgramBody& program, std::string_view as) {
  const auto renamed = [&](const std::string& block) {
    return block == "main" ? std::string(as) : fmt::format("{}.{}", as, block);
  };
  const Source& source = *program.source;
  Sites sites(program.source);
  ir::Module module = ir::from_protobuf(sites);
  std::unordered_set<std::string> own_blocks;  // The others are C++ blocks.
  for (const ir::Block& block : module.blocks) own_blocks.insert(block.name);
  for (ir::Block& block : module.blocks) {
    block.name = renamed(block.name);
    ir::walk(block.ops, [&](ir::Op& op) {
      if (building::runs_block(op) && own_blocks.contains(op.text)) op.text = renamed(op.text);
    });
    for (ir::Op& op : block.ops) {
      const auto position = source.positions.find(sites[op.site].message);
      if (position == source.positions.end() || !op.origin.empty()) continue;
      op.origin = fmt::format("{}:{}", source.name, position->second.line);
    }
  }
  return module;
}

void add_included(Draft& draft, ir::Block included) {
  building::Block& block = draft.add_block(included.name);
  const auto own = [&](const ir::Port& port) {
    return draft.path.new_value(draft.make_variable(port.type, port.value->text()));
  };
  for (ir::Port& param : included.params) {
    // Each call passes the defaults itself, and weights are too large to be held twice.
    block.add_param(param.value->text(), own(param)).initial =
        std::exchange(param.initial, {}).whole();
  }
  for (const ir::Port& result : included.results)
    block.add_result(result.value->text(), own(result));
  block.included = std::move(included);
  block.complete = true;
}

bool is_straight(const ir::Op& op) {
  using enum ir::Kind;
  return op.kind == kConstant || op.kind == kKernel || op.kind == kCall || op.kind == kPrint;
}

// `assigned` is as in InferContext.
std::vector<Type> result_types_of(Draft& draft, ir::Op& op,
                                  std::vector<std::optional<Type>> assigned) {
  if (op.kind == ir::Kind::kConstant) return {op.value.type()};
  if (op.kind == ir::Kind::kKernel) {
    return draft.resolve(draft.kernels->kernel(op.text), op, std::move(assigned)).results;
  }
  std::vector<Type> types;
  if (op.kind != ir::Kind::kCall) return types;
  for (const ir::Port& result : building::block_to_run(draft, op.text)->results)
    types.push_back(result.type);
  return types;
}

}  // namespace

const building::Block* building::block_to_run(Draft& draft, std::string_view name) {
  const UserBlock* function = draft.kernels->find_block(name);
  if (function != nullptr && draft.find_block(name) == nullptr) {
    add_included(draft, ir::block_of(*function));
    draft.find_block(name)->is_cpp = true;
  }
  return draft.find_block(name);
}

bool building::adopt_included_ops(Draft& draft, Block& block) {
  if (!block.ops.empty()) return true;
  const ir::Block& included = *block.included;
  if (!std::ranges::all_of(included.ops, is_straight)) return false;
  std::unordered_map<const ir::Value*, ir::Value*> values;
  std::unordered_map<const ir::Variable*, std::optional<Type>> types;
  for (const ir::Port& result : included.results) types[result.value->variable] = result.type;
  for (size_t i = 0; i < included.params.size(); ++i) {
    values[included.params[i].value] = block.params[i].value;
    types[included.params[i].value->variable] = included.params[i].type;
  }
  // A new variable for each value, since each may have other sizes.
  const auto write = [&](ir::Value*& value, const Type& type) {
    types[value->variable] = type;
    ir::Value*& own = values[value];
    value = own = draft.new_result(type, value->text());
  };
  Ops ops = included.ops;
  for (Op& op : ops) {
    if (op.origin.empty()) op.origin = block.name;
    for (ir::Value*& in : op.in)
      in = in->is_literal() ? draft.path.literal(in->literal) : values.at(in);
    std::vector<std::optional<Type>> assigned;
    assigned.reserve(op.out.size());
    for (const ir::Value* out : op.out) assigned.push_back(types[out->variable]);
    const std::vector<Type> results = result_types_of(draft, op, std::move(assigned));
    for (size_t i = 0; i < op.out.size(); ++i) write(op.out[i], results[i]);
    if (op.ok != nullptr) write(op.ok, DType::kBool);
    note_constant(op);
  }
  for (size_t i = 0; i < included.results.size(); ++i) {
    ops.push_back(
        copy_op(block.results[i].value, values.at(included.results[i].value), block.name));
  }
  block.ops = std::move(ops);
  draft.path.number(block);
  return true;
}

void Builder::include(std::string_view name, const Program& program, Origin origin) {
  if (name.empty()) draft_->refuse(origin, "a block's name cannot be empty");
  ProgramBody body = ProgramBody::of(program);
  if (body.kernels == nullptr || has_all_kernels(*draft_->kernels, *body.kernels)) {
    body = body.with_kernels(draft_->kernels);
  } else if (!has_all_kernels(*body.kernels, *draft_->kernels)) {
    draft_->refuse(origin, "the program has other kernels than this builder; give both one set");
  }
  ProgramBody::wrap(body).check();
  ir::Module module = read_included(body, name);
  for (const ir::Block& block : module.blocks) {
    if (draft_->find_block(block.name) == nullptr) continue;
    draft_->refuse(origin, fmt::format("there is a block {} already", quote(block.name)));
  }
  draft_->kernels = body.kernels;
  for (ir::Block& block : module.blocks) add_included(*draft_, std::move(block));
}

}  // namespace sluice
