// What the format promises, beyond the conformance cases.
#include "executor/fixture.h"

namespace sluice::text {
namespace {

class SemanticsTest : public OnWorkers {};
INSTANTIATE_TEST_SUITE_P(Workers, SemanticsTest, testing::Values(1, 2, 4));

TEST(ScalarTest, ScalarInstructionsAgreeWithTensorKernels) {
  const std::vector<std::pair<std::string, std::vector<std::string>>> samples{
      {"UINT8", {"1", "200", "255"}},
      {"INT32", {"-2147483648", "-1", "7", "2147483647"}},
      {"INT64", {"-9223372036854775808", "-1", "7", "4294967297"}},
      {"FLOAT32", {"-0.0", "0.1", "3e38", "-7.5"}},
      {"FLOAT64", {"0", "0.1", "1e308", "-7.5"}}};
  Executor executor({.workers = 1});
  for (const auto& [dtype, values] : samples) {
    std::string body = param("a", "dtype: " + dtype) + param("b", "dtype: " + dtype) +
                       let("as", "fill", {"a", "1"}) + let("bs", "fill", {"b", "1"});
    const auto both = [&](const std::string& out, const std::string& kernel, Names scalars,
                          Names tensors, const std::string& more = "") {
      body += let(out, kernel, scalars, more) + let(out + "s", kernel, tensors, more) +
              let(out + "f", "fill", {out, "1"}) + print({out + "f"}) + print({out + "s"});
    };
    for (const char* kernel : {"add", "sub", "mul", "div", "mod", "equal", "not_equal", "less",
                               "less_equal", "greater", "greater_equal"}) {
      both(kernel, kernel, {"a", "b"}, {"as", "bs"});
    }
    both("neg", "neg", {"a"}, {"as"});
    for (const std::string to : {"BOOL", "UINT8", "INT32", "INT64", "FLOAT32", "FLOAT64"}) {
      both(to, "cast", {"div"}, {"divs"}, "attrs { key: \"to\" value { dtype: " + to + " } }");
    }
    std::string main;
    for (const std::string& a : values) {
      for (const std::string& b : values) main += call("both", {a, b});
    }
    std::vector<std::string> lines;
    executor.run(program(main, block("both", body)), {},
                 {.on_print = [&](std::string_view line) { lines.emplace_back(line); }});
    ASSERT_EQ(lines.size(), values.size() * values.size() * 36);
    for (size_t i = 0; i < lines.size(); i += 2) EXPECT_EQ(lines[i], lines[i + 1]) << dtype << i;
  }
}

TEST_P(SemanticsTest, AClosedChannelGivesZerosOfEveryKind) {
  const std::string elements =
      "elements { dtype: FLOAT32 shape: [2, -1] } elements { dtype: INT32 shape: 2 } "
      "elements { dtype: STRING } elements { list { dtype: BOOL } } elements { " +
      kInts + " }";
  EXPECT_EQ(run(op("channel_create", "out: \"c\" " + elements) + close("c") +
                recv("c", {"open", "fixed", "text", "list", "inner"}, R"(ok: "ok")") +
                recv("inner", {"x"}, R"(ok: "inner_ok")") +
                print({"open", "fixed", "text", "list", "ok", "inner_ok"})),
            "[] [0, 0]  [] false false");
}

TEST_P(SemanticsTest, ForEachKeepsToItsChannelAndLeavesItsVariableWhenItEnds) {
  EXPECT_EQ(run(create("c", 2, kFloats) + let("x", "fill", {"5.0", "1"}) +
                send("c", {"x"}, "is_copy: true") + let("x", "neg", {"x"}) + send("c", {"x"}) +
                close("c") + let("v", "fill", {"0.0", "0"}) +
                drain("c", {"v"}, create("c", 0, kFloats) + print({"v"})) + print({"v"})),
            "[5]; [-5]; [-5]");
}

TEST_P(SemanticsTest, ALoopReadsItsCountOnceAndIgnoresChangesToItsIndex) {
  EXPECT_EQ(run(set("n", "3") + repeat("n", print({"i"}) + set("i", "9") + set("n", "0")) +
                repeat("-1", print({"n"}))),
            "0; 1; 2");
}

TEST_P(SemanticsTest, ASleepOfNoTimeGoesOn) {
  EXPECT_EQ(run(scope(go("brief") + go("brief") + sleep("-3")) + print({"2"}),
                block("brief", sleep("0") + print({"1"}))),
            "1; 1; 2");
}

TEST_P(SemanticsTest, AFailedKernelLeavesZerosOfTheDeclaredSizes) {
  EXPECT_EQ(
      run(result("r", "dtype: INT64 shape: 2") + let("r", "fill", {"1", "-2"}, R"( ok: "ok")")),
      "r = [0, 0]");
}

TEST_P(SemanticsTest, LeavingAScopeByAJumpWaitsOrCancels) {
  const std::string late = block("late", sleep("1") + print({"1"}));
  EXPECT_EQ(run(forever(scope(scope(go("late") + jump("BREAK")))) + print({"2"}), late), "1; 2");
  EXPECT_EQ(run(repeat("2", scope(go("spin") + jump("CONTINUE"), true)) + print({"2"}), kSpin),
            "2");
  EXPECT_EQ(
      run(call("early") + print({"2"}), late + block("early", scope(go("late") + jump("RETURN")))),
      "1; 2");
}

TEST_P(SemanticsTest, CancellingReachesBlocksInInnerScopesAndTransfersNothing) {
  const std::string nest = block("nest", param("c", kInts) + param("started", kInts) +
                                             scope(go("count", {"c", "9"}) + go("spin") +
                                                   go("again") + send("started", {"1"})));
  EXPECT_EQ(run(create("c") + create("started") +
                    scope(go("nest", {"c", "started"}) + recv("started", {}), true) +
                    op("select", R"(cases { recv { channel: "c" } )" + print({"1"}) +
                                     "} cases { default {} " + print({"2"}) + "}"),
                nest + kCount + kSpin + block("again", go("again"))),
            "2");
}

TEST_P(SemanticsTest, TheEarliestTimeoutWinsAndADefaultBeatsThemAll) {
  const auto timeout = [](const std::string& ms) {
    return "cases { timeout { ms: \"" + ms + "\" } " + print({ms}) + "}";
  };
  EXPECT_EQ(run(op("select", timeout("1e30") + timeout("2") + timeout("1"))), "1");
  EXPECT_EQ(run(op("select", timeout("-1") + "cases { default {} " + print({"7"}) + "}")), "7");
}

TEST_P(SemanticsTest, FixedSizesAreCheckedAtRunTimeUnlessTheCaseIsDisabled) {
  const std::string start =
      set("n", "2") + let("x", "fill", {"1.0", "n"}) + create("c", 1, "dtype: FLOAT32 shape: 3");
  EXPECT_TRUE(
      ends_with<RunError>(start + send("c", {"x"}), "", {"\"x\"", "\"c\"", "[2], not [3]"}));
  EXPECT_TRUE(ends_with<RunError>(result("x", "dtype: FLOAT32 shape: 3") + start, "", {"result"}));
  EXPECT_EQ(run(start + op("select", R"(cases { send { channel: "c" values: "x" } when: "false" }
                                        cases { default {} )" +
                                         print({"x"}) + "}")),
            "[1, 1]");
}

TEST_P(SemanticsTest, AMovingSendThatLosesASelectArrivesExactlyOnceWhenTriedAgain) {
  const std::string retry = forever(op("select", R"(cases { send { channel: "c" values: "x" } )" +
                                                     jump("BREAK") + "} cases { default {} }"));
  const std::string sender =
      block("sender", param("c", "channel { elements { " + kFloats + " } }") +
                          repeat("3", let("x", "fill", {"2.0", "i"}) + retry) + close("c"));
  EXPECT_EQ(run(create("c", 0, kFloats) + go("sender", {"c"}) +
                    drain("c", {"x"}, print({"x"}) + sleep("0.2")),
                sender),
            "[]; [2]; [2, 2]");
}

TEST_P(SemanticsTest, ClosingWakesSendersReceiversAndSelectsAndNoLostSendSucceeds) {
  const std::string head = param("c", kInts) + param("oks", "channel { elements { dtype: BOOL } }");
  const std::string report = send("oks", {"ok"});
  const auto select = [](const std::string& action) {
    return op("select", "cases { " + action + R"( channel: "c" ok: "ok" } })");
  };
  const std::string others = block("sender", head + send("c", {"1"}, R"(ok: "ok")") + report) +
                             block("receiver", head + recv("c", {}, R"(ok: "ok")") + report) +
                             block("offers", head + select(R"(send { values: "1")") + report) +
                             block("asks", head + select("recv {") + report);
  EXPECT_EQ(run(create("a") + create("b") + create("oks", 4, "dtype: BOOL") +
                    scope(go("sender", {"a", "oks"}) + go("offers", {"a", "oks"}) +
                          go("receiver", {"b", "oks"}) + go("asks", {"b", "oks"}) + sleep("1") +
                          close("a") + close("b")) +
                    close("oks") + drain("oks", {"ok"}, print({"ok"})),
                others),
            "false; false; false; false");
}

TEST_P(SemanticsTest, AHugeCapacityCostsOnlyWhatIsSentAndKeepsTheOrder) {
  EXPECT_EQ(run(result("same", "dtype: BOOL") +
                op("channel_create", R"(out: "c" elements { dtype: INT64 } capacity: 4000000000)") +
                send("c", {"0"}) + recv("c", {}) + repeat("70000", send("c", {"i"})) +
                set("same", "true") +
                repeat("70000", recv("c", {"v"}) + let("e", "equal", {"v", "i"}) +
                                    let("same", "logical_and", {"same", "e"}))),
            "same = true");
}

TEST_P(SemanticsTest, ATensorIsWrittenInPlaceAfterItsLastOtherUse) {
  const std::string main = param("x", kFloats) + result("z", kFloats) + create("c", 1, kFloats) +
                           send("c", {"x"}, "is_copy: true") + recv("c", {"y"}) +
                           call("twice", {"y"}, {"z"});
  const std::string twice =
      block("twice", param("x", kFloats) + result("y", kFloats) + let("y", "mul", {"x", "2"}));
  Feeds feeds{{"x", Tensor({2}, {1.F, 2.F})}};
  const float* buffer = feeds["x"].tensor().values<float>().data();
  const Results results = executor_.run(program(main, twice), std::move(feeds));
  EXPECT_EQ(results["z"].tensor().values<float>().data(), buffer);

  const Tensor kept({2}, {1.F, 2.F});
  EXPECT_EQ(run(main, twice, {{"x", kept}}), "z = [2, 4]");
  EXPECT_EQ(kept, Tensor({2}, {1.F, 2.F}));
}

TEST_P(SemanticsTest, AFailureNamesItsPlaceBlockAndVariables) {
  EXPECT_TRUE(
      ends_with<RunError>(go("spin") + go("stage", {"0"}) + forever(""),
                          kSpin + block("stage", param("n") + let("x", "mod", {"1", "n"})),
                          {"test.pbtxt:11:1: error: in block \"stage\"", "\"mod\" on \"n\""}));
  EXPECT_TRUE(ends_with<RunError>(op("channel_create", R"(out: "c" capacity_from: "-1")"), "",
                                  {"\"c\"", "negative"}));
}

}  // namespace
}  // namespace sluice::text
