// What `explore` finds beyond failures and deadlocks: leaks, late timeouts and unlucky seeds.
#include <regex>

#include "cli/command.h"
#include "support/programs.h"

namespace sluice {
namespace {

constexpr const char* kGoBugs = SLUICE_SOURCE_DIR "/tests/leaks/cases/";

std::vector<std::string> go_bug_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(kGoBugs))
    names.push_back(entry.path().stem());
  std::ranges::sort(names);
  return names;
}

std::string token_in(const std::string& text) {
  std::smatch found;
  return std::regex_search(text, found, std::regex("--replay (\\S+)")) ? found[1].str() : "";
}

std::string report_in(const std::string& errors) {
  const size_t start = errors.find("error: ");
  return start == std::string::npos ? ""
                                    : errors.substr(start, errors.find("\n\nSchedule") - start);
}

class GoBugs : public CommandTest, public testing::WithParamInterface<std::string> {
 protected:
  const std::string file_ = kGoBugs + GetParam() + ".pbtxt";
};

TEST_P(GoBugs, IsFoundAndReplayed) {
  Arguments search{"explore", file_, "--leaks"};
  if (file_bytes(file_).find("# Needs --early-timeouts") != std::string::npos) {
    EXPECT_EQ(sluice({"explore", file_, "--leaks", "--schedules=100"}).status, 0);
    search.emplace_back("--early-timeouts");
  }
  const Ended found = sluice(search);
  ASSERT_EQ(found.status, 3) << found.err;
  const Ended again = sluice({"run", file_, "--replay", token_in(found.err)});
  EXPECT_EQ(again.status, 3);
  EXPECT_TRUE(says(again.err, report_in(found.err)));
}

TEST_P(GoBugs, SlowFixedVersionIsNotFlagged) {
  EXPECT_EQ(sluice({"explore", file_, "--leaks", "--feed=fixed=true"}).status, 0);
  EXPECT_EQ(sluice({"explore", file_, "--leaks", "--early-timeouts", "--feed=fixed=true"}).status,
            0);
}

INSTANTIATE_TEST_SUITE_P(Case, GoBugs, testing::ValuesIn(go_bug_names()),
                         [](const auto& info) { return info.param; });

class LeaksTest : public CommandTest {
 protected:
  void write(const std::string& main) const {
    using namespace text;
    scratch_.write("p.pbtxt", block("main", main) +
                                  block("wait", param("c", kInts) + recv("c", {})) +
                                  block("tick", forever(sleep("10"))) + block("nap", sleep("1e7")));
  }
};

TEST_F(LeaksTest, WithoutTheFlagBlocksThatAreLeftAreOnlyMentioned) {
  write(text::create("c") + text::go("wait", {"c"}));
  const Ended plain = sluice({"explore", "p.pbtxt"});
  EXPECT_EQ(plain.status, 0);
  EXPECT_TRUE(says(plain.err, "blocks were left when \"main\" returned; --leaks"));
  EXPECT_TRUE(fails({"explore", "p.pbtxt", "--leaks"}, 3,
                    "leak: block \"main\" has returned, but 1 block can never end"));
  write(text::scope(text::go("nap")));
  EXPECT_EQ(sluice({"explore", "p.pbtxt", "--schedules=5"}).err, "");
}

TEST_F(LeaksTest, BlocksThatEndLaterOrAreCancelledByAScopeAreNoLeak) {
  write(text::go("nap") + text::create("c") +
        text::scope(text::go("wait", {"c"}) + text::go("tick"), true));
  EXPECT_TRUE(says(output({"explore", "p.pbtxt", "--leaks", "--schedules=50"}), "ended well"));
}

TEST_F(LeaksTest, ABlockThatRunsOnTimesOutUnlessAnotherIsStuck) {
  write(text::go("tick"));
  const Ended found = sluice({"explore", "p.pbtxt", "--leaks", "--max-steps=500"});
  EXPECT_EQ(found.status, 124);
  EXPECT_TRUE(says(found.err, "has returned, but others had not ended after 500 steps"));
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--replay", token_in(found.err)}, 124, "block \"tick\""));
  write(text::go("tick") + text::create("c") + text::go("wait", {"c"}));
  EXPECT_TRUE(fails({"explore", "p.pbtxt", "--leaks"}, 3, "block \"wait\""));
}

TEST_F(LeaksTest, AChannelAmongTheResultsServesNobody) {
  write(text::result("c", text::kInts) + text::create("c") + text::go("wait", {"c"}));
  EXPECT_TRUE(fails({"explore", "p.pbtxt", "--leaks"}, 3, "block \"wait\""));
}

TEST_F(LeaksTest, TheSeedVariesUnlessOneIsGivenAndTheTokenHasIt) {
  const std::string draw = text::let("n", "random_index", {"20", "1"});
  write(text::result("n") + draw);
  EXPECT_TRUE(says(output({"explore", "p.pbtxt"}), "their results differ only with the seed"));
  const std::string usual = output({"run", "p.pbtxt"}).substr(4);
  write(draw + text::let("same", "equal", {"n", usual.substr(0, usual.size() - 1)}) +
        text::if_else("same", text::sleep("0"), text::fail_with("unlucky")));
  const Ended found = sluice({"explore", "p.pbtxt"});
  EXPECT_EQ(found.status, 1);
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--replay", token_in(found.err)}, 1, "unlucky"));
  EXPECT_TRUE(says(output({"explore", "p.pbtxt", "--seed=0"}), "with the same results"));
}

}  // namespace
}  // namespace sluice
