#include <gtest/gtest.h>

#include <random>
#include <set>

#include "support/programs.h"

namespace sluice::text {
namespace {

testing::AssertionResult refused(const std::string& main, Names parts,
                                 const std::string& others = "") {
  return throws<InvalidProgram>([&] { program(main, others).check(); }, parts);
}

void accept(const std::string& main, const std::string& others = "") {
  EXPECT_NO_THROW(program(main, others).check()) << main;
}

const std::string kTaker = block("taker", param("x", "dtype: FLOAT32 shape: 3"));

TEST(VerifierTest, UnknownNamesComeWithTheNearestKnownOne) {
  EXPECT_TRUE(
      refused(set("batch", "1") + print({"btach"}), {"test.pbtxt:3:1: error", "\"batch\"?"}));
  EXPECT_TRUE(refused(go("takre"), {"unknown block", "\"taker\"?"}, kTaker));
  EXPECT_TRUE(refused(let("x", "cast", {"1"}, R"(attrs { key: "too" value { dtype: BOOL } })"),
                      {"unknown attribute", "\"to\"?"}));
  EXPECT_TRUE(refused(param("r", R"(resource: "nothing_like_it")"), {"unknown kind of resource"}));
  EXPECT_TRUE(throws<InvalidProgram>([] { Program::parse(block("mian", "")).check(); },
                                     {"no block named \"main\"", "\"mian\"?"}));
}

TEST(VerifierTest, AUseAfterAMovePointsAtBoth) {
  EXPECT_TRUE(
      refused(create("c", 1) + set("x", "1") + send("c", {"x"}) + print({"x"}) + print({"x"}),
              {"test.pbtxt:5:1: error: in block \"main\": \"x\" is used after it was moved",
               "test.pbtxt:6:1: error", "test.pbtxt:4:1: note: moved by this send"}));
  EXPECT_TRUE(refused(result("x") + create("c", 1) + set("x", "1") + send("c", {"x"}),
                      {"\"x\" is a result, but was moved"}));
  EXPECT_TRUE(refused(create("c") + set("x", "1") + send("c", {"x"}, R"(ok: "ok")") +
                          if_else("ok", jump("RETURN")) + print({"x"}),
                      {"used after it was moved"}));
}

TEST(VerifierTest, WithoutAPositionAnErrorHasTheOriginOrThePath) {
  const std::string nested = op("select", "cases { default {} " + print({"x"}) + "}");
  const auto check_binary = [](const std::string& main) {
    const auto binary = Program::Format::kBinary;
    Program::parse(program(main).serialize(binary), binary, "p.pb").check();
  };
  EXPECT_TRUE(throws<InvalidProgram>([&] { check_binary(print({}) + nested); },
                                     {"p.pb: main/ops[1]/cases[0]/ops[0]: error"}));
  EXPECT_TRUE(throws<InvalidProgram>(
      [&] { check_binary(R"(ops { print { values: "x" } origin: "train.cc:12" })"); },
      {"train.cc:12: error"}));
}

TEST(VerifierTest, PathsIgnoreValues) {
  EXPECT_TRUE(refused(if_else("true", set("x", "1")) + print({"x"}), {"\"x\" is not assigned"}));
  EXPECT_TRUE(refused(repeat("3", "") + print({"i"}), {"\"i\" is not assigned"}));
  EXPECT_TRUE(
      refused(op("while_loop", "cond: \"true\"" + set("x", "1")) + print({"x"}), {"\"x\""}));
  EXPECT_TRUE(refused(create("c") + drain("c", {"v"}, "") + print({"v"}), {"\"v\""}));
  accept(forever(set("x", "1") + jump("BREAK")) + print({"x"}));
  accept(if_else("true", set("x", "1"), op("fail", "")) + print({"x"}));
  accept(result("never") + forever(""));
  accept(result("never") + op("select", ""));
}

TEST(VerifierTest, KindDtypeAndRankAreFixedButSizesAreNot) {
  const std::string three = let("x", "fill", {"1.0", "3"});
  const std::string four = let("x", "fill", {"1.0", "4"});
  EXPECT_TRUE(refused(set("x", "1") + create("x"), {"\"x\" is INT64", "channel<INT64>"}));
  EXPECT_TRUE(refused(three + let("x", "reduce_sum", {"x"}), {"cannot be assigned FLOAT32"}));
  EXPECT_TRUE(refused(three + four + go("taker", {"x"}), {"FLOAT32[4]", "FLOAT32[3]"}, kTaker));
  EXPECT_TRUE(refused(three + let("y", "fill", {"1.0", "4"}) + let("z", "add", {"x", "y"}),
                      {"\"x\" is FLOAT32[3]", "\"y\" is FLOAT32[4]"}));
  accept(four + three + go("taker", {"x"}), kTaker);
  accept(
      four + set("y", "x") + forever(if_else("true", go("taker", {"y"})) + set("y", "x") + three),
      kTaker);
  EXPECT_TRUE(
      refused(four + forever(go("taker", {"x"}) + let("x", "neg", {"x"})), {"[4]"}, kTaker));
  accept(three + if_else("true", four, go("taker", {"x"})) + go("taker", {"x"}), kTaker);
  accept(four + forever(three + if_else("true", jump("BREAK")) + four) + go("taker", {"x"}),
         kTaker);
}

TEST(VerifierTest, ALiteralTakesTheDtypeOfItsPlaceOrIsRefused) {
  accept(result("x", "dtype: UINT8") + let("x", "add", {"255", "1"}));
  accept(create("c", 1, "dtype: FLOAT64") + send("c", {"1e300"}));
  EXPECT_TRUE(refused(result("x", "dtype: UINT8") + set("x", "256"), {"out of range for UINT8"}));
  EXPECT_TRUE(refused(create("c") + send("c", {"0.5"}), {"fraction", "channel \"c\""}));
  EXPECT_TRUE(refused(set("x", "1e39"), {"out of range for FLOAT32"}));
  EXPECT_TRUE(refused(set("x", "9223372036854775808"), {"out of range for INT64"}));
  EXPECT_TRUE(refused(set("x", "12abc"), {"not a number"}));
  EXPECT_TRUE(refused(if_else("1", print({})), {"cannot be BOOL"}));
  EXPECT_TRUE(refused(set("3", "1"), {"cannot name a variable"}));
}

TEST(VerifierTest, MalformedOpsAreRefused) {
  EXPECT_TRUE(refused("ops {}", {"empty"}));
  EXPECT_TRUE(refused(jump("BREAK"), {"not inside a loop"}));
  EXPECT_TRUE(refused(op("select", "cases { default {} } cases { default {} }"), {"one default"}));
  EXPECT_TRUE(refused(op("select", "cases { default {} is_copy: true }"), {"is_copy"}));
  EXPECT_TRUE(refused(create("c") + send("c", {"1", "2"}), {"has 1 value, not 2"}));
  EXPECT_TRUE(refused(create("c") + recv("c", {"x"}, R"(ok: "x")"), {"assigns \"x\" twice"}));
  EXPECT_TRUE(refused(set("c", "1") + close("c"), {"not a channel"}));
  EXPECT_TRUE(refused(go("taker"), {"1 param", "0 arguments"}, kTaker));
  EXPECT_TRUE(refused("", {"another block has this name"}, kTaker + kTaker));
  EXPECT_TRUE(refused(call("other"), {"cycle"}, block("other", call("main"))));
  accept(go("main"));
}

TEST(VerifierTest, OpsNestSixteenDeep) {
  std::string nested = print({});
  for (int depth = 0; depth < 16; ++depth) nested = scope(nested);
  accept(nested);
  EXPECT_TRUE(refused(scope(nested), {"nest more than 16"}));
}

TEST(VerifierTest, OneFaultGivesOneErrorAndLaterFaultsAreStillFound) {
  try {
    program(let("x", "ad", {"1", "2"}) + let("y", "neg", {"x"}) + print({"y"}) + go("nobody"))
        .check();
    FAIL();
  } catch (const InvalidProgram& error) {
    const std::string message = error.what();
    EXPECT_EQ(std::ranges::count(message, '\n'), 1) << message;
    EXPECT_NE(message.find("nobody"), std::string::npos);
  }
}

TEST(VerifierTest, AnEmptyListTakesItsTypeFromItsUse) {
  accept(let("all", "sequence_empty", {}) +
         repeat("2", create("c") + let("all", "sequence_insert", {"all", "c"})) +
         let("c", "sequence_at", {"all", "0"}) + close("c"));
}

// Writes random programs over a few variables while following, as sets of states, which of them
// hold a value. That is the format's rule stated directly, with no flow graph.
class RandomPaths {
 public:
  using States = std::set<unsigned>;

