#include "cli/command.h"
#include "support/onnx_writer.h"

namespace sluice {
namespace {

class ImportOnnxTest : public CommandTest {
 protected:
  ImportOnnxTest() {
    std::vector<float> w(5000, 1);
    w[0] = 5001;
    scratch_.write("m.onnx", onnx_file::Graph()
                                 .input("x", Type(DType::kFloat32, {1}))
                                 .weight("w", Tensor({5000, 1}, w))
                                 .op("Mul", {"x", "w"}, {"all"})
                                 .op("ReduceSum", {"all"}, {"y"}, {{"keepdims", 0}})
                                 .output("y")
                                 .model());
  }
};

TEST_F(ImportOnnxTest, AModelRunsWithItsWeightsInsideOrBeside) {
  output({"import-onnx", "m.onnx", "a.pb"});
  output({"import-onnx", "m.onnx", "b.pb", "--weights", "beside", "--shape", "x=-1"});
  EXPECT_EQ(output({"run", "a.pb", "--feed", "x=[3]"}), "y = 30000\n");
  EXPECT_EQ(output({"run", "b.pb", "--feed", "x=[3, 1]"}), "y = 40000\n");
  output({"convert", "b.pb", "c.pb", "--weights", "inside"});
  EXPECT_EQ(scratch_.names(), (Arguments{"a.pb", "b.pb", "b.pb.weights", "c.pb", "m.onnx"}));
}

TEST_F(ImportOnnxTest, SourceImportsAModelAsAFunction) {
  scratch_.write("p.sl", "import \"m.onnx\"\nfunc main(x FLOAT32[1]) (y FLOAT32) { y = m(x) + 1 }");
  EXPECT_EQ(output({"run", "p.sl", "--feed", "x=[1]"}), "y = 10001\n");
}

TEST_F(ImportOnnxTest, ARefusalHasStatusTwoAndLeavesTheOldProgram) {
  scratch_.write("out.pb", "old");
  scratch_.write("odd.onnx", onnx_file::Graph().op("Odd", {}, {"y"}).output("y").model());
  EXPECT_TRUE(fails({"import-onnx", "odd.onnx", "out.pb"}, 2, "the op \"Odd\""));
  EXPECT_TRUE(fails({"import-onnx", "absent.onnx", "out.pb"}, 2, "No such file"));
  EXPECT_TRUE(fails({"import-onnx", "m.onnx", "out.pb", "--shape", "x=a"}, 2, "--shape takes"));
  EXPECT_EQ(file_bytes(scratch_ / "out.pb"), "old");
}

}  // namespace
}  // namespace sluice
