// sluice graph, show and kernels.
#include "cli/command.h"

namespace sluice {
namespace {

class Views : public CommandTest {
 protected:
  // The edges that carry messages.
  std::string traffic(const std::string& program) const {
    scratch_.write("p.pbtxt", program);
    std::istringstream lines(output({"graph", "p.pbtxt"}));
    std::string edges;
    for (std::string line; std::getline(lines, line) && !line.starts_with("  edge [style");) {
      if (line.find(" -> ") != std::string::npos)
        edges += line.substr(2, line.find_first_of("[;") - 2) + "|";
    }
    std::erase(edges, ' ');
    return edges;
  }
};

TEST_F(Views, AGraphHasTypesCapacitiesAndHowMessagesAreSent) {
  const std::string dot = output({"graph", example("bottleneck")});
  for (const char* part :
       {R"(c0 [label="rows, capacity 4\nFLOAT32[64, 512]"])", R"(b1 [label="read", shape=box])",
        R"(b2 [label="score", shape=box3d])", R"(b1 -> c0 [label="copy\nclose"])", "c0 -> b2;",
        R"(b2 -> c1 [label="move"])", "c1 -> b0;", "b0 -> b1;"}) {
    EXPECT_TRUE(says(dot, part));
  }
  EXPECT_TRUE(
      says(output({"graph", example("bottleneck"), "--entry", "read"}), "rows, from the host"));
  EXPECT_TRUE(fails({"graph", example("bottleneck"), "--entry", "reed"}, 2, "reed"));
}

TEST_F(Views, AStageUsedTwiceKeepsItsChannelsApart) {
  EXPECT_EQ(traffic(R"(
    blocks { name: "main"
      ops { channel_create { out: "a" } } ops { channel_create { out: "b" } }
      ops { channel_create { out: "c" } }
      ops { go { block: "relay" args: ["a", "b"] } } ops { go { block: "relay" args: ["b", "c"] } } }
    blocks { name: "relay"
      params { name: "from" type { channel {} } } params { name: "to" type { channel {} } }
      ops { channel_recv { channel: "from" } } ops { channel_send { channel: "to" } } })"),
            "c0->b1|b1->c1|c1->b2|b2->c2|");
}

TEST_F(Views, AChannelIsFollowedThroughResultsAssignmentsListsAndMessages) {
  EXPECT_EQ(traffic(R"(
    blocks { name: "main"
      ops { channel_create { out: "requests" elements { channel {} } } }
      ops { call { block: "make" out: "made" } }
      ops { kernel { type: "assign" args: "made" out: "same" } }
      ops { kernel { type: "sequence_construct" args: "same" out: "list" } }
      ops { kernel { type: "sequence_at" args: ["list", "0"] out: "item" } }
      ops { go { block: "serve" args: "requests" } }
      ops { channel_send { channel: "requests" values: "item" } }
      ops { channel_recv { channel: "made" } } }
    blocks { name: "make" results { name: "reply" type { channel {} } }
      ops { channel_create { out: "reply" } } }
    blocks { name: "serve" params { name: "in" type { channel { elements { channel {} } } } }
      ops { for_each { channel: "in" out: "to" ops { channel_send { channel: "to" } } } } })"),
            "b0->c0|c1->b0|c0->b1|b1->c1|");
}

TEST_F(Views, AProgramThatDoublesItsBlocksAtEveryLevelHasASmallGraph) {
  constexpr int kLevels = 200;
  const auto name = [](int level) { return level == 0 ? "main" : "b" + std::to_string(level); };
  std::string program = "blocks { name: '" + name(kLevels) + "' }";
  for (int level = 0; level < kLevels; ++level) {
    const std::string go = " ops { go { block: '" + name(level + 1) + "' } }";
    program.append("blocks { name: '").append(name(level)).append("'").append(go).append(go) += "}";
  }
  scratch_.write("p.pbtxt", program);
  const std::string dot = output({"graph", "p.pbtxt"});
  EXPECT_TRUE(says(dot, "label=\"b200\""));
  EXPECT_LT(std::ranges::count(dot, '\n'), 50'000);
}

TEST_F(Views, NamesStayTextInAGraph) {
  write_main(R"(ops { channel_create { out: "\"]; x -> y <b>&lt;\\N\n\\" } })");
  EXPECT_TRUE(says(output({"graph", "p.pbtxt"}),
                   R"(c0 [label="\"]; x -> y <b>&amp;lt;\\N\\x0a\\, capacity 0"];)"));
  if (shell("command -v dot").status != 0) GTEST_SKIP() << "Graphviz is not installed";
  const Ended drawn = shell("sluice graph p.pbtxt | dot -Tsvg");
  EXPECT_EQ(drawn.status, 0) << drawn.err;
  EXPECT_TRUE(says(drawn.out, R"(&lt;b&gt;&amp;lt;\N\x0a\, capacity 0</text>)"));
}

TEST_F(Views, ShowPrintsEveryKindOfOpEvenInAProgramThatDoesNotVerify) {
  write_main(R"(params { name: "n" type { dtype: INT64 } initial { dtype: INT64 ints: 3 } }
    results { name: "a b" type { dtype: FLOAT32 shape: -1 } }
    ops { constant { out: "big" value { dtype: FLOAT32 shape: [1000, 1000] floats: 2 } } }
    ops { constant { out: "bad" } }
    ops { channel_create { out: "c" elements { dtype: INT64 } capacity_from: "n" } }
    ops { kernel { type: "what" args: "n" out: "m" ok: "fine"
                   attrs { key: "z" value { ints: [1, 2] } } attrs { key: "a" value { strings: "s" } } } }
    ops { kernel { type: "add" args: "n" } }
    ops { scope { cancel: true ops { go { block: "f" args: "c" } } } }
    ops { while_loop { ops { select {
      cases { send { channel: "c" values: "n" } is_copy: true when: "fine" }
      cases { recv { channel: "c" ok: "open" } ops { jump: BREAK } }
      cases { timeout { ms: "5" } } cases { default {} } } } } }
    ops { for_each { channel: "c" out: "x" index: "i" ops { kernel { type: "less" args: ["x", "-1"] out: "y" } } } }
    ops { for_loop { count: "n" index: "i" ops { channel_send { channel: "c" values: "i" } } } }
    ops { if_else { cond: "y" then_ops { fail { message: "no\n" } } else_ops { sleep { ms: "1" } } } }
    ops { call { block: "f" out: "r" } } ops { channel_close { channel: "c" } }
    ops { print { label: "r" values: "r" } } ops {})");
  EXPECT_EQ(output({"show", "p.pbtxt"}), R"(func main(n INT64 = 3) (`a b` FLOAT32[-1]) {
  big = FLOAT32[1000, 1000]{2.0}
  bad = <invalid: the dtype is missing>
  c = make(channel<INT64>, n)
  m, fine = try what(n, a: "s", z: [1, 2])
  add(n)
  scope cancel {
    go f(c)
  }
  for {
    select {
    case c <- copy(n) if fine:
    case open = try <-c:
      break
    case after(5 ms):
    default:
    }
  }
  for x = range <-c counting i {
    y = x < -1
  }
  for i = range n {
    c <- i
  }
  if y {
    fail("no\n")
  } else {
    sleep(1 ms)
  }
  r = call f()
  close(c)
  print("r", r)
  <invalid: the op is empty>
}
)");
  EXPECT_TRUE(fails({"graph", "p.pbtxt"}, 2, "error"));
}

