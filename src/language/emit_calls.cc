// Calls of funcs and kernels, and the ops that are written like calls.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/limits.h"
#include "base/text.h"
#include "kernels/user/block.h"
#include "language/constants.h"
#include "language/emitter.h"
#include "program/spelling.h"

namespace sluice::language {
namespace {

bool is_named(const Expression& argument) { return argument.kind == Expression::Kind::kNamed; }

bool starts_with_string(const Expression& call) {
  return !call.parts.empty() && call.parts[0].kind == Expression::Kind::kString;
}

bool is_channel_type(const Expression& argument) {
  return argument.kind == Expression::Kind::kType && argument.type->has_channel();
}

void set_dtype(proto::OpDesc& kernel, const std::string& name, proto::DType dtype) {
  (*kernel.mutable_kernel()->mutable_attrs())[name].set_dtype(dtype);
}

void set_shape(proto::OpDesc& kernel, const proto::Type& type) {
  set_integers(kernel, "shape", {type.shape().data(), static_cast<size_t>(type.shape_size())});
}

proto::Collective& collective_named(std::string_view name, proto::OpDesc& op) {
  if (name == "all_reduce") return *op.mutable_all_reduce();
  if (name == "broadcast") return *op.mutable_broadcast();
  return name == "all_gather" ? *op.mutable_all_gather() : *op.mutable_barrier();
}

}  // namespace

// A func hides a kernel of its name, so that a kernel of a later release breaks no program.
void BlockEmitter::call(const Expression& value, Destination to) {
  const auto declared = file_.blocks.find(value.text);
  const UserBlock* in_cpp = file_.unit.kernels->find_block(value.text);
  const bool is_block = declared != file_.blocks.end() || in_cpp != nullptr;
  if (value.kind == Expression::Kind::kKernel ||
      (value.kind == Expression::Kind::kCall && !is_block)) {
    return kernel_call(value, to);
  }
  if (!to.ok.empty()) refuse(value.span, "try is not for a func; write ok = scope { ... }");
  if (to.names.empty() && is_block) {
    const size_t results =
        in_cpp != nullptr ? in_cpp->results.size() : declared->second->results_size();
    while (to.names.size() < results) to.names.push_back(private_variable("_"));
  }
  const Names args = block_arguments(value);
  proto::Call& desc = *add_op(to.span).mutable_call();
  desc.set_block(value.text);
  desc.mutable_args()->Add(args.begin(), args.end());
  desc.mutable_out()->Add(to.names.begin(), to.names.end());
}

void BlockEmitter::kernel_call(const Expression& value, const Destination& to) {
  Names args;
  google::protobuf::Map<std::string, proto::Attribute> attributes;
  for (const Expression& argument : value.parts) {
    if (!is_named(argument)) {
      args.push_back(operand(argument));
    } else if (!attributes.insert({argument.text, attribute_of(argument.parts[0], file_.tokens)})
                    .second) {
      refuse(argument.span, quote(argument.text) + " is given twice");
    }
  }
  *add_kernel(to, value.text, args).mutable_kernel()->mutable_attrs() = std::move(attributes);
}

// The format has neither named arguments nor defaults for a call, so each call spells them out.
Names BlockEmitter::block_arguments(const Expression& value) {
  const auto first_named = std::ranges::find_if(value.parts, is_named);
  const auto found = file_.blocks.find(value.text);
  // The verifier knows the C++ blocks, and which names are near.
  if (found == file_.blocks.end()) return operands(value.parts);
  const auto& params = found->second->params();
  Names args = operands({value.parts.begin(), first_named});
  if (first_named == value.parts.end() && std::ssize(args) >= params.size()) return args;
  args.resize(std::max<size_t>(args.size(), params.size()));
  for (const Expression& argument : std::span(first_named, value.parts.end())) {
    if (!is_named(argument)) refuse(argument.span, "after a named argument, all must be named");
    const auto param = std::ranges::find(params, argument.text, &proto::VarDesc::name);
    if (param == params.end()) {
      refuse(argument.span,
             fmt::format("{} has no param {}{}", quote(value.text), quote(argument.text),
                         suggest(argument.text, params, &proto::VarDesc::name)));
    }
    std::string& given = args[param - params.begin()];
    if (!given.empty()) refuse(argument.span, quote(argument.text) + " is given twice");
    given = operand(argument.parts[0]);
  }
  for (int i = 0; i < params.size(); ++i) {
    if (!args[i].empty()) continue;
    if (!params[i].has_initial()) {
      refuse(value.span, fmt::format("{} needs a value for its param {}", quote(value.text),
                                     quote(params[i].name())));
    }
    args[i] = private_variable(params[i].name());
    constant({value.span, {args[i]}}, params[i].initial());
  }
  return args;
}

void BlockEmitter::expect_arguments(const Expression& value, size_t least, size_t most) const {
  const size_t count = value.parts.size();
  if (count >= least && count <= most) return;
  refuse(value.span,
         fmt::format("{} takes {}{}, not {}", value.text,
                     least == most   ? ""
                     : count < least ? "at least "
                                     : "at most ",
                     counted(static_cast<int64_t>(std::clamp(count, least, most)), "argument"),
                     count));
}

void BlockEmitter::built_in(const Expression& value, const Destination& to) {
  struct Alias {
    std::string kernel;
    size_t arguments;
    size_t results = 1;
  };
  static const std::map<std::string_view, Alias> kAliases = {{"append", {"sequence_insert", 2}},
                                                             {"cap", {"channel_capacity", 1}},
                                                             {"copy", {"assign", 1}},
                                                             {"delete", {"map_erase", 2, 0}},
                                                             {"len", {"size", 1}}};
  const std::string& name = value.text;
  if (const std::optional<DType> dtype = dtype_spelled(name)) {
    expect_arguments(value, 1, 1);
    expect_results(to, 1);
    proto::OpDesc& op = add_kernel(to, "cast", operands(value.parts));
    set_dtype(op, "to", static_cast<proto::DType>(*dtype));
    return overload(op, Overload::kCast);
  }
  if (!to.ok.empty()) refuse(value.span, "try goes before a kernel, an index or a receive");
  if (const auto alias = kAliases.find(name); alias != kAliases.end()) {
    expect_arguments(value, alias->second.arguments, alias->second.arguments);
    expect_results(to, alias->second.results);
    proto::OpDesc& op = add_kernel(to, alias->second.kernel, operands(value.parts));
    if (name == "append") overload(op, Overload::kAppend);
    if (name != "len") return;
    set_integer(op, "axis", 0);
    overload(op, Overload::kLength);
  } else if (name == "gradients") {
    expect_arguments(value, 2, SIZE_MAX);
    expect_results(to, value.parts.size() - 1);
    for (const Expression& input : std::span(value.parts).subspan(1)) {
      if (input.kind != Expression::Kind::kName) refuse(input.span, "a variable is needed here");
    }
    overload(add_kernel(to, name, operands(value.parts)), Overload::kGradients);
  } else if (name == "close") {
    expect_arguments(value, 1, 1);
    const std::string channel = operand(value.parts[0]);
    proto::ChannelClose& desc = *add_op(to.span).mutable_channel_close();
    desc.set_channel(channel);
    desc.set_ok(only_ok(to));
  } else if (name == "sleep") {
    expect_results(to, 0);
    const std::string length = operand(value.parts[0]);
    add_op(to.span).mutable_sleep()->set_ms(length);
  } else if (name == "ticker") {
    expect_results(to, 1);
    const std::string period = operand(value.parts[0]);
    proto::Ticker& desc = *add_op(to.span).mutable_ticker();
    desc.set_out(to.names[0]);
    desc.set_ms(period);
  } else if (name == "print" || name == "fail") {
    expect_results(to, 0);
    print_or_fail(value, to.span);
  } else if (name == "make") {
    make(value, to);
  } else if (name == "link") {
    link(value, to);
  } else {
    collective(value, to);
  }
}

void BlockEmitter::print_or_fail(const Expression& value, Span span) {
  const bool has_label = starts_with_string(value);
  const std::string label = has_label ? value.parts[0].text : "";
  const Names values = operands(std::span(value.parts).subspan(has_label ? 1 : 0));
  proto::OpDesc& op = add_op(span);
  if (value.text == "print") {
    op.mutable_print()->set_label(label);
    op.mutable_print()->mutable_values()->Add(values.begin(), values.end());
  } else {
    op.mutable_fail()->set_message(label);
    op.mutable_fail()->mutable_values()->Add(values.begin(), values.end());
    captures_.end_path();
  }
}

template <class Desc>
Desc BlockEmitter::sized_channel(const Expression& type, const Expression* capacity) {
  Desc desc;
  *desc.mutable_elements() = type.type->channel().elements();
  if (capacity == nullptr) return desc;
  const int64_t fixed = integer_of(*capacity).value_or(-1);
  if (fixed >= 0 && fixed <= limits::kChannelCapacity) {
    desc.set_capacity(fixed);
  } else {
    desc.set_capacity_from(operand(*capacity));
  }
  return desc;
}

void BlockEmitter::make(const Expression& value, const Destination& to) {
  expect_results(to, 1);
  const Expression* made = value.parts.empty() ? &value : &value.parts.front();
  const bool is_map = made->kind == Expression::Kind::kType && !made->parts.empty();
  const bool is_list = made->kind == Expression::Kind::kType && made->type->has_list();
  if (!is_channel_type(*made) && !is_map && !is_list) {
    refuse(made->span, "make takes a channel<...>, a list<...> or a map<...>");
  }
  expect_arguments(value, 1, is_map || is_list ? 1 : 2);
  if (is_map) {
    proto::OpDesc& op = add_kernel(to, "map_create", {});
    set_dtype(op, "key", made->parts[0].type->dtype());
    set_dtype(op, "value", made->parts[1].type->dtype());
    if (!made->parts[1].type->shape().empty()) set_shape(op, *made->parts[1].type);
  } else if (!is_list) {
    auto desc = sized_channel<proto::ChannelCreate>(
        *made, value.parts.size() == 2 ? &value.parts[1] : nullptr);
    desc.set_out(to.names[0]);
    *add_op(to.span).mutable_channel_create() = std::move(desc);
  } else if (const proto::Type& item = made->type->list(); item.has_channel()) {
    // No attribute can hold a channel type, so build a list of one channel and empty it.
    proto::ChannelCreate& sample = *add_op(to.span).mutable_channel_create();
    sample.set_out(private_variable("an item"));
    *sample.mutable_elements() = item.channel().elements();
    add_kernel(to, "sequence_construct", {sample.out()});
    add_kernel(to, "sequence_erase", to.names);
  } else {
    if (item.dtype() == proto::DTYPE_UNSPECIFIED)
      refuse(made->span, "a list holds tensors or channels");
    proto::OpDesc& op = add_kernel(to, "sequence_empty", {});
    set_dtype(op, "dtype", item.dtype());
    set_shape(op, item);
  }
}

void BlockEmitter::link(const Expression& value, const Destination& to) {
  expect_results(to, 1);
  expect_arguments(value, 3, 4);
  const std::vector<Expression>& parts = value.parts;
  if (!starts_with_string(value) || !is_named(parts[1]) || !is_channel_type(parts[2]) ||
      (parts[1].text != "to" && parts[1].text != "from")) {
    refuse(value.span, R"(write link("NAME", to: RANK, channel<...>), or from: RANK)");
  }
  const std::string peer = operand(parts[1].parts[0]);
  auto desc = sized_channel<proto::LinkOpen>(parts[2], parts.size() == 4 ? &parts[3] : nullptr);
  desc.set_out(to.names[0]);
  desc.set_name(parts[0].text);
  parts[1].text == "to" ? desc.set_to(peer) : desc.set_from(peer);
  *add_op(to.span).mutable_link_open() = std::move(desc);
}

void BlockEmitter::collective(const Expression& value, const Destination& to) {
  if (!starts_with_string(value)) refuse(value.span, "a collective's name comes first, in quotes");
  proto::Collective desc;
  desc.set_name(value.parts[0].text);
  for (const Expression& argument : std::span(value.parts).subspan(1)) {
    proto::Collective::Reduction reduction = proto::Collective::SUM;
    if (!is_named(argument)) {
      desc.add_values(operand(argument));
    } else if (argument.text == "root") {
      desc.set_root(operand(argument.parts[0]));
    } else if (argument.text == "reduction" &&
               proto::Collective::Reduction_Parse(argument.parts[0].text, &reduction)) {
      desc.set_reduction(reduction);
    } else {
      refuse(argument.span, "expected root: RANK, or reduction: SUM, PROD, MIN or MAX");
    }
  }
  desc.mutable_out()->Add(to.names.begin(), to.names.end());
  collective_named(value.text, add_op(to.span)) = std::move(desc);
}

}  // namespace sluice::language
