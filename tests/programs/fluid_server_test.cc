// A Fluid model through the command and through the serving example.
#include <gmock/gmock.h>

#include "sluice/tensor_files.h"
#include "support/fluid_writer.h"
#include "support/scratch.h"
#include "support/transcript.h"

namespace sluice {
namespace {

// An id's row of a table, plus a point.
class FluidExampleTest : public testing::Test {
 protected:
  FluidExampleTest() {
    model_.feed("point", Type(DType::kFloat32, {-1, 2}), 1)
        .feed("id", Type(DType::kInt64, {-1, 1}), 0)
        .parameter("table", Tensor({2, 2}, {10.0F, 20.0F, 30.0F, 40.0F}))
        .op("lookup_table", {{"Ids", "id"}, {"W", "table"}}, {{"Out", "row"}})
        .op("elementwise_add", {{"X", "row"}, {"Y", "point"}}, {{"Out", "y"}})
        .fetch("y");
  }

  std::string run(const std::string& line) const {
    folder_.write("model/m.pdmodel", model_.program());
    folder_.write("model/m.pdiparams", model_.combined());
    return transcript_of("cd '" + folder_.folder() +
                         "' && PATH='" SLUICE_EXAMPLES_DIR ":" SLUICE_EXAMPLES_DIR "/..' && " +
                         line);
  }

  Scratch folder_;
  fluid_file::Writer model_;
};

TEST_F(FluidExampleTest, EachClientGetsItsOwnRowAndOnlyTheBadRequestIsRefused) {
  std::vector<int64_t> ids;
  std::vector<float> points;
  std::string expected;
  for (int row = 0; row < 20; ++row) {
    ids.push_back(row == 5 ? 2 : row % 2);
    points.insert(points.end(), {static_cast<float>(row), 0});
    const std::string answer =
        "[" + std::to_string(10 + row % 2 * 20 + row) + (row % 2 == 0 ? ", 20]" : ", 40]");
    expected += "row " + std::to_string(row) + ": " + (row == 5 ? "refused" : answer) + "\n";
  }
  save_tensor(folder_ / "id.npy", Tensor({20, 1}, ids));
  save_tensor(folder_ / "point.npy", Tensor({20, 2}, points));
  EXPECT_THAT(run("fluid_server model point=point.npy id=id.npy"),
              testing::EndsWith(expected + "exit 0"));
  EXPECT_EQ(run("fluid_server model id=id.npy"), "give point=FILE\nexit 1");
}

TEST_F(FluidExampleTest, TheCommandWritesAProgramThatRunsOrElseNothing) {
  EXPECT_EQ(run("sluice import-fluid model p.json && "
                "sluice run p.json --feed 'id=[[1]]' --feed 'point=[[1, 2]]'"),
            "fetch0 = [[31, 42]]\nexit 0");
  model_.op("lstm", {}, {});
  EXPECT_THAT(run("sluice import-fluid model q.pb"), testing::EndsWith("the op \"lstm\"\nexit 2"));
  EXPECT_THAT(folder_.names(), testing::ElementsAre("model", "p.json"));
}

}  // namespace
}  // namespace sluice