TEST_F(Views, ThePlanShowsWhatWasFusedAndARunCanDoWithout) {
  scratch_.write("p.pbtxt", R"(blocks { name: "main"
    params { name: "x" type { dtype: FLOAT32 shape: [1, 1, 2, 2] }
             initial { dtype: FLOAT32 shape: [1, 1, 2, 2] floats: -2 } }
    results { name: "y" type { dtype: FLOAT32 shape: [1, 1, 1, 1] } }
    ops { kernel { type: "conv" args: ["x", "x"] out: "y" } }
    ops { kernel { type: "relu" args: "y" out: "y" } } })");
  EXPECT_TRUE(
      says(output({"show", "p.pbtxt", "--optimized"}),
           R"(y = conv(x, x, activation: "relu")  // conv+relu at p.pbtxt:5:5, p.pbtxt:6:5)"));
  const std::string fused = output({"run", "p.pbtxt", "--stats", "--json"});
  const std::string plain = output({"run", "p.pbtxt", "--stats", "--json", "--no-optimize"});
  EXPECT_TRUE(says(fused, R"("conv+relu")"));
  EXPECT_TRUE(says(plain, R"("relu")"));
  EXPECT_EQ(output({"run", "p.pbtxt"}), output({"run", "p.pbtxt", "--no-optimize"}));
}

}  // namespace
}  // namespace sluice
