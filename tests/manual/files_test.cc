// Runs the C++ examples of docs/files.md.
#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, FilesAreLoadedAndSavedWhenTheProgramRuns) {
  Builder b;
#include "files/load_and_save.inc"
  save_tensor("x.npy", Tensor({2, 2}, {1.0F, 2.0F, 3.0F, 4.0F}));
  Executor().run(b.build());
  const Tensor doubled = load_tensor("doubled.csv");
  EXPECT_THAT(doubled.values<double>(), testing::ElementsAre(2, 4, 6, 8));
}

TEST_F(Example, FilesSplitACsvTableIntoFeaturesAndLabels) {
  scratch.write("trees.csv", "height,species,girth\n1.5,oak,2.5\n3.5,elm,4.5\n");
  Builder b;
#include "files/csv.inc"
  std::string printed;
  Executor().run(b.build(), {{"data", "trees.csv"}},
                 {.on_print = [&](std::string_view line) { printed += line; }});
  EXPECT_EQ(printed, R"(batch [[1.5, 2.5], [3.5, 4.5]] ["oak", "elm"])");
}

}  // namespace
}  // namespace sluice
