// Nothing here may assume that the program verifies: this is how one reads a program that does not.
#include "compiler/views/pseudocode.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/text.h"
#include "compiler/plan.h"
#include "compiler/views/labels.h"
#include "ir/protobuf.h"
#include "ir/user_blocks.h"
#include "sluice/inspect.h"

namespace sluice {
namespace {

using ir::Kind;
using Operands = std::span<ir::Value* const>;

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

std::string shown_fault(const std::string& fault) { return "<invalid: " + fault + ">"; }

std::string shown_tensor(const ir::StoredTensor& tensor) {
  constexpr int64_t kMostShownValues = 12;
  const Type type = tensor.type();
  if (type.shape().count() > kMostShownValues) {
    return to_string(type) + (tensor.fills ? "{all " + shown_tensor(tensor.values) + "}" : "{...}");
  }
  const std::string values = abridged(to_string(tensor.whole()));
  if (!type.is_scalar()) return fmt::format("{}({})", to_string(type.dtype()), values);
  return type.dtype() == DType::kString ? quote(values) : values;
}

std::string shown_port(const ir::Port& port) {
  const std::string name = shown_name(port.value->text()) + " ";
  if (!port.fault.empty()) return name + shown_fault(port.fault);
  return name + to_string(port.type) +
         (port.initial.has_value() ? " = " + shown_tensor(port.initial) : "");
}

std::string shown_ports(const std::vector<ir::Port>& ports) {
  constexpr size_t kLongestOnOneLine = 70;
  std::string text = shown_list(ports, shown_port);
  if (text.size() <= kLongestOnOneLine) return "(" + text + ")";
  text = "(\n";
  for (const ir::Port& port : ports) text += "    " + shown_port(port) + ",\n";
  return text + ")";
}

class Pseudocode {
 public:
  Pseudocode(const ir::Block& block, const Sites& sites, bool is_plan)
      : block_(block), sites_(sites), is_plan_(is_plan) {}

  std::string run() && {
    const std::string results = block_.results.empty() ? "" : " " + shown_ports(block_.results);
    braced("func " + shown_name(block_.name) + shown_ports(block_.params) + results, block_.ops);
    return std::move(text_);
  }

 private:
  // The variables that passes made are numbered as they appear.
  std::string name(const ir::Value* value) {
    if (value->is_literal() && value->literal.empty() && value->constant.has_value()) {
      return shown_tensor(value->constant);
    }
    if (!value->text().empty() || value->is_literal() || !is_plan_) {
      return shown_name(value->text());
    }
    return fmt::format("%{}", numbers_.try_emplace(value->variable, numbers_.size()).first->second);
  }

  std::string names(Operands values) {
    return shown_list(values, [&](const ir::Value* value) { return name(value); });
  }

  // The left side of an assignment, or nothing if there is no variable to assign.
  std::string targets(const ir::Op& op) {
    const std::string out = names(op.out);
    if (op.ok == nullptr) return out.empty() ? "" : out + " = ";
    if (op.kind == Kind::kSend || op.kind == Kind::kClose) return name(op.ok) + " = ";
    if (op.kind == Kind::kScope) return name(op.ok) + (out.empty() ? "" : ", " + out) + " = ";
    return (out.empty() ? "_" : out) + ", " + name(op.ok) + " = ";
  }

