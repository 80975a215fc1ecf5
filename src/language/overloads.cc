// The language has no type checker of its own. The verifier stops at each pending op, which becomes
// what the types of its operands ask for, and is then checked like any other.
#include <utility>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "compiler/lowering.h"
#include "compiler/verifier.h"
#include "language/gradients.h"
#include "language/op_lists.h"
#include "language/unit.h"
#include "program/descs.h"
#include "tensor/dtype.h"

namespace sluice::language {
namespace {

enum class Sort { kOther, kString, kList, kChannel, kMap };

Sort sort_of(ir::Value& value, const VariableTypes& variables) {
  if (value.is_literal()) return Sort::kOther;
  const Type& type = variables.read(value);
  if (type.kind() == Type::Kind::kList) return Sort::kList;
  if (type.kind() == Type::Kind::kChannel) return Sort::kChannel;
  if (type.is_tensor()) return type.dtype() == DType::kString ? Sort::kString : Sort::kOther;
  return type.resource_kind().starts_with("map<") ? Sort::kMap : Sort::kOther;
}

void become(ir::Op& op, std::string kernel, Attributes attributes = {}) {
  op.text = std::move(kernel);
  op.attributes = std::move(attributes);
}

void settle_cast(ir::Op& op, bool is_from_string) {
  const DType to = *op.attributes.at("to").dtype;
  if (to == DType::kString) return become(op, is_from_string ? "assign" : "to_string");
  if (is_from_string) become(op, "parse_number", {{"dtype", to}});
}

void settle_index(ir::Op& op, Overload overload, Sort sort, const VariableTypes& variables) {
  ir::Value& index = *op.in[1];
  if (overload == Overload::kOuterIndex && !index.is_literal() &&
      !variables.read(index).is_scalar()) {
    fail("{} is {}, but only the last index may be more than a scalar", quote(index.text()),
         to_string(index.type));
  }
  if (sort == Sort::kString && op.in[0]->type.is_scalar()) {
    fail("{} is one string; take a part of it with a slice, as in [i:i + 1]",
         quote(op.in[0]->text()));
  }
  if (sort == Sort::kList) op.text = "sequence_at";
  if (sort == Sort::kMap) op.text = "map_get";
}

void settle_store(ir::Op& op, Sort sort) {
  if (sort == Sort::kList) {
    op.text = "sequence_replace";
    std::swap(op.in[1], op.in[2]);
  } else if (sort == Sort::kMap) {
    op.text = "map_set";
    op.out.clear();
  }
}

// Whether the op stores one scalar in several places. The kernel needs one value per place.
bool spreads_scalar(ir::Op& store, const VariableTypes& variables) {
  const auto rank_of = [&](ir::Value* value) {
    if (value->is_literal()) return 0;
    const Type& type = variables.read(*value);
    return type.is_tensor() ? type.shape().rank() : -1;
  };
  const int whole = rank_of(store.in[0]);
  return whole > 0 && whole + rank_of(store.in[1]) > 1 && rank_of(store.in[2]) == 0;
}

void settle_kernel(ir::Op& op, Overload overload, const VariableTypes& variables) {
  using enum Overload;
  const Sort sort = sort_of(*op.in[0], variables);
  const bool is_one_string = sort == Sort::kString && op.in[0]->type.is_scalar();
  switch (overload) {
    case kAdd:
      if (sort == Sort::kString) become(op, "string_concat");
      return;
    case kEqual:
    case kNotEqual:
      if (sort == Sort::kChannel) become(op, "channel_equal");
      return;
    case kShortCircuit:
      if (op.in[0]->is_literal() || op.in[0]->type.is_scalar()) return;
      fail("{} is {}; write & or | to combine tensors", quote(op.in[0]->text()),
           to_string(op.in[0]->type));
    case kAppend:
      if (op.in[0]->is_literal() || !op.in[0]->type.is_tensor()) return;
      fail("{} is a tensor; append to a make(list<...>), or join tensors with concat",
           quote(op.in[0]->text()));
    case kLength:
      if (is_one_string) become(op, "string_length");
      if (sort == Sort::kList) become(op, "sequence_length");
      if (sort == Sort::kChannel) become(op, "channel_length");
      if (sort == Sort::kMap) become(op, "map_length");
      return;
    case kCast:
      return settle_cast(op, sort == Sort::kString);
    case kSlice:
      if (is_one_string && !op.attributes.contains("steps")) become(op, "string_slice");
      return;
    case kStore:
      return settle_store(op, sort);
    case kKeys:
    case kValues:
      if (sort == Sort::kMap) become(op, overload == kKeys ? "map_keys" : "map_values");
      return;
    case kKey:
      // Its operands are what the loop ranges over, the keys, and the iteration number.
      op.in.erase(op.in.begin(), op.in.begin() + (sort == Sort::kMap ? 1 : 2));
      if (sort != Sort::kMap) become(op, "assign");
      return;
    default:
      return settle_index(op, overload, sort, variables);
  }
}

void settle_receive(ir::Op& op, const VariableTypes& variables) {
  if (op.in[0]->is_literal()) return;
  const Type& given = variables.read(*op.in[0]);
  const Type& channel = op.over_list && !given.elements().empty() ? given.elements()[0] : given;
  const size_t elements = channel.elements().size();
  if (op.out.size() == elements) return;
  const bool drops_message = op.out.size() == 2 && op.out[0]->text().starts_with(kUnwanted);
  if (op.out.size() != elements + 1 && !drops_message) return;
  op.ok = op.out.back();
  op.out.resize(drops_message ? 0 : elements);
}

void type_gradients(ir::Op& op, VariableTypes& variables) {
  for (ir::Value* value : op.in) {
    const bool is_loss = value == op.in[0];
    if (value->is_literal()) fail("{} is a literal, and has no gradients", value->text());
    const Type& type = variables.read(*value);
    if (!type.is_tensor() || !is_float(type.dtype()) || (is_loss && !type.is_scalar())) {
      fail("{} is {}, but {}", quote(value->text()), to_string(type),
           is_loss ? "the loss must be a float scalar" : "only a float tensor has a gradient");
    }
  }
  for (size_t i = 0; i < op.out.size(); ++i) variables.assign(*op.out[i], op.in[i + 1]->type);
}

std::vector<std::string> names_of(const std::vector<ir::Value*>& values) {
  std::vector<std::string> names;
  names.reserve(values.size());
  for (const ir::Value* value : values) names.push_back(value->text());
  return names;
}

template <class Receive>
void store_targets(const ir::Op& op, Receive& desc) {
  if (op.ok == nullptr) return;
  desc.set_ok(op.ok->text());
  desc.mutable_out()->DeleteSubrange(static_cast<int>(op.out.size()),
                                     desc.out_size() - static_cast<int>(op.out.size()));
}

// One pass of the verifier over the program.
class Settling {
 public:
  explicit Settling(Unit& unit)
      : unit_(unit),
        compiled_(declare_program({unit.source, unit.kernels})),
        plan_(*compiled_.plan) {}

