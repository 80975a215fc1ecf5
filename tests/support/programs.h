// Small text programs for tests, without the boilerplate.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <initializer_list>
#include <string>

#include "sluice/error.h"
#include "sluice/program.h"

namespace sluice::text {

inline const std::string kInt = "dtype: INT64";
inline const std::string kFloats = "dtype: FLOAT32 shape: -1";
inline const std::string kInts = "channel { elements { dtype: INT64 } }";

using Names = std::initializer_list<std::string>;

inline std::string each(const std::string& field, Names values) {
  std::string result;
  for (const std::string& value : values) result += " " + field + ": \"" + value + "\"";
  return result;
}

inline std::string param(const std::string& name, const std::string& type = kInt) {
  return "params { name: \"" + name + "\" type { " + type + " } }\n";
}
inline std::string result(const std::string& name, const std::string& type = kInt) {
  return "results { name: \"" + name + "\" type { " + type + " } }\n";
}
inline std::string block(const std::string& name, const std::string& body) {
  return "blocks { name: \"" + name + "\"\n" + body + "}\n";
}

inline std::string op(const std::string& kind, const std::string& fields) {
  return "ops { " + kind + " { " + fields + " } }\n";
}
inline std::string let(const std::string& out, const std::string& kernel, Names args,
                       const std::string& more = "") {
  return op("kernel", each("type", {kernel}) + each("args", args) + each("out", {out}) + more);
}
inline std::string set(const std::string& out, const std::string& value) {
  return let(out, "assign", {value});
}
inline std::string create(const std::string& out, int capacity = 0,
                          const std::string& element = kInt) {
  return op("channel_create", each("out", {out}) + " elements { " + element +
                                  " } capacity: " + std::to_string(capacity));
}
inline std::string send(const std::string& channel, Names values, const std::string& more = "") {
  return op("channel_send", each("channel", {channel}) + each("values", values) + " " + more);
}
inline std::string recv(const std::string& channel, Names out, const std::string& more = "") {
  return op("channel_recv", each("channel", {channel}) + each("out", out) + " " + more);
}
inline std::string close(const std::string& channel) {
  return op("channel_close", each("channel", {channel}));
}
inline std::string go(const std::string& name, Names args = {}) {
  return op("go", each("block", {name}) + each("args", args));
}
inline std::string call(const std::string& name, Names args = {}, Names out = {}) {
  return op("call", each("block", {name}) + each("args", args) + each("out", out));
}
inline std::string repeat(const std::string& count, const std::string& body) {
  return op("for_loop", each("count", {count}) + " index: \"i\"\n" + body);
}
inline std::string forever(const std::string& body) { return op("while_loop", body); }
inline std::string drain(const std::string& channel, Names out, const std::string& body) {
  return op("for_each", each("channel", {channel}) + each("out", out) + "\n" + body);
}
inline std::string scope(const std::string& body, bool cancel = false) {
  return op("scope", (cancel ? "cancel: true\n" : "\n") + body);
}
// It writes "ok" and "why".
inline std::string contain(const std::string& body) {
  return op("scope", "ok: \"ok\" error: \"why\"\n" + body);
}
inline std::string fail_with(const std::string& message, Names values = {}) {
  return op("fail", each("message", {message}) + each("values", values));
}
inline std::string sleep(const std::string& ms) { return op("sleep", each("ms", {ms})); }
inline std::string jump(const std::string& kind) { return "ops { jump: " + kind + " }\n"; }
inline std::string print(Names values) { return op("print", each("values", values)); }
// Each branch is a single op.
inline std::string if_else(const std::string& cond, const std::string& then_op,
                           const std::string& else_op = "") {
  return op("if_else",
            each("cond", {cond}) + " then_" + then_op + (else_op.empty() ? "" : "else_" + else_op));
}

inline Program program(const std::string& main, const std::string& others = "") {
  return Program::parse(block("main", main) + others, Program::Format::kText, "test.pbtxt");
}

// Whether `action` throws an E whose message has all of `parts`.
template <class E, class Action>
testing::AssertionResult throws(const Action& action, Names parts) {
  try {
    action();
  } catch (const E& error) {
    for (const std::string& part : parts) {
      if (std::string(error.what()).find(part) == std::string::npos) {
        return testing::AssertionFailure() << "no '" << part << "' in: " << error.what();
      }
    }
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace sluice::text
