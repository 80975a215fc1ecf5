// Nothing here may assume that the program verifies: this is how one reads a program that does not.
#include "compiler/views/pseudocode.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/text.h"
#include "compiler/plan.h"
#include "compiler/views/labels.h"
#include "compiler/views/literals.h"
#include "ir/protobuf.h"
#include "ir/user_blocks.h"
#include "program/spelling.h"
#include "sluice/inspect.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

using ir::Kind;
using BlockNames = std::unordered_set<std::string>;
using Operands = std::span<ir::Value* const>;

template <class Items, class Show>
std::string shown_list(const Items& items, Show show) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + show(item);
  return text;
}

std::string shown_name(const std::string& name) {
  return name.empty() ? "_" : spelled_operand(name);
}

enum class Style {
  kSource,    // It reads back as the same program.
  kAbridged,  // The same, except for large constants and faults.
  kPlan,      // With the ops, constants and nameless variables that passes make.
};

class Pseudocode {
 public:
  Pseudocode(const ir::Block& block, const Sites& sites, Style style, const BlockNames& blocks)
      : block_(block), sites_(sites), style_(style), blocks_(blocks) {}

  std::string run() && {
    const std::string results = block_.results.empty() ? "" : " " + ports(block_.results);
    braced("func " + spelled_callee(block_.name) + ports(block_.params) + results, block_.ops);
    return std::move(text_);
  }

 private:
  std::string fault(SiteId site, const std::string& cause) const {
    if (style_ == Style::kSource) throw InvalidProgram(sites_.message(site, "error", cause));
    return "<invalid: " + cause + ">";
  }

  std::string tensor(const ir::StoredTensor& value) const {
    if (style_ == Style::kPlan && value.type().is_scalar() && is_number(value.type().dtype())) {
      return to_string(value.values);
    }
    return tensor_literal(value, /*is_whole=*/style_ == Style::kSource);
  }

  std::string port(const ir::Port& one) const {
    std::string text = shown_name(one.value->text()) + " ";
    if (!one.fault.empty()) return text + fault(one.site, one.fault);
    text += type_text(one.type);
    if (const std::string& other = one.tied_to; !other.empty()) {
      text += " tied(" + (is_literal(other) ? in_backticks(other) : shown_name(other)) + ")";
    }
    if (one.optional) text += " optional";
    if (!one.initial.has_value()) return text;
    // The param gives the dtype.
    const bool is_plain = one.type.is_scalar() && one.initial.type() == one.type;
    return text + " = " +
           (is_plain && is_number(one.type.dtype()) ? number_text(one.initial.values)
                                                    : tensor(one.initial));
  }

  std::string ports(const std::vector<ir::Port>& all) const {
    constexpr size_t kLongestOnOneLine = 70;
    std::string text = shown_list(all, [&](const ir::Port& one) { return port(one); });
    if (text.size() <= kLongestOnOneLine) return "(" + text + ")";
    text = "(\n";
    for (const ir::Port& one : all) text += "    " + port(one) + ",\n";
    return text + ")";
  }