  // Returns true if the program is complete, and false if ops were added and need another pass.
  bool run() {
    Diagnostics diagnostics(plan_.sites);
    // Any further blocks are in C++.
    for (uint32_t i = 0; std::cmp_less(i, unit_.source->desc.blocks_size()); ++i) {
      ir::Block& block = compiled_.module.blocks[i];
      // The op that starts this body had an error, so its params have no types.
      if (unit_.go_bodies.contains(block.name)) continue;
      const size_t errors = diagnostics.count();
      verify_block(block, plan_, diagnostics,
                   [&](ir::Op& op, VariableTypes& variables) { return settle(op, variables); });
      const bool is_whole = store_block(i);
      if (diagnostics.count() == errors && is_whole) lower_block(block, i, plan_, diagnostics);
    }
    diagnostics.throw_any();
    if (has_unchecked_ops_ || requests_.empty()) return !has_unchecked_ops_;
    expand_gradients(compiled_, requests_, unit_);
    return false;
  }

 private:
  struct Written {
    ir::Op op;  // As the emitter left it.
    const Pending* pending;
    bool is_settled = false;
    bool spreads_scalar = false;
  };

  // The verifier may walk a block again, knowing more, so each visit starts from what was written.
  bool settle(ir::Op& op, VariableTypes& variables) {
    const auto found = unit_.pending.find(plan_.sites[op.site].message);
    if (found == unit_.pending.end()) return false;
    Written& written = visited_.try_emplace(&op, Written{op, &found->second}).first->second;
    op = written.op;
    written.is_settled = written.spreads_scalar = false;
    const Overload overload = found->second.overload;
    if (overload == Overload::kGradients) {
      type_gradients(op, variables);
    } else if (overload == Overload::kReceive) {
      settle_receive(op, variables);
    } else if (overload == Overload::kGoBody) {
      type_captures(op, variables);
    } else if (overload == Overload::kStore && spreads_scalar(op, variables)) {
      written.spreads_scalar = true;
      variables.assign(*op.out[0], op.in[0]->type);
    } else {
      settle_kernel(op, overload, variables);
    }
    written.is_settled = true;
    return overload == Overload::kGradients || written.spreads_scalar;
  }