  explicit RandomPaths(unsigned seed) : random_(seed) {}

  struct Node {
    int kind;
    unsigned variable;
    std::vector<Node> body, other;
  };

  std::vector<Node> generate(int depth, bool in_loop) {
    std::vector<Node> nodes(random_() % 4);
    for (Node& node : nodes) {
      node.kind = static_cast<int>(random_() % (depth == 0 ? kIf : kKinds));
      if (!in_loop && (node.kind == kBreak || node.kind == kContinue)) node.kind = kSet;
      node.variable = random_() % 2;
      if (node.kind < kIf) continue;
      node.body = generate(depth - 1, in_loop || node.kind == kLoop || node.kind == kEndless);
      node.other = generate(depth - 1, in_loop);
    }
    return nodes;
  }

  static std::string write(const std::vector<Node>& nodes) {
    std::string text;
    for (const Node& node : nodes) {
      const std::string name = "v" + std::to_string(node.variable);
      const std::string body = write(node.body);
      const std::string other = write(node.other);
      const std::string cases = "cases { send { channel: \"c\" values: \"" + name + "\" } " + body +
                                "} cases { default {} " + other + "}";
      const std::vector<std::string> forms{
          set(name, "1"),    print({name}),    send("c", {name}),
          jump("BREAK"),     jump("CONTINUE"), if_else("true", scope(body), scope(other)),
          repeat("1", body), forever(body),    op("select", cases)};
      text += forms[node.kind];
    }
    return text;
  }

