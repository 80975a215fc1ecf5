#include "language/running.h"
#include "sluice/fluid.h"
#include "support/scratch.h"

namespace sluice::language {
namespace {

class Imports : public testing::Test {
 protected:
  std::string run(const std::string& text) const {
    try {
      return ending_of_source(Program::load(folder_.write("main.sl", text)));
    } catch (const InvalidProgram& error) {
      return error.what();
    }
  }

  Scratch folder_;
};

TEST_F(Imports, GiveTheBlocksOfAnyEncodingRelativeToTheImporter) {
  from_source("func main(x INT64, by INT64 = 3) INT64 { return x * by }")
      .save(folder_.write("lib/scale.pb", ""));
  folder_.write("lib/maths.sl",
                "import \"scale.pb\"\nfunc cube(x INT64) INT64 {\n"
                "return scale(x * x, by: x) }");
  EXPECT_EQ(run("import \"lib/maths.sl\"\nimport times \"lib/scale.pb\"\n"
                "func main() { print(maths.cube(2), times(5)) }"),
            "8 15");
}

TEST_F(Imports, BinaryThatWasSavedUnderTheNameOfSourceStillOpens) {
  EXPECT_EQ(run(from_source("func main() { print(1) }").serialize(Program::Format::kBinary)), "1");
}

TEST_F(Imports, AreCopiedSoThatTheConvertedProgramStandsAlone) {
  const std::string library = folder_.write("lib.sl", "func one() INT64 { return 1 }");
  const Program program = Program::load(
      folder_.write("main.sl", "import \"lib.sl\"\nfunc main() { print(lib.one()) }"));
  std::filesystem::remove(library);
  EXPECT_EQ(run(program.serialize(Program::Format::kSource)), "1");
}

TEST_F(Imports, AModelGivesWhatItGivesByItself) {
  const std::string model = SLUICE_SOURCE_DIR "/tests/released/fluid_model";
  const Program alone = import_fluid(model);
  const Program::Variable feed = alone.params().at(0);
  Shape shape;
  for (const int64_t size : feed.type.shape()) shape.push_back(size < 0 ? 8 : size);
  const Results expected =
      Executor().run(alone, {{feed.name, Tensor::zeros(DType::kFloat32, shape)}});
  EXPECT_EQ(run("import net \"" + model + "\"\nfunc main() { print(net(FLOAT32" + to_string(shape) +
                "{0})) }"),
            to_string(expected["fetch0"]));
}

TEST_F(Imports, ErrorsAreShownInTheFileThatHasThem) {
  folder_.write("typed.sl", "func f() {\n  print(y)\n}");
  EXPECT_TRUE(says(run("import \"typed.sl\"\nfunc main() {}"), "typed.sl:2:9: error"));
  folder_.write("broken.sl", "func f( {");
  const std::string broken = run("\nimport \"broken.sl\"");
  EXPECT_TRUE(says(broken, "broken.sl:1:9: error"));
  EXPECT_TRUE(says(broken, "main.sl:2: note: imported here"));
  folder_.write("fails.sl", "func f() {\n  fail(\"no\")\n}");
  EXPECT_TRUE(says(run("import \"fails.sl\"\nfunc main() { fails.f() }"), "fails.sl:2:3: error"));
  EXPECT_TRUE(says(run("import \"fail.sl\""), "main.sl:1:1: error"));
  EXPECT_TRUE(says(run("import \"my-lib.sl\""), "write import NAME"));
}

TEST_F(Imports, CyclesAndExplosionsAreRefused) {
  folder_.write("other.sl", "import \"main.sl\"");
  EXPECT_TRUE(says(run("import \"other.sl\""), "makes a cycle"));
  const auto chain = [&](int length, int width) {
    for (int i = 0; i <= length; ++i) {
      std::string text;
      for (int j = 0; j < width && i < length; ++j) {
        text += "import a" + std::to_string(j) + " \"f" + std::to_string(i + 1) + ".sl\"\n";
      }
      folder_.write("f" + std::to_string(i) + ".sl", text);
    }
    return run("import \"f0.sl\"\nfunc main() { print(1) }");
  };
  EXPECT_EQ(chain(15, 1), "1");
  EXPECT_TRUE(says(chain(16, 1), "nest at most 16 deep"));
  EXPECT_TRUE(says(chain(15, 4), "at most 1000 imports"));
}

}  // namespace
}  // namespace sluice::language