  void type_captures(ir::Op& go, const VariableTypes& variables) {
    const uint32_t body = plan_.block_index.at(go.text);
    for (size_t i = 0; i < go.in.size(); ++i) {
      const Type& type = variables.read(*go.in[i]);
      compiled_.module.blocks[body].params[i].type = plan_.blocks[body].params[i].type = type;
      proto::BlockDesc& desc = *unit_.source->desc.mutable_blocks(static_cast<int>(body));
      *desc.mutable_params(static_cast<int>(i))->mutable_type() = to_desc(type);
    }
  }

  // Writes what has been settled to the messages. Returns whether the IR has all of its ops.
  bool store_block(uint32_t index) {
    const size_t requests = requests_.size();
    Insertions insertions;
    ir::walk(compiled_.module.blocks[index].ops, [&](const ir::Op& op) {
      const auto found = visited_.find(&op);
      if (found == visited_.end() || !found->second.is_settled) return;
      const Pending pending = *found->second.pending;
      if (pending.overload == Overload::kGradients) return requests_.push_back(&op);
      store(op, pending, insertions);
      if (found->second.spreads_scalar)
        spread(dynamic_cast<proto::OpDesc&>(*pending.message), insertions);
      unit_.pending.erase(pending.message);
    });
    visited_ = {};
    insert(*unit_.source->desc.mutable_blocks(static_cast<int>(index))->mutable_ops(), insertions);
    return requests_.size() == requests && !has_unchecked_ops_;
  }

  void spread(proto::OpDesc& store, Insertions& insertions) {
    proto::Kernel& scatter = *store.mutable_kernel();
    const std::string part = fmt::format("the part #s{}", unit_.pending.size());
    const auto added = [&]() -> proto::OpDesc& {
      proto::OpDesc& op = *insertions[&store].Add();
      unit_.source->positions[&op] = unit_.source->positions.at(&store);
      return op;
    };
    set_kernel(added() = store, "gather", {scatter.args(0), scatter.args(1)}, {part});
    set_kernel(added(), "expand_like", {scatter.args(2), part}, {part});
    scatter.set_args(2, part);
    has_unchecked_ops_ = true;
  }

  void store(const ir::Op& op, const Pending& pending, Insertions& insertions) {
    if (auto* one = dynamic_cast<proto::SelectCase*>(pending.message)) {
      return op.over_list ? store_targets(op, *one->mutable_recv_any())
                          : store_targets(op, *one->mutable_recv());
    }
    auto& desc = dynamic_cast<proto::OpDesc&>(*pending.message);
    if (pending.overload == Overload::kReceive) {
      store_targets(op, *desc.mutable_channel_recv());
    } else if (pending.overload == Overload::kGoBody) {
      unit_.go_bodies.erase(op.text);
    } else if (pending.overload == Overload::kNotEqual && op.text == "channel_equal") {
      proto::OpDesc& compare = *insertions[&desc].Add();
      unit_.source->positions[&compare] = unit_.source->positions.at(&desc);
      set_kernel(compare, op.text, names_of(op.in), names_of(op.out));
      set_kernel(desc, "logical_not", names_of(op.out), names_of(op.out));
    } else if (op.text != desc.kernel().type() || pending.overload == Overload::kKey) {
      set_kernel(desc, op.text, names_of(op.in), names_of(op.out));
      auto& attributes = *desc.mutable_kernel()->mutable_attrs();
      attributes.clear();
      for (const auto& [name, value] : op.attributes) attributes[name] = to_desc(value);
    }
  }

  Unit& unit_;
  Compiled compiled_;
  Plan& plan_;
  std::unordered_map<const ir::Op*, Written> visited_;
  std::vector<const ir::Op*> requests_;
  bool has_unchecked_ops_ = false;
};

}  // namespace

void settle_overloads(Unit& unit) {
  for (int order = 0, expanded = 0; !Settling(unit).run();) {
    if (std::exchange(expanded, unit.gradients) < unit.gradients &&
        ++order > limits::kGradientOrder) {
      fail<InvalidProgram>("{}: error: gradients of gradients nest at most {} deep",
                           unit.source->name, limits::kGradientOrder);
    }
  }
}

}  // namespace sluice::language
