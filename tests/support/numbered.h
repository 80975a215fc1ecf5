// Ops on one line, with the values of each variable numbered in the order that they appear.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "ir/ir.h"

namespace sluice::ir {

class NumberedText {
 public:
  using NameOf = std::function<std::string(const Value*)>;

  explicit NumberedText(NameOf name_of) : name_of_(std::move(name_of)) {}

  std::string of(const Ops& ops) {
    std::string text;
    for (const Op& op : ops) text += (text.empty() ? "" : "; ") + of(op);
    return text;
  }

 private:
  // Each after a space.
  std::string of(const std::vector<Value*>& values) {
    std::string text;
    for (const Value* value : values) {
      if (value->is_literal()) {
        if (!value->is_absent()) text += " " + value->literal;
        continue;
      }
      std::vector<const Value*>& seen = seen_[name_of_(value)];
      const auto number = std::ranges::find(seen, value) - seen.begin();
      if (number == std::ssize(seen)) seen.push_back(value);
      text += " " + name_of_(value) + std::to_string(number);
    }
    return text;
  }

  std::string of(const Op& op) {
    const std::string in = of(op.in);
    std::vector<Value*> out;
    for_each_write(op, [&](Value* value) { out.push_back(value); });
    std::string text = out.empty() ? "" : of(out).substr(1) + " = ";
    text += (op.kind == Kind::kKernel ? op.text : std::string(row_of(op.kind).name)) + in;
    for (const Region& region : op.regions) {
      if (!region.arguments.empty()) text += " (" + of(region.arguments).substr(1) + ")";
      text += region.ops.empty() ? " {}" : " { " + of(region.ops) + " }";
    }
    return op.merged.empty() ? text : text + " ->" + of(op.merged);
  }

  NameOf name_of_;
  std::map<std::string, std::vector<const Value*>> seen_;
};

inline std::string numbered(const Ops& ops) {
  return NumberedText([](const Value* value) { return value->text(); }).of(ops);
}

}  // namespace sluice::ir