  States follow(const std::vector<Node>& nodes, States states, States& broke, States& continued) {
    for (const Node& node : nodes) {
      const unsigned bit = 1U << node.variable;
      States changed;
      for (const unsigned state : states) {
        changed.insert(node.kind == kSet ? state | bit : state & ~bit);
        const bool reads = node.kind == kRead || node.kind == kMove || node.kind == kSelect;
        if (reads && (state & bit) == 0) valid = false;
      }
      if (node.kind == kSet || node.kind == kMove) states = changed;
      if (node.kind == kBreak) broke.merge(std::exchange(states, {}));
      if (node.kind == kContinue) continued.merge(std::exchange(states, {}));
      if (node.kind == kIf || node.kind == kSelect) {
        States taken = follow(node.body, node.kind == kIf ? states : changed, broke, continued);
        states = follow(node.other, states, broke, continued);
        states.merge(taken);
      }
      if (node.kind != kLoop && node.kind != kEndless) continue;
      States left;
      for (States before; before != states;) {
        before = states;
        states.merge(follow(node.body, before, left, states));
      }
      if (node.kind == kEndless) states.clear();
      states.merge(left);
    }
    return states;
  }

  bool valid = true;

 private:
  enum { kSet, kRead, kMove, kBreak, kContinue, kIf, kLoop, kEndless, kSelect, kKinds };
  std::mt19937 random_;
};

TEST(VerifierTest, AcceptsExactlyTheProgramsInWhichEveryPathHasItsValues) {
  int valid = 0;
  for (unsigned seed = 0; seed < 600; ++seed) {
    RandomPaths paths(seed);
    const auto nodes = paths.generate(3, false);
    RandomPaths::States unused;
    paths.follow(nodes, {3}, unused, unused);
    const std::string main = create("c") + set("v0", "0") + set("v1", "0") + paths.write(nodes);
    EXPECT_EQ(!refused(main, {"moved"}), paths.valid) << "seed " << seed << "\n" << main;
    valid += paths.valid ? 1 : 0;
  }
  EXPECT_GT(valid, 100);
  EXPECT_LT(valid, 550);
}

}  // namespace
}  // namespace sluice::text
