// Nothing here may assume that the program verifies: this is how one reads a program that does not.
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "base/text.h"
#include "compiler/views/labels.h"
#include "program/body.h"
#include "program/descs.h"
#include "sluice/error.h"
#include "sluice/inspect.h"

namespace sluice {
namespace {

template <class Items, class Show>
std::string shown_list(const Items& items, Show show) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + show(item);
  return text;
}

// In backticks if it could be mistaken for anything but one name or literal.
std::string shown_name(const std::string& name) {
  if (name.empty()) return "_";
  const bool is_number = name[0] == '-' || std::isdigit(static_cast<unsigned char>(name[0])) != 0;
  const auto is_plain = [&](unsigned char c) {
    return c >= 0x80 || std::isalnum(c) != 0 || c == '_' || c == '.' ||
           (is_number && (c == '-' || c == '+'));
  };
  if (std::ranges::all_of(name, is_plain)) return name;
  const std::string quoted = quote(name);
  return "`" + quoted.substr(1, quoted.size() - 2) + "`";
}

using ShownNames = google::protobuf::RepeatedPtrField<std::string>;

std::string shown_names(const ShownNames& names) { return shown_list(names, shown_name); }

std::string shown_invalid(const Error& error) { return fmt::format("<invalid: {}>", error.what()); }

std::string shown_type(const proto::Type& desc) {
  try {
    return to_string(from_desc(desc));
  } catch (const Error& error) {
    return shown_invalid(error);
  }
}

std::string shown_tensor(const proto::TensorDesc& desc) {
  constexpr int64_t kMostShownValues = 12;
  try {
    const Type type = checked_type(desc);
    const int64_t count = type.shape().count();
    if (count > kMostShownValues) {
      if (desc.ints_size() + desc.floats_size() + desc.strings_size() != 1) {
        return to_string(type) + "{...}";
      }
      proto::TensorDesc one = desc;
      one.clear_shape();
      return to_string(type) + "{all " + shown_tensor(one) + "}";
    }
    const std::string values = abridged(to_string(from_desc(desc)));
    if (!type.is_scalar()) return fmt::format("{}({})", to_string(type.dtype()), values);
    return type.dtype() == DType::kString ? quote(values) : values;
  } catch (const Error& error) {
    return shown_invalid(error);
  }
}

std::string shown_variable(const proto::VarDesc& desc) {
  return shown_name(desc.name()) + " " + shown_type(desc.type()) +
         (desc.has_initial() ? " = " + shown_tensor(desc.initial()) : "");
}

// The left side of an assignment, or nothing if there is no variable to assign.
std::string shown_targets(const ShownNames& out, const std::string& ok = "") {
  if (ok.empty()) return out.empty() ? "" : shown_names(out) + " = ";
  return (out.empty() ? "_" : shown_names(out)) + ", " + shown_name(ok) + " = ";
}

std::string shown_ok(const std::string& ok) { return ok.empty() ? "" : shown_name(ok) + " = "; }

std::string shown_kernel(const proto::Kernel& desc) {
  static const std::map<std::string_view, std::string_view> kInfix = {{"add", "+"},
                                                                      {"sub", "-"},
                                                                      {"mul", "*"},
                                                                      {"div", "/"},
                                                                      {"mod", "%"},
                                                                      {"equal", "=="},
                                                                      {"not_equal", "!="},
                                                                      {"less", "<"},
                                                                      {"less_equal", "<="},
                                                                      {"greater", ">"},
                                                                      {"greater_equal", ">="},
                                                                      {"logical_and", "&&"},
                                                                      {"logical_or", "||"}};
  static const std::map<std::string_view, std::string_view> kPrefix = {
      {"assign", ""}, {"neg", "-"}, {"logical_not", "!"}};
  if (desc.attrs().empty() && desc.args_size() == 2 && kInfix.contains(desc.type())) {
    return fmt::format("{} {} {}", shown_name(desc.args(0)), kInfix.at(desc.type()),
                       shown_name(desc.args(1)));
  }
  if (desc.attrs().empty() && desc.args_size() == 1 && kPrefix.contains(desc.type())) {
    return std::string(kPrefix.at(desc.type())) + shown_name(desc.args(0));
  }
  std::vector<std::string> parts;
  for (const auto& [name, value] : desc.attrs()) {
    try {
      parts.push_back(shown_name(name) + ": " + attribute_text(from_desc(value)));
    } catch (const Error& error) {
      parts.push_back(shown_name(name) + ": " + shown_invalid(error));
    }
  }
  std::ranges::sort(parts);  // A protobuf map has no order.
  if (!desc.args().empty()) parts.insert(parts.begin(), shown_names(desc.args()));
  return shown_name(desc.type()) + "(" + join(parts) + ")";
}

// `leading` is the function and its first arguments.
template <class Create>
std::string shown_create(const Create& desc, const std::string& leading) {
  std::string capacity = desc.capacity() > 0 ? ", " + std::to_string(desc.capacity()) : "";
  if (desc.has_capacity_from()) capacity = ", " + shown_name(desc.capacity_from());
  return fmt::format("{} = {}channel<{}>{})", shown_name(desc.out()), leading,
                     shown_list(desc.elements(), shown_type), capacity);
}

std::string shown_link(const proto::LinkOpen& desc) {
  return shown_create(
      desc, fmt::format("link({}, {}: {}, ", quote(desc.name()), desc.has_to() ? "to" : "from",
                        shown_name(desc.has_to() ? desc.to() : desc.from())));
}

std::string shown_collective(const proto::OpDesc& op) {
  const proto::Collective& desc = *collective_of(op);
  std::vector<std::string> parts{quote(desc.name())};
  if (!desc.values().empty()) parts.push_back(shown_names(desc.values()));
  if (!desc.root().empty()) parts.push_back("root: " + shown_name(desc.root()));
  if (op.has_all_reduce()) {
    parts.push_back("reduction: " + proto::Collective::Reduction_Name(desc.reduction()));
  }
  return shown_targets(desc.out()) + op_name(op) + "(" + join(parts) + ")";
}

template <class Send>
std::string shown_send(const Send& desc, bool is_copy) {
  std::string values = shown_names(desc.values());
  if (is_copy || desc.values_size() != 1) values = (is_copy ? "copy(" : "(") + values + ")";
  return shown_ok(desc.ok()) + shown_name(desc.channel()) + " <- " + values;
}

std::string shown_receive(const proto::ChannelRecv& desc) {
  return shown_targets(desc.out(), desc.ok()) + "<-" + shown_name(desc.channel());
}

std::string shown_case(const proto::SelectCase& desc) {
  std::string text = desc.has_default_() ? "default" : "case <invalid: no action>";
  if (desc.has_send()) text = "case " + shown_send(desc.send(), desc.is_copy());
  if (desc.has_recv()) text = "case " + shown_receive(desc.recv());
  if (desc.has_timeout()) text = "case after(" + shown_name(desc.timeout().ms()) + " ms)";
  return text + (desc.when().empty() ? "" : " if " + shown_name(desc.when())) + ":";
}

std::string shown_jump(proto::Jump jump) {
  if (jump == proto::BREAK) return "break";
  if (jump == proto::CONTINUE) return "continue";
  return jump == proto::RETURN ? "return" : "<invalid: no such jump>";
}

// An op that holds no others.
std::string shown_statement(const proto::OpDesc& op) {
  using Op = proto::OpDesc;
  switch (op.op_case()) {
    case Op::kConstant:
      return shown_name(op.constant().out()) + " = " + shown_tensor(op.constant().value());
    case Op::kKernel:
      return shown_targets(op.kernel().out(), op.kernel().ok()) + shown_kernel(op.kernel());
    case Op::kChannelCreate:
      return shown_create(op.channel_create(), "make(");
    case Op::kLinkOpen:
      return shown_link(op.link_open());
    case Op::kAllReduce:
    case Op::kBroadcast:
    case Op::kAllGather:
    case Op::kBarrier:
      return shown_collective(op);
    case Op::kChannelSend:
      return shown_send(op.channel_send(), op.channel_send().is_copy());
    case Op::kChannelRecv:
      return shown_receive(op.channel_recv());
    case Op::kChannelClose:
      return fmt::format("{}close({})", shown_ok(op.channel_close().ok()),
                         shown_name(op.channel_close().channel()));
    case Op::kGo:
      return fmt::format("go {}({})", shown_name(op.go().block()), shown_names(op.go().args()));
    case Op::kCall:
      return fmt::format("{}call {}({})", shown_targets(op.call().out()),
                         shown_name(op.call().block()), shown_names(op.call().args()));
    case Op::kJump:
      return shown_jump(op.jump());
    case Op::kSleep:
      return "sleep(" + shown_name(op.sleep().ms()) + " ms)";
    case Op::kPrint:
      return fmt::format("print({}{}{})", quote(op.print().label()),
                         op.print().values().empty() ? "" : ", ", shown_names(op.print().values()));
    case Op::kFail:
      return "fail(" + quote(op.fail().message()) + ")";
    default:
      return "<invalid: an empty op>";
  }
}

class Pseudocode {
 public:
  std::string of(const proto::ProgramDesc& program) && {
    for (const proto::BlockDesc& block : program.blocks()) {
      if (!text_.empty()) text_ += '\n';
      const std::string params = declarations(block.params());
      const std::string results =
          block.results().empty() ? "" : " " + declarations(block.results());
      braced("func " + shown_name(block.name()) + params + results, block.ops());
    }
    return std::move(text_);
  }

