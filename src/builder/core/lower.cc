// From the builder's ops to the format's: names the variables, and makes blocks of go bodies.

#include <map>
#include <set>
#include <unordered_map>

#include "base/fail.h"
#include "base/limits.h"
#include "builder/core/absence.h"
#include "builder/core/included.h"
#include "program/body.h"
#include "program/descs.h"

namespace sluice::building {
namespace {

using OpDescs = google::protobuf::RepeatedPtrField<proto::OpDesc>;
using NameList = google::protobuf::RepeatedPtrField<std::string>;

class UniqueNames {
 public:
  void reserve(const std::string& name) { taken_.insert(name); }
  std::string take(const std::string& hint) {
    std::string name = hint;
    while (!taken_.insert(name).second) name = fmt::format("{}_{}", hint, ++uses_[hint] + 1);
    return name;
  }

 private:
  std::set<std::string> taken_;
  std::map<std::string, int> uses_;
};

struct Output {
  proto::ProgramDesc desc;
  UniqueNames block_names;
  std::map<std::string, std::string> size_checks;  // Their blocks, by type.
};

void declare(proto::VarDesc& desc, const std::string& name, const Type& type) {
  desc.set_name(name);
  *desc.mutable_type() = to_desc(type);
}

// One named block with its go bodies, in all of which a variable has the same name.
class BlockLowering {
 public:
  explicit BlockLowering(Output& output) : output_(output) {}

  void lower(const Block& block) {
    Ops ops = block.ops;
    simplify(ops, block.results);
    settle_element_flags(ops);
    refuse_lost_writes(ops);
    proto::BlockDesc& desc = *output_.desc.add_blocks();
    desc.set_name(block.name);
    declare_ports(block, desc);
    walk(ops, [&](const Op& op) {
      for (const Variable* variable : writes(op)) {
        if (variable->named) name(variable);
      }
    });
    lower(ops, *desc.mutable_ops());
  }

 private:
  void declare_ports(const Block& block, proto::BlockDesc& desc) {
    std::map<std::string, proto::VarDesc*> results;
    for (const Port& result : block.results) {
      unique_.reserve(names_[result.variable] = result.name);
      declare(*(results[result.name] = desc.add_results()), result.name, result.variable->type);
    }
    for (const Port& param : block.params) unique_.reserve(param.name);
    for (const Port& param : block.params) {
      proto::VarDesc& declared = *desc.add_params();
      declare(declared, param.name, param.variable->type);
      if (param.initial.has_value()) *declared.mutable_initial() = to_desc(param.initial);
      declared.set_tied_to(param.tied_to);
      declared.set_optional(param.optional);
      if (!results.contains(param.name)) {
        names_[param.variable] = param.name;
        continue;
      }
      // In the format the two are one variable. Setting the result must not change the param.
      proto::Kernel& copy = *desc.add_ops()->mutable_kernel();
      copy.set_type("assign");
      copy.add_args(param.name);
      copy.add_out(name(param.variable));
    }
  }

  std::string name(const Variable* variable) {
    if (variable == nullptr) return "";
    const auto [entry, is_new] = names_.try_emplace(variable);
    if (is_new) entry->second = unique_.take(variable->hint);
    return entry->second;
  }

  std::string text(const Input& in) {
    return in.variable != nullptr ? name(in.variable) : in.literal;
  }

  void add_inputs(const Op& op, NameList* list, size_t first = 0) {
    for (size_t i = first; i < op.in.size(); ++i) list->Add(text(op.in[i]));
  }

  void add_outputs(const Op& op, NameList* list) {
    for (const Variable* variable : op.out) list->Add(name(variable));
  }

  void lower(const Ops& ops, OpDescs& descs) {
    for (const Op& op : ops) {
      proto::OpDesc& desc = *descs.Add();
      desc.set_origin(op.origin);
      op.bodies.empty() ? lower_simple(op, desc) : lower_compound(op, desc);
    }
  }