  // The variables that passes made are numbered as they appear.
  std::string name(const ir::Value* value) {
    if (value->is_literal() && value->literal.empty() && value->constant.has_value()) {
      return tensor(value->constant);
    }
    if (!value->text().empty() || value->is_literal() || style_ != Style::kPlan) {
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
    if (out.empty()) return name(op.ok) + " = try ";
    return out + ", " + name(op.ok) + (op.kind == Kind::kRecv ? " = " : " = try ");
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
    const bool is_plain = op.attributes.empty() && op.ok == nullptr && op.out.size() == 1;
    // The parser would fold an operator on literals, possibly in another dtype.
    const bool would_fold = style_ != Style::kPlan && op.text != "assign" &&
                            std::ranges::all_of(op.in, &ir::Value::is_literal);
    if (is_plain && !would_fold && op.in.size() == 2 && kInfix.contains(op.text)) {
      const std::string left = name(op.in[0]);
      return fmt::format("{} {} {}", left, kInfix.at(op.text), name(op.in[1]));
    }
    if (is_plain && !would_fold && op.in.size() == 1 && kPrefix.contains(op.text)) {
      return std::string(kPrefix.at(op.text)) + name(op.in[0]);
    }
    std::vector<std::string> parts;
    if (!op.in.empty()) parts.push_back(names(op.in));
    for (const auto& [key, value] : op.attributes) {
      parts.push_back(
          spelled_label(key) + ": " +
          (style_ == Style::kSource ? attribute_literal(value) : attribute_text(value)));
    }
    return (blocks_.contains(op.text) ? "kernel " : "") + spelled_callee(op.text) + "(" +
           join(parts) + ")";
  }

  std::string channel_type(const ir::Op& op) {
    const auto fixed = op.attributes.find("capacity");
    std::string capacity;
    if (fixed != op.attributes.end() && fixed->second.ints[0] > 0) {
      capacity = ", " + attribute_text(fixed->second);
    }
    if (const ir::Value* given = op.in.back(); !given->is_absent()) {
      // A link's literal capacity is checked at compile time, but an operand only at run time, so
      // keep the two apart.
      const bool stays_operand = op.kind == Kind::kLinkOpen && !given->literal.empty();
      capacity = ", " + (stays_operand ? in_backticks(given->literal) : name(given));
    }
    return "channel<" + shown_list(op.elements, type_text) + ">" + capacity;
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

  // For an op without regions: the right side of its assignment.
  std::string expression(const ir::Op& op) {
    const std::string_view kind = row_of(op.kind).name;
    switch (op.kind) {
      case Kind::kConstant:
        return tensor(op.value);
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
        return fmt::format("{} {}({})", kind, spelled_callee(op.text), names(op.in));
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
    if (!op.fault.empty()) return assigned + fault(op.site, op.fault);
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

  // The parser requires backticks where a loop reuses an enclosing loop's variable.
  std::string counters(Operands values) {
    const std::string text = shown_list(values, [&](const ir::Value* value) {
      const bool is_shared = std::ranges::count(counters_, value->variable) > 0;
      counters_.push_back(value->variable);
      return is_shared && style_ != Style::kPlan ? in_backticks(value->text()) : name(value);
    });
    return text + " = ";
  }

  // The first line of an op that has one region.
  std::string heading(const ir::Op& op) {
    if (op.kind == Kind::kScope) return targets(op) + (op.flag ? "scope cancel" : "scope");
    if (op.kind == Kind::kOnce) return "once " + name(op.in[0]);
    if (op.kind == Kind::kWhile) return op.in[0]->is_absent() ? "for" : "for " + name(op.in[0]);
    if (op.kind == Kind::kFor) {
      return "for " + (op.index == nullptr ? "" : counters({&op.index, 1})) + "range " +
             name(op.in[0]);
    }
    return "for " + (op.out.empty() ? "" : counters(op.out)) + "range <-" + name(op.in[0]) +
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
      const size_t outer = counters_.size();
      braced(heading(op), op.regions[0].ops);
      counters_.resize(outer);
    } else if (op.kind == Kind::kForget) {
      line("forget " + name(op.out[0]));
    } else if (op.kind != Kind::kKeep) {
      line(statement(op));
    }
  }

  const ir::Block& block_;
  const Sites& sites_;
  Style style_;
  const BlockNames& blocks_;
  std::map<const ir::Variable*, size_t> numbers_;
  std::vector<const ir::Variable*> counters_;  // Of the loops around this point.
  std::string text_;
  size_t depth_ = 0;
};

std::string shown_blocks(const ir::Module& module, const Sites& sites, Style style) {
  BlockNames names;
  for (const ir::Block& block : module.blocks) names.insert(block.name);
  std::string text;
  for (const ir::Block& block : module.blocks) {
    text += (text.empty() ? "" : "\n") + Pseudocode(block, sites, style, names).run();
  }
  return text;
}

}  // namespace

std::string pseudocode_of(const ir::Block& block, const Sites& sites) {
  return Pseudocode(block, sites, Style::kPlan, {}).run();
}

std::string source_text_of(const Program& program) {
  Sites sites(ProgramBody::of(program).source);
  return shown_blocks(ir::from_protobuf(sites), sites, Style::kSource);
}

std::string to_pseudocode(const Program& program) {
  const ProgramBody& body = ProgramBody::of(program);
  Sites sites(body.source);
  ir::Module module = ir::from_protobuf(sites);
  if (body.kernels) ir::add_user_blocks(module, sites, *body.kernels);
  return shown_blocks(module, sites, Style::kAbridged);
}

std::string to_optimized_pseudocode(const Program& program) {
  const Compiled compiled = compile(program, /*optimize=*/true);
  return shown_blocks(compiled.module, compiled.plan->sites, Style::kPlan);
}

}  // namespace sluice