 private:
  using Ops = google::protobuf::RepeatedPtrField<proto::OpDesc>;

  static std::string declarations(const google::protobuf::RepeatedPtrField<proto::VarDesc>& all) {
    constexpr size_t kLongestOnOneLine = 70;
    std::string text = shown_list(all, shown_variable);
    if (text.size() <= kLongestOnOneLine) return "(" + text + ")";
    text = "(\n";
    for (const proto::VarDesc& variable : all) text += "    " + shown_variable(variable) + ",\n";
    return text + ")";
  }

  void line(const std::string& text) { text_.append(2 * depth_, ' ').append(text) += '\n'; }

  void indented(const std::string& heading, const Ops& ops) {
    line(heading);
    ++depth_;
    for (const proto::OpDesc& op : ops) add(op);
    --depth_;
  }

  void braced(const std::string& heading, const Ops& ops) {
    indented(heading + " {", ops);
    line("}");
  }

  void add(const proto::OpDesc& op) {
    if (op.has_scope()) {
      braced(op.scope().cancel() ? "scope cancel" : "scope", op.scope().ops());
    } else if (op.has_if_else()) {
      indented("if " + shown_name(op.if_else().cond()) + " {", op.if_else().then_ops());
      if (!op.if_else().else_ops().empty()) indented("} else {", op.if_else().else_ops());
      line("}");
    } else if (op.has_while_loop()) {
      const std::string& cond = op.while_loop().cond();
      braced(cond.empty() ? "for" : "for " + shown_name(cond), op.while_loop().ops());
    } else if (op.has_for_loop()) {
      const proto::ForLoop& loop = op.for_loop();
      braced("for " + shown_ok(loop.index()) + "range " + shown_name(loop.count()), loop.ops());
    } else if (op.has_for_each()) {
      const proto::ForEach& loop = op.for_each();
      braced(
          fmt::format("for {}range <-{}{}", shown_targets(loop.out()), shown_name(loop.channel()),
                      loop.index().empty() ? "" : " counting " + shown_name(loop.index())),
          loop.ops());
    } else if (op.has_select()) {
      line(op.select().prioritized() ? "select prioritized {" : "select {");
      for (const proto::SelectCase& one : op.select().cases()) indented(shown_case(one), one.ops());
      line("}");
    } else {
      line(shown_statement(op));
    }
  }

  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string to_pseudocode(const Program& program) {
  return Pseudocode().of(ProgramBody::of(program).source->desc);
}

}  // namespace sluice