  void lower_kernel(const Op& op, proto::Kernel& kernel) {
    kernel.set_type(op.text);
    add_inputs(op, kernel.mutable_args());
    add_outputs(op, kernel.mutable_out());
    for (const auto& [key, value] : op.attributes) (*kernel.mutable_attrs())[key] = to_desc(value);
    kernel.set_ok(name(op.ok));
  }

  template <class Create>
  void lower_create(const Op& op, Create& create) {
    create.set_out(name(op.out[0]));
    for (const Type& element : op.out[0]->type.elements())
      *create.add_elements() = to_desc(element);
    if (op.in[0].variable != nullptr) {
      create.set_capacity_from(text(op.in[0]));
    } else if (const auto capacity = op.in[0].value.item<int64_t>(); capacity > 0) {
      create.set_capacity(capacity);
    }
  }

  void lower_link(const Op& op, proto::LinkOpen& link) {
    link.set_capacity(0);  // Absent would mean the default.
    lower_create(op, link);
    link.set_name(op.text);
    op.flag ? link.set_to(text(op.in[1])) : link.set_from(text(op.in[1]));
  }

  void lower_collective(const Op& op, proto::Collective& collective) {
    collective.set_name(op.text);
    if (op.kind == Kind::kBroadcast) collective.set_root(text(op.in[0]));
    if (op.kind == Kind::kAllReduce) {
      collective.set_reduction(static_cast<proto::Collective::Reduction>(op.value.item<int64_t>()));
    }
    add_inputs(op, collective.mutable_values(), op.in.size() - op.out.size());
    add_outputs(op, collective.mutable_out());
  }

  template <class Send>
  void lower_send(const Op& op, Send& send) {
    send.set_channel(text(op.in[0]));
    add_inputs(op, send.mutable_values(), 1);
    send.set_ok(name(op.ok));
  }

  void lower_recv(const Op& op, proto::ChannelRecv& recv) {
    recv.set_channel(text(op.in[0]));
    add_outputs(op, recv.mutable_out());
    recv.set_ok(name(op.ok));
  }

  void lower_call(const Op& op, const std::string& block, proto::Call& call) {
    call.set_block(block);
    add_inputs(op, call.mutable_args());
    add_outputs(op, call.mutable_out());
  }

  // A block that only returns its param, whose sizes the call checks.
  const std::string& size_check(const Type& type) {
    const auto [entry, is_new] = output_.size_checks.try_emplace(to_string(type));
    if (is_new) {
      proto::BlockDesc& block = *output_.desc.add_blocks();
      block.set_name(entry->second = output_.block_names.take("keep_sizes"));
      declare(*block.add_params(), "assigned", type);
      declare(*block.add_results(), "assigned", type);
    }
    return entry->second;
  }

  void lower_simple(const Op& op, proto::OpDesc& desc) {
    switch (op.kind) {
      case Kind::kConstant:
        desc.mutable_constant()->set_out(name(op.out[0]));
        *desc.mutable_constant()->mutable_value() = to_desc(op.value);
        return;
      case Kind::kKernel:
        return lower_kernel(op, *desc.mutable_kernel());
      case Kind::kCheckSizes:
        return lower_call(op, size_check(op.out[0]->type), *desc.mutable_call());
      case Kind::kChannelCreate:
        return lower_create(op, *desc.mutable_channel_create());
      case Kind::kSend:
        desc.mutable_channel_send()->set_is_copy(op.flag);
        return lower_send(op, *desc.mutable_channel_send());
      case Kind::kRecv:
        return lower_recv(op, *desc.mutable_channel_recv());
      case Kind::kClose:
        desc.mutable_channel_close()->set_channel(text(op.in[0]));
        return desc.mutable_channel_close()->set_ok(name(op.ok));
      case Kind::kStart:
        desc.mutable_go()->set_block(op.text);
        return add_inputs(op, desc.mutable_go()->mutable_args());
      case Kind::kCall:
        return lower_call(op, op.text, *desc.mutable_call());
      case Kind::kSleep:
        return desc.mutable_sleep()->set_ms(text(op.in[0]));
      case Kind::kPrint:
        desc.mutable_print()->set_label(op.text);
        return add_inputs(op, desc.mutable_print()->mutable_values());
      case Kind::kFail:
        return desc.mutable_fail()->set_message(op.text);
      case Kind::kLinkOpen:
        return lower_link(op, *desc.mutable_link_open());
      case Kind::kAllReduce:
        return lower_collective(op, *desc.mutable_all_reduce());
      case Kind::kBroadcast:
        return lower_collective(op, *desc.mutable_broadcast());
      case Kind::kAllGather:
        return lower_collective(op, *desc.mutable_all_gather());
      case Kind::kBarrier:
        return lower_collective(op, *desc.mutable_barrier());
      case Kind::kBreak:
        return desc.set_jump(proto::BREAK);
      case Kind::kContinue:
        return desc.set_jump(proto::CONTINUE);
      default:
        return desc.set_jump(proto::RETURN);
    }
  }

