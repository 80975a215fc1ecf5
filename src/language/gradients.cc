// The builder does the differentiation. It gets the ops that lead to the loss as a separate program
// over copies of their inputs, and its output replaces the call. That repeats the forward ops,
// which the optimizer merges with the originals unless they include a loop or a branch.
#include "language/gradients.h"

#include <boost/algorithm/string/erase.hpp>
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "compiler/diagnostics.h"
#include "ir/protobuf.h"
#include "language/loss_slice.h"
#include "language/op_lists.h"
#include "program/descs.h"
#include "sluice/builder.h"
#include "tensor/dtype.h"

namespace sluice::language {
namespace {

// The slice is included under this name. Its callees have a prefix, as one might be "main".
constexpr std::string_view kSliceName = "loss";
constexpr std::string_view kCalleePrefix = "callee.";

std::string included_prefix() { return fmt::format("{}.{}", kSliceName, kCalleePrefix); }

class Expansion {
 public:
  Expansion(const Compiled& compiled, const ir::Op& request, Unit& unit, Diagnostics& diagnostics)
      : compiled_(compiled),
        sites_(compiled.plan->sites),
        request_(request),
        unit_(unit),
        diagnostics_(diagnostics),
        slice_(compiled.module.blocks[sites_[request.site].block], request, sites_),
        position_(unit.source->positions.at(sites_[request.site].message)),
        suffix_(fmt::format(" #g{}", ++unit.gradients)) {}

  // False if it depends on other gradients, or has an error.
  bool is_ready() {
    if (slice_.obstacle != nullptr) {
      return refuse(*slice_.obstacle,
                    "the gradient cannot pass a loop or branch that assigns the input itself; let "
                    "it work on a copy");
    }
    if (const auto [input, reader] = slice_.stale_read; input != nullptr) {
      return refuse(*reader, "the loss also depends on an earlier value of " +
                                 quote(input->text()) +
                                 "; if that is to be a constant, put it in stop_gradient()");
    }
    bool is_fine = true;
    for (const ir::Op* op : slice_.ops) {
      is_fine = is_fine && can_repeat(*op);
      for (const ir::Region& region : op->regions) {
        ir::walk(region.ops, [&](const ir::Op& inner) {
          is_fine = is_fine && (!slice_.nested.at(op).needed.contains(&inner) || can_repeat(inner));
        });
      }
    }
    for (size_t i = 0; i < callees_.size() && is_fine; ++i) {
      ir::walk(compiled_.module.blocks[callees_[i]].ops,
               [&](const ir::Op& op) { is_fine = is_fine && can_repeat(op); });
    }
    if (!is_fine || slice_.unused == nullptr) return is_fine;
    diagnostics_.error(
        request_.site,
        "the loss is not computed from " + quote(slice_.unused->text()) +
            " in this block, and in this iteration of any loop that assigns the loss");
    return false;
  }

  void emit(Insertions& insertions) {
    const Program built = differentiated();
    Sites sites(ProgramBody::of(built).source);
    ir::Module module = ir::from_protobuf(sites);
    ir::Block& block = *std::ranges::find(module.blocks, "main", &ir::Block::name);
    for (ir::Variable& variable : block.variables) variable.name += suffix_;
    ir::walk(block.ops, [&](ir::Op& op) {
      op.origin.clear();
      if (op.kind != ir::Kind::kCall) return;
      if (op.text.starts_with(included_prefix())) {
        op.text.erase(0, included_prefix().size());
      } else {  // The builder's size check; source code does not promise fixed sizes.
        op.kind = ir::Kind::kKernel;
        op.text = "assign";
      }
    });
    for (size_t i = 0; i < slice_.leaves.size(); ++i) {
      const LossSlice::Leaf& leaf = slice_.leaves[i];
      set_kernel(added(insertions, *leaf.first_reader), "assign", {leaf.value->text()},
                 {block.params[i].value->text()});
    }
    HeldWeights& held = unit_.source->weights;
    proto::BlockDesc desc = ir::to_protobuf(block, held.empty() ? nullptr : &held);
    for (proto::OpDesc& op : *desc.mutable_ops()) added(insertions, request_) = std::move(op);
    for_each_op(insertions[sites_[request_.site].op],
                [&](proto::OpDesc& op) { unit_.source->positions.emplace(&op, position_); });
    auto& last = dynamic_cast<proto::OpDesc&>(*unit_.pending.at(sites_[request_.site].op).message);
    for (size_t i = 0; i < request_.out.size(); ++i) {
      set_kernel(i + 1 == request_.out.size() ? last : added(insertions, request_), "assign",
                 {block.results[i].value->text()}, {request_.out[i]->text()});
    }
  }

 private:
  bool refuse(const ir::Op& at, std::string_view cause) {
    diagnostics_.error(request_.site, cause, at.site, "here");
    return false;
  }

