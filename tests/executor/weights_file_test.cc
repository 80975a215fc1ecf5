// Programs whose large tensors lie in a file beside them.
#include <gmock/gmock.h>

#include <filesystem>

#include "sluice/builder.h"
#include "sluice/executor.h"
#include "sluice/ops.h"
#include "support/near.h"
#include "support/outcome.h"
#include "support/resume.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

class WeightsFileTest : public testing::Test {
 protected:
  // It changes its own copy of the weights, which the file must not see.
  static Program with_weights(unsigned seed) {
    std::mt19937 random(seed);
    Builder b;
    const Var w = b.constant(random_eighths(random, {64, 128}));
    Var sum = b.var(w);
    b.repeat(3, [&] { sum += w; });
    b.result("y", matmul(b.constant(random_eighths(random, {5, 64})), w) + reduce_sum(sum));
    return b.build();
  }

  std::string saved(const std::string& name, unsigned seed = 1) const {
    with_weights(seed).save(folder_ / name, {.weights_beside = true});
    return folder_ / name;
  }
  Tensor y(const Program& program) { return executor_.run(program)["y"].tensor(); }

  Scratch folder_;
  Executor executor_{{.workers = 2}};
};

TEST_F(WeightsFileTest, EachEncodingRunsAlikeAndStaysSmall) {
  for (const std::string name : {"p.pb", "p.pbtxt", "p.json"}) {
    const Program loaded = Program::load(saved(name));
    EXPECT_LT(fs::file_size(folder_ / name), 10'000);
    for (int run = 0; run < 2; ++run) EXPECT_TRUE(y(loaded) == y(with_weights(1))) << name;
    EXPECT_EQ(loaded.serialize(), with_weights(1).serialize());
  }
}

TEST_F(WeightsFileTest, SavingKeepsThemBesideUnlessAskedAndMayReplaceTheMappedFile) {
  const Program loaded = Program::load(saved("p.pb"));
  loaded.save(folder_ / "p.pb");
  loaded.save(folder_ / "q.pb");
  loaded.save(folder_ / "r.pb", {.weights_beside = false});
  loaded.save(folder_ / "s.sl");
  EXPECT_THAT(folder_.names(),
              testing::ElementsAre("p.pb", "p.pb.weights", "q.pb", "q.pb.weights", "r.pb", "s.sl"));
  for (const char* name : {"p.pb", "q.pb", "r.pb", "s.sl"}) {
    EXPECT_TRUE(y(Program::load(folder_ / name)) == y(loaded)) << name;
  }
  EXPECT_TRUE(says(outcome_of([&] { loaded.save(folder_ / "t.sl", {.weights_beside = true}); }),
                   "only a file in one of protobuf's encodings"));
}

TEST_F(WeightsFileTest, AProgramThatIncludesOthersHasTheWeightsOfEach) {
  Builder b;
  b.include("first", Program::load(saved("a.pb", 1)));
  b.include("second", Program::load(saved("b.pb", 2)));
  b.result("y", b.call("first")[0] - b.call("second")[0]);
  b.build().save(folder_ / "both.pb");
  folder_.write(
      "both.sl",
      "import \"a.pb\"\nimport \"b.pb\"\nfunc main() (y FLOAT32[5, 128]) { y = a() - b() }");
  const Tensor expected = y(Program::load(folder_ / "both.sl"));
  fs::remove(folder_ / "a.pb.weights");
  EXPECT_TRUE(y(Program::load(folder_ / "both.pb")) == expected);
  EXPECT_NE(expected.values<float>()[0], 0);
}

TEST_F(WeightsFileTest, WeightsThatAreMissingCutOrAnotherProgramsAreRefused) {
  const std::string file = saved("p.pb"), weights = file + ".weights";
  const auto loading = [&] { return outcome_of<InvalidInput>([&] { Program::load(file); }); };
  EXPECT_TRUE(y(Program::parse(file_bytes(file), Program::Format::kBinary, file)) ==
              y(with_weights(1)));
  fs::resize_file(weights, fs::file_size(weights) - 1);
  EXPECT_TRUE(says(loading(), "p.pb.weights"));
  fs::rename(saved("other.pb", 2) + ".weights", weights);
  EXPECT_TRUE(says(loading(), "these are not the weights of"));
  fs::remove(weights);
  EXPECT_TRUE(says(loading(), "p.pb.weights: cannot read: No such file"));
}

TEST_F(WeightsFileTest, TheFileCannotLieOutsideTheProgramsFolder) {
  saved("p.pb");
  const std::string file =
      folder_.write("in/p.pbtxt", R"(weights_file: "../p.pb.weights" blocks { name: "main" })");
  EXPECT_TRUE(says(outcome_of<InvalidInput>([&] { Program::load(file); }), "not a file within"));
}

TEST_F(WeightsFileTest, ARunResumesFromEveryStep) {
  EXPECT_GT(expect_same_when_resumed_from_every_step(Program::load(saved("p.pb"))), 1);
}

}  // namespace
}  // namespace sluice