  void lower_case(const Op& action, proto::SelectCase& desc) {
    if (action.kind == Kind::kSend) lower_send(action, *desc.mutable_send());
    if (action.kind == Kind::kRecv) lower_recv(action, *desc.mutable_recv());
    if (action.kind == Kind::kSleep) desc.mutable_timeout()->set_ms(text(action.in[0]));
    if (action.kind == Kind::kDefault) desc.mutable_default_();
    if (action.when) desc.set_when(text(*action.when));
    desc.set_is_copy(action.flag);
    lower(action.bodies[0], *desc.mutable_ops());
  }

  void lower_go(const Op& op, proto::Go& go) {
    proto::BlockDesc& block = *output_.desc.add_blocks();
    block.set_name(output_.block_names.take(op.text));
    go.set_block(block.name());
    for (const Variable* variable : captures(op)) {
      declare(*block.add_params(), name(variable), variable->type);
      go.add_args(name(variable));
    }
    lower(op.bodies[0], *block.mutable_ops());
  }

  void lower_compound(const Op& op, proto::OpDesc& desc) {
    const Ops& body = op.bodies[0];
    switch (op.kind) {
      case Kind::kSelect:
        desc.mutable_select()->set_prioritized(op.flag);
        for (const Op& action : body) lower_case(action, *desc.mutable_select()->add_cases());
        return;
      case Kind::kGo:
        return lower_go(op, *desc.mutable_go());
      case Kind::kScope:
        desc.mutable_scope()->set_cancel(op.flag);
        return lower(body, *desc.mutable_scope()->mutable_ops());
      case Kind::kIfElse:
        desc.mutable_if_else()->set_cond(text(op.in[0]));
        lower(body, *desc.mutable_if_else()->mutable_then_ops());
        return lower(op.bodies[1], *desc.mutable_if_else()->mutable_else_ops());
      case Kind::kWhile:
        if (!op.in.empty()) desc.mutable_while_loop()->set_cond(text(op.in[0]));
        return lower(body, *desc.mutable_while_loop()->mutable_ops());
      case Kind::kFor:
        desc.mutable_for_loop()->set_count(text(op.in[0]));
        desc.mutable_for_loop()->set_index(name(op.index));
        return lower(body, *desc.mutable_for_loop()->mutable_ops());
      default:
        desc.mutable_for_each()->set_channel(text(op.in[0]));
        add_outputs(op, desc.mutable_for_each()->mutable_out());
        desc.mutable_for_each()->set_index(name(op.index));
        return lower(body, *desc.mutable_for_each()->mutable_ops());
    }
  }

  Output& output_;
  UniqueNames unique_;
  std::unordered_map<const Variable*, std::string> names_;
};

}  // namespace
}  // namespace sluice::building

namespace sluice {

Program lower_draft(const Draft& draft) {
  building::Output output;
  output.desc.set_version(limits::kFormatVersion);
  for (const building::Block& block : draft.blocks) output.block_names.reserve(block.name);
  for (const building::Block& block : draft.blocks) {
    if (block.included_from) {
      *output.desc.add_blocks() = included_desc(block);
    } else if (!block.name.empty()) {
      building::BlockLowering(output).lower(block);
    }
  }
  return ProgramBody::make(std::move(output.desc),
                           draft.kernels == Registry::builtin() ? nullptr : draft.kernels);
}

}  // namespace sluice
