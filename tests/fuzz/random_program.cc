// Every block begins by assigning the same variables, and assigns one again as soon as it has moved
// it, so any statement is valid anywhere. A block starts only later ones, and every loop counts.
#include "fuzz/random_program.h"

#include <fmt/core.h>

#include <functional>
#include <random>
#include <vector>

#include "support/programs.h"

namespace sluice::text {
namespace {

struct Element {
  std::string variable;
  std::string type;
  std::string renewal;  // Assigns the variable from nothing.
};

// A channel variable, with the variables that its messages come from and go to.
struct Carrier {
  std::string name;
  std::vector<Element> elements;

  std::string join(const std::function<std::string(const Element&)>& part) const {
    std::string text;
    for (const Element& element : elements) text += part(element);
    return text;
  }
  std::string element_types() const {
    return join([](const Element& element) { return " elements { " + element.type + " }"; });
  }
  std::string declared() const { return param(name, "channel {" + element_types() + " }"); }
  std::string renewals() const { return join(&Element::renewal); }
  std::string values(const std::string& field) const {
    return join([&](const Element& element) { return each(field, {element.variable}); });
  }
  std::string fields(const std::string& field) const {
    return each("channel", {name}) + values(field);
  }
  bool can_copy() const { return name != "tables"; }
};

class RandomProgram {
 public:
  explicit RandomProgram(uint64_t seed) : random_(seed), blocks_(1 + below(3)) {}

  std::string text(bool has_partners_for_numbers) {
    std::string text;
    for (block_ = 0; block_ < blocks_; ++block_) {
      std::string body = result("n") + result("x", kFloats) + result("l", list_.type);
      body += block_ == 0 ? number_.renewal + floats_.renewal : param("n") + param("x", kFloats);
      for (const Carrier& carrier : carriers_) {
        body += block_ == 0 ? creation(carrier) : carrier.declared();
      }
      body += set("ok", "true") + string_.renewal + list_.renewal + table_.renewal;
      text += block(name_of(block_), body + statements(0, 3 + below(5)));
    }
    for (const Carrier& carrier : carriers_) {
      if (carrier.name == "numbers" && !has_partners_for_numbers) continue;
      const std::string give = op("channel_send", carrier.fields("values") + R"( ok: "ok")");
      text += block("give_" + carrier.name, carrier.declared() + carrier.renewals() + give) +
              block("take_" + carrier.name, carrier.declared() + recv(carrier.name, {}));
    }
    return text + block("doomed", sleep("0") + fail_with("planned"));
  }

 private:
  int below(size_t bound) { return static_cast<int>(random_() % bound); }
  std::string one_of(Names choices) { return choices.begin()[below(choices.size())]; }
  const Carrier& any_carrier() { return carriers_[below(carriers_.size())]; }
  static std::string name_of(int block) { return block == 0 ? "main" : fmt::format("b{}", block); }

  std::string creation(const Carrier& carrier) {
    return op("channel_create",
              each("out", {carrier.name}) + carrier.element_types() +
                  one_of({"", " capacity: 1", " capacity: 3", R"( capacity_from: "2")"}));
  }

  std::string statements(int depth, int count) {
    constexpr int kDeepest = 3;
    std::string text;
    for (int i = 0; i < count; ++i) {
      const int kind = below(depth < kDeepest ? 10 : 6);
      text += kind < 3   ? computation()
              : kind < 5 ? transfer()
              : kind < 6 ? start_or_leave()
              : kind < 7 ? selection(depth + 1)
                         : control(depth + 1);
    }
    return text;
  }
  std::string body(int depth) { return statements(depth, below(4)); }

  // Each has a name of its own, so a block that runs twice at once may only swap its partners.
  std::string link_to_itself() {
    const std::string link =
        each("name", {fmt::format("link{}", links_++)}) + " elements { " + kInt + " }";
    return op("link_open", link + R"( out: "near" to: "0")") + send("near", {"5"}) +
           op("link_open", link + R"( out: "far" from: "0")") + recv("far", {"n"});
  }