  std::string kernel(const ir::Op& op) {
    using Symbols = std::map<std::string_view, std::string_view>;
    static const Symbols kInfix = {{"add", "+"},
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
    static const Symbols kPrefix = {{"assign", ""}, {"neg", "-"}, {"logical_not", "!"}};
    if (op.attributes.empty() && op.in.size() == 2 && kInfix.contains(op.text)) {
      const std::string left = name(op.in[0]);
      return fmt::format("{} {} {}", left, kInfix.at(op.text), name(op.in[1]));
    }
    if (op.attributes.empty() && op.in.size() == 1 && kPrefix.contains(op.text)) {
      return std::string(kPrefix.at(op.text)) + name(op.in[0]);
    }
    std::vector<std::string> parts;
    if (!op.in.empty()) parts.push_back(names(op.in));
    for (const auto& [key, value] : op.attributes) {
      parts.push_back(shown_name(key) + ": " + attribute_text(value));
    }
    return shown_name(op.text) + "(" + join(parts) + ")";
  }

  std::string channel_type(const ir::Op& op) {
    const auto fixed = op.attributes.find("capacity");
    std::string capacity;
    if (fixed != op.attributes.end() && fixed->second.ints[0] > 0) {
      capacity = ", " + attribute_text(fixed->second);
    }
    if (!op.in.back()->is_absent()) capacity = ", " + name(op.in.back());
    return "channel<" + shown_list(op.elements, [](const Type& type) { return to_string(type); }) +
           ">" + capacity;
  }

  std::string channel(const ir::Op& op) {
    if (!op.over_list) return name(op.in[0]);
    return name(op.in[0]) + "[any" + (op.index == nullptr ? "" : " " + name(op.index)) + "]";
  }

  std::string collective(const ir::Op& op) {
    std::vector<std::string> parts{quote(op.text)};
    if (op.in.size() > 1) parts.push_back(names(Operands(op.in).subspan(1)));
    if (!op.in[0]->is_absent()) parts.push_back("root: " + name(op.in[0]));
    if (op.kind == Kind::kAllReduce) {
      const auto given = op.attributes.find("reduction");
      const auto reduction =
          static_cast<int>(given == op.attributes.end() ? 0 : given->second.ints[0]);
      parts.push_back("reduction: " + proto::Collective::Reduction_Name(reduction));
    }
    return fmt::format("{}({})", row_of(op.kind).name, join(parts));
  }

  // Of an op that holds no others: what follows the variables that it assigns.
  std::string expression(const ir::Op& op) {
    const std::string_view kind = row_of(op.kind).name;
    switch (op.kind) {
      case Kind::kConstant:
        return shown_tensor(op.value);
      case Kind::kKernel:
        return kernel(op);
      case Kind::kChannelCreate:
        return "make(" + channel_type(op) + ")";
      case Kind::kLinkOpen: {
        const bool sends = !op.in[0]->is_absent();
        return fmt::format("link({}, {}: {}, {})", quote(op.text), sends ? "to" : "from",
                           name(op.in[sends ? 0 : 1]), channel_type(op));
      }
      case Kind::kAllReduce:
      case Kind::kBroadcast:
      case Kind::kAllGather:
      case Kind::kBarrier:
        return collective(op);
      case Kind::kSend: {
        const std::string values = names(Operands(op.in).subspan(1));
        const bool is_bare = !op.flag && op.in.size() == 2;
        return channel(op) + " <- " + (is_bare ? values : (op.flag ? "copy(" : "(") + values + ")");
      }
      case Kind::kRecv:
        return "<-" + channel(op);
      case Kind::kClose:
        return "close(" + name(op.in[0]) + ")";
      case Kind::kGo:
      case Kind::kCall:
        return fmt::format("{} {}({})", kind, shown_name(op.text), names(op.in));
      case Kind::kSleep:
        return "sleep(" + name(op.in[0]) + " ms)";
      case Kind::kTicker:
        return "ticker(" + name(op.in[0]) + " ms)";
      case Kind::kFunction:
        return "<C++ at " + op.origin + ">";
      case Kind::kCheckSizes:
        return fmt::format("{}({}, {})", kind, name(op.in[0]), to_string(op.elements[0]));
      default:
        break;
    }
    std::vector<std::string> parts;
    if (!row_of(op.kind).text.empty()) parts.push_back(quote(op.text));
    if (!op.in.empty()) parts.push_back(names(op.in));
    return parts.empty() ? std::string(kind) : fmt::format("{}({})", kind, join(parts));
  }

  std::string statement(const ir::Op& op) {
    const std::string assigned = targets(op);
    if (!op.fault.empty()) return assigned + shown_fault(op.fault);
    if (op.parts.size() < 2) return assigned + expression(op);
    return fmt::format("{}{}  // {} at {}", assigned, expression(op), ir::call_label(op, sites_),
                       ir::call_places(op.site, op.parts, sites_));
  }

  std::string case_heading(const ir::Op& action) {
    const std::string what = action.kind == Kind::kDefault ? "default"
                             : action.kind == Kind::kSleep
                                 ? "case after(" + name(action.in[0]) + " ms)"
                                 : "case " + statement(action);
    return what + (action.when == nullptr ? "" : " if " + name(action.when)) + ":";
  }

  // Of an op that has one region.
  std::string heading(const ir::Op& op) {
    if (op.kind == Kind::kScope) return targets(op) + (op.flag ? "scope cancel" : "scope");
    if (op.kind == Kind::kOnce) return "once " + name(op.in[0]);
    if (op.kind == Kind::kWhile) return op.in[0]->is_absent() ? "for" : "for " + name(op.in[0]);
    if (op.kind == Kind::kFor) {
      return "for " + (op.index == nullptr ? "" : name(op.index) + " = ") + "range " +
             name(op.in[0]);
    }
    return "for " + targets(op) + "range <-" + name(op.in[0]) +
           (op.index == nullptr ? "" : " counting " + name(op.index));
  }

  void line(const std::string& text) { text_.append(2 * depth_, ' ').append(text) += '\n'; }

  void indented(const std::string& heading, const ir::Ops& ops, size_t skipped = 0) {
    line(heading);
    ++depth_;
    for (auto op = std::next(ops.begin(), skipped); op != ops.end(); ++op) add(*op);
    --depth_;
  }

  void braced(const std::string& heading, const ir::Ops& ops) {
    indented(heading + " {", ops);
    line("}");
  }

  void add(const ir::Op& op) {
    if (op.kind == Kind::kIfElse) {
      indented("if " + name(op.in[0]) + " {", op.regions[0].ops);
      if (!op.regions[1].ops.empty()) indented("} else {", op.regions[1].ops);
      line("}");
    } else if (op.kind == Kind::kSelect) {
      line(op.flag ? "select prioritized {" : "select {");
      for (const ir::Region& one : op.regions) indented(case_heading(one.ops.front()), one.ops, 1);
      line("}");
    } else if (!op.regions.empty()) {
      braced(heading(op), op.regions[0].ops);
    } else if (op.kind == Kind::kForget) {
      line("forget " + name(op.out[0]));
    } else if (op.kind != Kind::kKeep) {
      line(statement(op));
    }
  }

  const ir::Block& block_;
  const Sites& sites_;
  bool is_plan_;  // Otherwise a variable without a name is a fault of the program.
  std::map<const ir::Variable*, size_t> numbers_;
  std::string text_;
  size_t depth_ = 0;
};

std::string shown_blocks(const ir::Module& module, const Sites& sites, bool is_plan) {
  std::string text;
  for (const ir::Block& block : module.blocks) {
    text += (text.empty() ? "" : "\n") + Pseudocode(block, sites, is_plan).run();
  }
  return text;
}

}  // namespace

std::string pseudocode_of(const ir::Block& block, const Sites& sites) {
  return Pseudocode(block, sites, /*is_plan=*/true).run();
}

std::string to_pseudocode(const Program& program) {
  const ProgramBody& body = ProgramBody::of(program);
  Sites sites(body.source);
  ir::Module module = ir::from_protobuf(sites);
  if (body.kernels) ir::add_user_blocks(module, sites, *body.kernels);
  return shown_blocks(module, sites, /*is_plan=*/false);
}

std::string to_optimized_pseudocode(const Program& program) {
  const Compiled compiled = compile(program, /*optimize=*/true);
  return shown_blocks(compiled.module, compiled.plan->sites, /*is_plan=*/true);
}

}  // namespace sluice