  bool can_repeat(const ir::Op& op) {
    if (unit_.pending.contains(sites_[op.site].message)) return false;
    if (op.kind == ir::Kind::kCall) {
      const uint32_t callee = compiled_.plan->block_index.at(op.text);
      if (std::ranges::count(callees_, callee) == 0) callees_.push_back(callee);
      return true;
    }
    using enum ir::Kind;
    const bool is_control = op.kind == kIfElse || op.kind == kWhile || op.kind == kFor ||
                            (op.kind == kScope && op.ok == nullptr) ||
                            ir::has_trait(op.kind, ir::kEndsPath);
    const bool only_computes =
        is_control || op.kind == ir::Kind::kConstant ||
        (op.kind == ir::Kind::kKernel && op.ok == nullptr &&
         (op.kernel->effects != Effects::kAny || op.kernel->gradient != nullptr));
    return only_computes ||
           refuse(op, "on the way from the inputs to the loss, an op does more than compute");
  }

  proto::OpDesc& added(Insertions& insertions, const ir::Op& before) {
    proto::OpDesc& op = *insertions[sites_[before.site].op].Add();
    unit_.source->positions[&op] = position_;
    return op;
  }

  // Removes the copies of unneeded ops, and applies `rename` to the variables of the rest.
  void cut_down(ir::Ops& copies, const ir::Ops& originals, const LossSlice::Nested& part,
                FunctionRef<void(ir::Value*&)> rename) {
    auto copy = copies.begin();
    for (const ir::Op& op : originals) {
      if (part.needed.contains(&op)) {
        cut_down(*copy++, op, part, rename);
      } else if (ir::has_trait(op.kind, ir::kEndsPath)) {
        // The run did not come this way, but the verifier must know that nothing follows.
        *copy++ = {.kind = ir::Kind::kFail, .text = "the loss was computed in another way"};
      } else {
        copy = copies.erase(copy);
      }
    }
  }

  void cut_down(ir::Op& copy, const ir::Op& op, const LossSlice::Nested& part,
                FunctionRef<void(ir::Value*&)> rename) {
    copy.origin = sites_.where(op.site);
    if (op.kind == ir::Kind::kCall) copy.text.insert(0, kCalleePrefix);
    ir::for_each_read(copy, rename);
    ir::for_each_write(copy, rename);
    for (size_t i = 0; i < op.regions.size(); ++i) {
      cut_down(copy.regions[i].ops, op.regions[i].ops, part, rename);
    }
  }

  // Inside a loop or branch, all values of a variable share one name.
  void add_nested(const ir::Op& op, proto::BlockDesc& block) {
    const LossSlice::Nested& part = slice_.nested.at(&op);
    const auto inner_name = [&](const ir::Value* value) {
      return fmt::format("{}.in{}", value->text(), op.site);
    };
    for (const ir::Value* value : part.entering) {
      set_kernel(*block.add_ops(), "assign", {name_of(*value)}, {inner_name(value)});
    }
    ir::Block copy;
    cut_down(copy.ops.emplace_back(op), op, part, [&](ir::Value*& value) {
      if (!value->is_literal()) value = copy.add_value(copy.add_variable(inner_name(value)));
    });
    *block.add_ops() = ir::to_protobuf(copy).ops(0);
    for (const ir::Value* value : part.leaving) {
      set_kernel(*block.add_ops(), "assign", {inner_name(value)}, {name_of(*value)});
    }
  }

  void add_op(const ir::Op& op, proto::BlockDesc& block) {
    if (!op.regions.empty()) return add_nested(op, block);
    const auto names_of = [&](const std::vector<ir::Value*>& values) {
      std::vector<std::string> names;
      names.reserve(values.size());
      for (const ir::Value* value : values) names.push_back(name_of(*value));
      return names;
    };
    proto::OpDesc& desc = *block.add_ops() = *sites_[op.site].op;
    desc.set_origin(sites_.where(op.site));
    if (op.kind == ir::Kind::kKernel) {
      return set_kernel(desc, op.text, names_of(op.in), names_of(op.out));
    }
    proto::Call& call = *desc.mutable_call() = {};
    call.set_block(std::string(kCalleePrefix) + op.text);
    for (const std::string& name : names_of(op.in)) call.add_args(name);
    for (const std::string& name : names_of(op.out)) call.add_out(name);
  }

  // An input that the op computes is also a param. Adding `param - stop_gradient(param)` to the
  // result changes no value, and lets the gradient reach both the param and the op.
  void add_op_and_its_inputs(const ir::Op& op, proto::BlockDesc& block) {
    std::vector<std::string> inputs;
    for (const ir::Value* out : op.regions.empty() ? op.out : op.merged) {
      if (std::ranges::count(slice_.inputs, out) > 0) inputs.push_back(name_of(*out));
    }
    for (const std::string& input : inputs) {
      set_kernel(*block.add_ops(), "stop_gradient", {input}, {input + " zero"});
      set_kernel(*block.add_ops(), "sub", {input, input + " zero"}, {input + " zero"});
    }
    add_op(op, block);
    for (const std::string& input : inputs) {
      set_kernel(*block.add_ops(), "add", {input, input + " zero"}, {input});
    }
  }

