// Short ways to write strings, and programs that have them.
#pragma once

#include <gmock/gmock.h>

#include "sluice/executor.h"
#include "support/kernel_call.h"
#include "support/programs.h"

namespace sluice {

using Strings = std::vector<std::string>;

inline Tensor texts(const Strings& all) { return {{std::ssize(all)}, all}; }
inline Tensor int64s(const std::vector<int64_t>& all) { return {{std::ssize(all)}, all}; }

inline Strings strings_in(const Tensor& tensor) {
  return {tensor.values<std::string>().begin(), tensor.values<std::string>().end()};
}

namespace text {

inline std::string string(const std::string& out, const std::string& value) {
  return op("constant", each("out", {out}) + " value { dtype: STRING strings: '" + value + "' }");
}
inline std::string attr(const std::string& name, const std::string& value) {
  return " attrs { key: '" + name + "' value { " + value + " } }";
}
inline std::string apply(const std::string& kernel, Names args, const std::string& more = "") {
  return op("kernel", each("type", {kernel}) + each("args", args) + more);
}

inline std::string printed_by(const Program& program, const ExecutorOptions& options = {}) {
  std::string printed;
  const auto on_print = [&](std::string_view line) { printed.append(line) += '\n'; };
  Executor(options).run(program, {}, {.on_print = on_print});
  return printed;
}

}  // namespace text
}  // namespace sluice