  std::string computation() {
    const std::string soft = R"( ok: "ok")";
    return one_of({
        let("n", "add", {"n", "1"}) + let("ok", "less", {"n", "4"}),
        let("n", "div", {"7", "n"}, soft),
        let("n", "mod", {"n", "3"}) + let("x", "fill", {"0.5", "n"}, soft),
        let("x", "mul", {"x", "-2"}),
        let("y", "assign", {"x"}) + let("x", "add", {"x", "y"}),
        op("constant",
           R"(out: "x" value { dtype: FLOAT32 shape: 4 floats: [-0.0, nan, -inf, 1e-40] })"),
        op("constant", R"(out: "x" value { dtype: FLOAT32 shape: 1 raw: "\000\001\377\177" })"),
        let("l", "sequence_insert", {"l", "x"}),
        let("x", "sequence_at", {"l", "n"}, soft),
        let("x", "concat_from_sequence", {"l"},
            soft + R"( attrs { key: "axis" value { ints: -1 } })"),
        let("row", "sparse_pull", {"t", "n"}, soft),
        R"(ops { print { label: "\"é\\\n" values: ["n", "x", "s", "l"] } origin: "a.cc:1" })",
        sleep(one_of({"0", "0.01"})),
        op(one_of({"all_reduce", "broadcast"}),
           R"(name: "both" values: ["x", "n"] out: ["x", "n"])"),
        op("all_gather", R"(name: "all" values: "x" out: "x")") + op("barrier", R"(name: "rest")"),
        link_to_itself(),
        op("ticker", R"(out: "ticks" ms: "0.01")") + recv("ticks", {}),
        let("n", "channel_length", {"numbers"}) + let("room", "channel_capacity", {"numbers"}) +
            let("ok", "channel_equal", {"numbers", "numbers"}),
    });
  }

  // The fields of a send, and what must follow it.
  std::pair<std::string, std::string> copy_or_move(const Carrier& carrier) {
    if (carrier.can_copy() && below(2) == 0) return {" is_copy: true ", ""};
    return {" ", carrier.renewals()};
  }
  std::string maybe_ok() { return below(6) == 0 ? "" : R"( ok: "ok")"; }

  std::string transfer() {
    const Carrier& carrier = any_carrier();
    const int kind = below(12);
    if (kind == 0) return creation(carrier);
    if (kind == 1) return op("channel_close", each("channel", {carrier.name}) + maybe_ok());
    const bool sends = kind % 2 == 0;
    const std::string partner =
        below(20) == 0 ? "" : go((sends ? "take_" : "give_") + carrier.name, {carrier.name});
    const std::string fields = carrier.fields(sends ? "values" : "out") + maybe_ok();
    if (!sends) return partner + op("channel_recv", fields);
    const auto [mode, after] = copy_or_move(carrier);
    return partner + op("channel_send", fields + mode) + after;
  }

  std::string selection(int depth, bool is_one_op = false) {
    std::string before;
    std::string cases = one_of({"", "prioritized: true "});
    for (int i = below(4); i > 0; --i) {
      const Carrier& carrier = any_carrier();
      const bool over_list = !is_one_op && below(3) == 0;
      const std::string list = fmt::format("list{}", lists_++);
      if (over_list) before += let(list, "sequence_construct", {carrier.name, carrier.name});
      const auto action = [&](const std::string& kind, const std::string& field) {
        if (!over_list) return kind + " {" + carrier.fields(field) + maybe_ok() + " } ";
        return kind + "_any {" + each("channels", {list}) + R"( index: "i")" +
               carrier.values(field) + maybe_ok() + " } ";
      };
      cases += "cases { " + one_of({"", R"(when: "ok" )"});
      if (below(2) == 0) {
        cases += action("recv", "out");
      } else {
        cases += action("send", "values");
        const auto [mode, after] = copy_or_move(carrier);
        cases += mode + after;
      }
      cases += body(depth) + "}\n";
    }
    cases += "cases { " + one_of({"default {} ", R"(timeout { ms: "0.02" } )"});
    return before + op("select", cases + body(depth) + "}");
  }

  std::string start_or_leave() {
    if (block_ + 1 < blocks_ && below(4) > 0) {
      std::string fields = each("block", {name_of(block_ + 1 + below(blocks_ - block_ - 1))}) +
                           each("args", {"n", "x"});
      for (const Carrier& carrier : carriers_) fields += each("args", {carrier.name});
      return below(2) == 0 ? op("go", fields) : op("call", fields + each("out", {"n", "x", "l"}));
    }
    const std::string leave = below(8) == 0 ? op("fail", R"(message: "planned")")
                              : loops_ > 0  ? jump(one_of({"BREAK", "CONTINUE", "RETURN"}))
                                            : jump("RETURN");
    return let("ok", "equal", {"n", one_of({"1", "2", "3"})}) + if_else("ok", leave);
  }

  // What the body moves is gone after a failure, so those variables are assigned again, unless the
  // body only computes.
  std::string contained(int depth) {
    const bool computes = below(2) == 0;
    const auto part = [&] { return computes ? computation() : body(depth); };
    std::string inside = part();
    inside += one_of(
        {"", let("n", "div", {"7", "0"}), go("doomed", {}), fail_with("planned", {"n", "x"})});
    inside += part();
    std::string after = print({"ok", "why"});
    for (const Carrier& carrier : carriers_) after += computes ? "" : carrier.renewals();
    return op("scope", R"(ok: "ok" error: "why" )" + one_of({"", "cancel: true "}) + inside) +
           after;
  }

  std::string control(int depth) {
    const int kind = below(9);
    if (kind >= 7) return contained(depth);
    if (kind < 2) return scope(body(depth), kind == 1);
    if (kind == 2) {
      const std::string then_op = scope(body(depth));
      const std::string else_op = below(2) == 0 ? selection(depth, true) : "";
      return if_else("ok", then_op, else_op);
    }
    ++loops_;
    const std::string turn = body(depth);
    --loops_;
    if (kind == 3) return repeat(one_of({"0", "2", "3"}), turn);
    const std::string left = fmt::format("left{}", depth);
    const std::string more = fmt::format("more{}", depth);
    const std::string start = set(left, "2") + set(more, "true");
    const std::string count = let(left, "sub", {left, "1"}) + let(more, "greater", {left, "0"});
    if (kind == 4) return start + op("while_loop", each("cond", {more}) + count + turn);
    if (kind == 5) return start + forever(count + if_else(more, sleep("0"), jump("BREAK")) + turn);
    // The loop keeps to the channel that it began with, which is closed.
    const Carrier& carrier = any_carrier();
    return op("channel_create",
              each("out", {carrier.name}) + carrier.element_types() + " capacity: 2") +
           repeat("2", call("give_" + carrier.name, {carrier.name})) + close(carrier.name) +
           op("for_each", carrier.fields("out") + R"( index: "i" )" + creation(carrier) + turn);
  }

  const Element number_{"n", kInt, set("n", "1")};
  const Element floats_{"x", kFloats, let("x", "fill", {"1.5", "300"})};
  const Element string_{"s", "dtype: STRING",
                        op("constant", R"(out: "s" value { dtype: STRING strings: "ä\tb" })")};
  const Element list_{"l", "list { " + kFloats + " }",
                      let("item", "fill", {"2.5", "1"}) + let("l", "sequence_construct", {"item"})};
  const Element table_{"t", R"(resource: "sparse_table")", let("t", "sparse_table", {})};
  const std::vector<Carrier> carriers_{
      {"numbers", {number_}},
      {"signals", {}},
      {"tensors", {floats_, string_}},
      {"lists", {list_, {"numbers", kInts, create("numbers", 1)}}},
      {"tables", {table_}},
  };

  std::mt19937_64 random_;
  const int blocks_;
  int block_ = 0;
  int links_ = 0;
  int lists_ = 0;
  int loops_ = 0;  // Around the statement at hand.
};

}  // namespace
}  // namespace sluice::text

std::string sluice::fuzz::random_program(uint64_t seed) {
  return text::RandomProgram(seed).text(true);
}

std::string sluice::fuzz::random_program_without_partners(uint64_t seed) {
  return text::RandomProgram(seed).text(false);
}
