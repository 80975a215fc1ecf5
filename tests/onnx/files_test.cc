// What is refused, and weights in other files.
#include <filesystem>

#include "onnx/support.h"

namespace sluice::onnx_file {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using OnnxFilesTest = OnnxTest;

Graph from_x() { return Graph().input("x", floats({-1})).output("y"); }

TEST_F(OnnxFilesTest, EverythingThatIsNotSupportedIsNamedAtOnce) {
  const Graph branch = Graph().op("Det", {"x"}, {"d"}).output("d");
  const Graph graph =
      from_x()
          .input_without_shape("loose", 1)
          .input_without_shape("wide", 13)
          .input("c", DType::kBool)
          .op("com.acme.Magic", {"x"}, {"a"})
          .op("Relu", {"a"}, {"b"}, {{"slope", 0.5}})
          .op("If", {"c"}, {"e"}, {{"then_branch", branch}, {"else_branch", branch}})
          .op("Unique", {"x"}, {"unused"})
          .op("Sum", {"b", "e"}, {"y"});
  EXPECT_EQ(refusal(graph.model()),
            "the model needs what sluice does not support:\n"
            "  an input of unknown rank: give the shape of \"loose\"\n"
            "  tensors of UINT64\n"
            "  the attribute \"slope\" of Relu\n"
            "  the op \"Det\"\n"
            "  the op \"com.acme.Magic\"");
  EXPECT_THAT(refusal(from_x().op("Relu", {"x"}, {"y"}).model(99)), HasSubstr("opset 99"));
}

TEST_F(OnnxFilesTest, AFileThatIsCutAnywhereOrIsNoModelIsRefused) {
  const std::string bytes =
      from_x().weight("w", Tensor({2}, {1.F, 2.F})).op("Add", {"x", "w"}, {"y"}).model();
  const size_t needed = bytes.rfind(bytes_field(8, bytes_field(1, "own") + number_field(2, 1)));
  for (size_t length = 0; length < needed; ++length) {
    EXPECT_THAT(refusal(bytes.substr(0, length)), testing::ContainsRegex("cut short|is empty"));
  }
  EXPECT_THAT(refusal("version https://git-lfs.github.com/spec/v1\n"), HasSubstr("Git LFS"));
  EXPECT_THAT(refusal("<!DOCTYPE html>"), HasSubstr("not an ONNX model"));
}

TEST_F(OnnxFilesTest, AGraphThatContradictsItselfIsRefusedWithThePlace) {
  const std::pair<Graph, std::string> cases[] = {
      {from_x().op("Relu", {"z"}, {"y"}), "node 1 (Relu): nothing defines the value \"z\""},
      {from_x().op("Relu", {"a"}, {"y"}).op("Relu", {"y"}, {"a"}), "depends on a cycle"},
      {from_x().op("Relu", {"x"}, {"y"}).op("Neg", {"x"}, {"y"}), "\"y\" is defined twice"},
      {from_x().op("Neg", {"x"}, {"a"}).op("Add", {"a"}, {"y"}), "node 2 (Add): "},
      {from_x().op("Softmax", {"x"}, {"y"}, {{"axis", 3}}), "node 1 (Softmax): "},
      {from_x().add(5, tensor_head("y", floats({3})) + bytes_field(9, "1234")),
       "the tensor \"y\": FLOAT32[3] needs 12 bytes, not 4"},
      {Graph().input("x", floats({1})), "its graph has no outputs"},
  };
  for (const auto& [graph, cause] : cases) EXPECT_THAT(refusal(graph.model()), HasSubstr(cause));
}

TEST_F(OnnxFilesTest, AFunctionThatCallsItselfIsRefused) {
  const std::string model = from_x().op("own.F0", {"x"}, {"y"}).model();
  EXPECT_THAT(refusal(model + function("F0", {node("own.F0", {"x"}, {"y"})})),
              HasSubstr("may nest at most 64 deep"));
}

std::string adding(const std::map<std::string, std::string>& entries, int64_t count = 2) {
  return from_x().external("w", floats({count}), entries).op("Add", {"x", "w"}, {"y"}).model();
}

TEST_F(OnnxFilesTest, ExternalWeightsAreReadAtAnyOffset) {
  std::mt19937 random(1);
  const Tensor w = random_eighths(random, {5000});
  for (const size_t offset : {0, 3, 4096}) {
    folder_.write("m/data/w.bin", std::string(offset, '?') + raw_bytes(w) + "more");
    const Program program =
        imported(adding({{"location", "data/w.bin"}, {"offset", std::to_string(offset)}}, 5000));
    EXPECT_TRUE(y(program, {{"x", Tensor({1}, {0.F})}}) == w) << offset;
  }
}

TEST_F(OnnxFilesTest, ExternalWeightsNeverComeFromOutsideTheFolder) {
  const std::string outside = folder_.write("other.bin", std::string(8, '\0'));
  folder_.write("m/w.bin", "");
  fs::create_symlink(outside, folder_ / "m/link.bin");
  fs::create_directory_symlink(folder_.folder(), folder_ / "m/up");
  for (const std::string& name : Names{"../other.bin", outside, "link.bin", "up/other.bin", ""}) {
    EXPECT_THAT(refusal(adding({{"location", name}})),
                HasSubstr("is not a file within the folder"));
  }
}

TEST_F(OnnxFilesTest, AModelAndItsWeightsMayBothBeLinksIntoOneOtherFolder) {
  fs::create_directory(folder_ / "m");
  fs::create_symlink(folder_.write("blobs/1", adding({{"location", "w.bin"}})),
                     folder_ / "m/a.onnx");
  fs::create_symlink(folder_.write("blobs/2", raw_bytes(Tensor({2}, {1.F, 2.F}))),
                     folder_ / "m/w.bin");
  EXPECT_EQ(y_text(import_onnx(folder_ / "m/a.onnx"), {{"x", Tensor({1}, {1.F})}}),
            "FLOAT32[2] [2, 3]");
}

TEST_F(OnnxFilesTest, ADamagedWeightsFileIsNamedWithTheTensor) {
  folder_.write("m/w.bin", "1234567");
  EXPECT_THAT(refusal(adding({{"location", "w.bin"}})),
              testing::ContainsRegex("the tensor \"w\": .*w.bin: cut short"));
  EXPECT_THAT(refusal(adding({{"location", "gone.bin"}})), HasSubstr("No such file"));
  EXPECT_THAT(refusal(adding({{"location", "w.bin"}, {"offset", "-1"}})), HasSubstr("its offset"));
  EXPECT_THAT(refusal(adding({{"location", "w.bin"}, {"length", "4"}})),
              HasSubstr("8 bytes, not 4"));
}

}  // namespace
}  // namespace sluice::onnx_file