  std::string name_of(const ir::Value& value) {
    if (value.is_literal()) return value.literal;
    const size_t number = numbers_.try_emplace(&value, numbers_.size()).first->second;
    return fmt::format("{}.{}", value.text(), number);
  }

  void add_callee(int index, proto::BlockDesc& copy) {
    proto::BlockDesc& callee = *unit_.source->desc.mutable_blocks(index);
    std::vector<std::string> origins;
    for_each_op(*callee.mutable_ops(), [&](const proto::OpDesc& op) {
      origins.push_back(op.origin().empty() ? origin_of(op, *unit_.source) : op.origin());
    });
    copy = callee;
    copy.mutable_name()->insert(0, kCalleePrefix);
    auto origin = origins.begin();
    for_each_op(*copy.mutable_ops(), [&](proto::OpDesc& op) {
      op.set_origin(*origin++);
      if (std::string* block = block_run_by(op)) block->insert(0, kCalleePrefix);
    });
  }

  Program forward_program() {
    proto::ProgramDesc program;
    proto::BlockDesc& block = *program.add_blocks();
    block.set_name("main");
    for (const LossSlice::Leaf& leaf : slice_.leaves) {
      proto::VarDesc& param = *block.add_params();
      param.set_name(name_of(*leaf.value));
      *param.mutable_type() = to_desc(slice_.type_of(*leaf.value));
      // Keep such a scalar constant, since sizes may be inferred from it.
      if (leaf.value->type.is_scalar() && leaf.value->constant.has_value() &&
          !is_float(leaf.value->type.dtype())) {
        proto::Constant& constant = *block.add_ops()->mutable_constant();
        constant.set_out(param.name());
        *constant.mutable_value() = to_desc(leaf.value->constant);
      }
    }
    for (const ir::Op* op : slice_.ops) add_op_and_its_inputs(*op, block);
    proto::VarDesc& loss = *block.add_results();
    loss.set_name(name_of(*request_.in[0]));
    *loss.mutable_type() = to_desc(request_.in[0]->type);
    for (const uint32_t index : callees_)
      add_callee(static_cast<int>(index), *program.add_blocks());
    return ProgramBody::make(std::move(program), unit_.kernels, unit_.source->weights);
  }

  Program differentiated() {
    const Origin origin(unit_.source->name.c_str(), position_.line);
    Builder builder;
    builder.include(kSliceName, forward_program(), origin);
    std::unordered_map<const ir::Value*, Var> params;
    std::vector<Operand> args;
    for (const LossSlice::Leaf& leaf : slice_.leaves) {
      const Var param = builder.param(name_of(*leaf.value), slice_.type_of(*leaf.value), origin);
      args.emplace_back(params.emplace(leaf.value, param).first->second, origin);
    }
    std::vector<Var> inputs;
    inputs.reserve(slice_.inputs.size());
    for (const ir::Value* input : slice_.inputs) inputs.push_back(params.at(input));
    const Var loss = builder.call(kSliceName, args, origin)[0];
    try {
      builder.results("gradient", gradients(loss, inputs, origin), origin);
    } catch (const InvalidProgram& error) {
      throw InvalidProgram(
          boost::algorithm::erase_all_copy(std::string(error.what()), included_prefix()));
    }
    return builder.build(origin);
  }

  const Compiled& compiled_;
  const Sites& sites_;
  const ir::Op& request_;
  Unit& unit_;
  Diagnostics& diagnostics_;
  LossSlice slice_;
  Position position_;
  std::string suffix_;
  std::vector<uint32_t> callees_;
  std::unordered_map<const ir::Value*, size_t> numbers_;
};

}  // namespace

void expand_gradients(const Compiled& compiled, std::span<const ir::Op* const> requests,
                      Unit& unit) {
  Diagnostics diagnostics(compiled.plan->sites);
  Insertions insertions;
  std::vector<const void*> expanded;
  for (const ir::Op* request : requests) {
    Expansion expansion(compiled, *request, unit, diagnostics);
    if (!expansion.is_ready()) continue;
    expansion.emit(insertions);
    expanded.push_back(compiled.plan->sites[request->site].message);
  }
  // Erase only now: dependent requests must see these as pending during the loop above.
  for (const void* message : expanded) unit.pending.erase(message);
  for (proto::BlockDesc& block : *unit.source->desc.mutable_blocks()) {
    insert(*block.mutable_ops(), insertions);
  }
  diagnostics.throw_any();
}

}  // namespace sluice::language
