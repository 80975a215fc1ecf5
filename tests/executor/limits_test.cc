// The stated limits, and the memory limit.
#include "base/limits.h"

#include <zlib.h>

#include "base/text.h"
#include "executor/fixture.h"
#include "io/input.h"
#include "io/output.h"
#include "sluice/explore.h"
#include "sluice/tensor_files.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice::text {
namespace {

std::string text_constant(const std::string& out, const std::string& text,
                          const std::string& shape = "") {
  return op("constant", each("out", {out}) + " value { dtype: STRING " + shape +
                            each("strings", {text}) + " }");
}

class MemoryLimit : public testing::Test {
 protected:
  static constexpr int64_t kLimit = 1 << 20;

  // Also checks that everything was given back, by then using nearly all of the limit.
  std::string outcome(const std::string& main, const std::string& others = "",
                      const RunOptions& options = {}) {
    std::string message = outcome_of([&] { executor_.run(program(main, others), {}, options); });
    EXPECT_NO_THROW(executor_.run(program(let("x", "fill", {"1.0", "260000"})))) << message;
    return message;
  }

  Scratch scratch_;
  Executor executor_{{.workers = 2, .cached_plans = 0, .memory_limit = kLimit}};
};

TEST_F(MemoryLimit, TickersThatWereDroppedDoNotPileUpUntilTheirNextTick) {
  EXPECT_EQ(
      outcome(repeat("100", repeat("200", op("ticker", R"(out: "t" ms: "1e9")")) + sleep("1"))),
      "ok");
}

TEST_F(MemoryLimit, ResizingALongRowNeedsLittleBesideItsResult) {
  EXPECT_EQ(outcome(let("x", "fill", {"1.0", "1", "40000"}) +
                    let("y", "image_resize", {"x", "1", "30000"})),
            "ok");
}

TEST_F(MemoryLimit, EveryKindOfRunawayFailsAtItsOp) {
  const std::string x = let("x", "fill", {"1.0", "100"});
  const std::string long_text = text_constant("s", std::string(10'000, 'a'));
  const std::string list = let("l", "sequence_empty", {});
  const auto pile_up = [&](const std::string& make) {
    return list + forever(make + let("l", "sequence_insert", {"l", "y"}));
  };
  const std::string again = block("again", scope(go("again")));
  for (const auto& [main, op_named] : std::vector<std::pair<std::string, std::string>>{
           {x + forever(let("x", "concat", {"x", "x"})), "kernel \"concat\" on \"x\""},
           {let("x", "fill", {"1.0", "4000000000"}, R"( ok: "ok")"), "kernel \"fill\""},
           {let("y", "fill", {"1.0", "1"}) + pile_up(""), "kernel \"sequence_insert\""},
           {pile_up(let("y", "fill", {"1.0", "9000"})), "kernel \"fill\""},
           {long_text + let("y", "fill", {"s", "20000"}), "kernel \"fill\""},
           {text_constant("s", std::string(2000, 'a')) + pile_up(let("y", "join_path", {"s", "s"})),
            "kernel \"join_path\""},
           {text_constant("s", std::string(10'000, 'a'), "shape: 200"), "test.pbtxt:2:1"},
           {op("constant", R"(out: "x" value { dtype: INT64 shape: 1000000000 ints: 1 })"),
            "test.pbtxt:2:1"},
           {create("c", INT32_MAX) + forever(send("c", {"1"})), "test.pbtxt:3:"},
           {pile_up(create("y", 5000)), "cannot create channel \"y\""},
           {let("t", "sparse_table", {}) + repeat("1000000", let("r", "sparse_pull", {"t", "i"})),
            "kernel \"sparse_pull\""},
           {create("c") + forever(go("wait", {"c"})), "cannot start block \"wait\""},
           {scope(go("again")), "cannot start block \"again\""}}) {
    const std::string message = outcome(main, kWait + again);
    EXPECT_TRUE(says(message, op_named));
    EXPECT_TRUE(says(message, "would pass the memory limit of 1 MiB"));
  }
}

TEST_F(MemoryLimit, ALargeFileFailsTheKernelThatLoadsIt) {
  const Tensor zeros = Tensor::zeros(DType::kInt64, {300, 500});
  const std::string type = R"( ok: "ok" attrs { key: "dtype" value { dtype: INT64 } }
                               attrs { key: "shape" value { ints: [-1, -1] } })";
  for (const std::string name : {"a.npy", "a.npy.gz", "a.safetensors", "a.csv"}) {
    save_tensor(scratch_ / name, zeros);
    const std::string path = text_constant("path", scratch_ / name);
    EXPECT_TRUE(says(outcome(path + let("x", "load", {"path"}, type)), "memory limit")) << name;
  }
  EXPECT_TRUE(
      says(outcome(text_constant("path", scratch_ / "a.npy.gz") + let("x", "read_file", {"path"})),
           "kernel \"read_file\" on \"path\": out of memory"));
}

TEST_F(MemoryLimit, WhatIsFreedOrSharedOrFedDoesNotAddUp) {
  const std::string large = let("x", "fill", {"1.0", "100000"});
  EXPECT_EQ(outcome(repeat("50", large + scope(go("quiet"))) + large + create("c", 50, kFloats) +
                        repeat("50", send("c", {"x"}, "is_copy: true")),
                    block("quiet", create("c", 1000))),
            "ok");
  EXPECT_NO_THROW(executor_.run(program(param("x", kFloats)),
                                {{"x", Tensor::zeros(DType::kFloat32, {kLimit})}}));
}

TEST_F(MemoryLimit, AConstantCountsOnceThoughItsBlockIsVerifiedAgain) {
  const std::string large =
      op("constant", R"(out: "x" value { dtype: INT64 shape: 100000 ints: 1 })");
  EXPECT_EQ(outcome(large + repeat("1", let("x", "fill", {"1", "2"}))), "ok");
}

TEST_F(MemoryLimit, AResultCountsUntilItIsDroppedAndOnlyInItsOwnExecutor) {
  const Program large = program(result("x", kFloats) + let("x", "fill", {"1.0", "200000"}));
  std::optional<Results> kept = executor_.run(large);
  EXPECT_THROW(executor_.run(large), RunError);
  const Results outlives = Executor({.workers = 1, .memory_limit = kLimit}).run(large);
  kept.reset();
  EXPECT_NO_THROW(executor_.run(large));
}

TEST_F(MemoryLimit, ItHoldsInAReplayAndAnExploration) {
  const std::string large = let("x", "fill", {"1.0", "300000"});
  EXPECT_TRUE(says(outcome(large, "", {.replay = "s0"}), "memory limit"));
  EXPECT_TRUE(explore(program(large), {}, {.memory_limit = kLimit}).failure);
  EXPECT_THROW(Executor({.memory_limit = -1}), InvalidInput);
}

TEST(Limits, AGzipBombIsRefusedByItsHeader) {
  const Scratch scratch;
  // Deflate could unzip these 3 MB, most of which are padding, to the 2 GiB that they declare.
  OutputFile output(scratch / "a.idx.gz");
  output.write({"\0\0\x08\x01\x80\0\0\0", 8});
  output.commit();
  std::filesystem::resize_file(scratch / "a.idx.gz", 3'000'000);
  EXPECT_TRUE(says(outcome_of([&] { return load_tensor(scratch / "a.idx.gz"); }),
                   "over 1 GiB and over 250 times its size"));
}

TEST(LimitsSlow, AGzipBombWithoutAHeaderIsRefusedAsItUnzips) {
  const Scratch scratch;
  // Sluice's own writer trades size for speed, and stays within the limit.
  gzFile output = gzopen((scratch / "one.gz").c_str(), "wb9");
  gzputs(output, std::string(1 << 20, 'x').c_str());
  gzclose(output);
  std::string members = file_bytes(scratch / "one.gz");
  for (int i = 0; i < 10; ++i) members += members;
  members += file_bytes(scratch / "one.gz");
  ASSERT_LT(std::ssize(members), limits::kGzipFreeBytes / limits::kGzipExpansion);
  InputFile input(scratch.write("bomb.gz", members));
  input.seek(limits::kGzipFreeBytes);
  EXPECT_TRUE(says(outcome_of([&] { input.peek(1); }), "250 times its size"));
}

TEST(Limits, APathThatKeepsGrowingIsRefused) {
  const Program doubling =
      program(text_constant("s", "a") + repeat("20", let("s", "join_path", {"s", "s"})));
  EXPECT_TRUE(
      throws<RunError>([&] { Executor({.workers = 1}).run(doubling); }, {"the limit of 4 KiB"}));
}

TEST(LimitsSlow, CallsNestAsDeepAsTheLimitAndNoDeeper) {
  std::string chain = block("b0", "");
  for (int i = 1; i < limits::kCallDepth; ++i) {
    chain += block("b" + std::to_string(i), call("b" + std::to_string(i - 1)));
  }
  const std::string top = call("b" + std::to_string(limits::kCallDepth - 1));
  Executor({.workers = 1}).run(program(top, chain));
  EXPECT_TRUE(
      throws<InvalidProgram>([&] { program(call("more"), chain + block("more", top)).check(); },
                             {"calls nest more than"}));
}

// As the manual writes a number.
std::string with_commas(int64_t number) {
  std::string digits = std::to_string(number);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

TEST(Limits, TheManualStatesEachAsItIs) {
  using namespace limits;
  const std::vector<std::pair<std::string, int64_t>> rows{
      {"Format version", kFormatVersion},
      {"Program file", kProgramBytes},
      {"Nesting depth of ops", kOpNesting},
      {"Nesting depth of types", kTypeNesting},
      {"Nesting depth of calls", kCallDepth},
      {"Tokens and comments in a source file", kSourceTokens},
      {"Nesting depth of brackets, operators and statements in a source file", kSourceNesting},
      {"Imports, including indirect ones", kImports},
      {"Nesting depth of imports", kImportNesting},
      {"Order of a derivative in a source file", kGradientOrder},
      {"Errors reported at once", kReportedErrors},
      {"Dimensions of a tensor", kTensorRank},
      {"One tensor, including the text of its strings", kTensorBytes},
      {"Capacity of a channel", kChannelCapacity},
      {"Live blocks in a run", kLiveBlocks},
      {"Workers", kWorkers},
      {"Blocking kernels at once", kBlockingThreads},
      {"Nesting depth of runs that a kernel or callback starts", kRunNesting},
      {"Stack of a kernel", kStackBytes},
      {"Smallest stack of a C++ block", kLeastBlockStackBytes},
      {"Largest stack of a C++ block", kBlockStackBytes},
      {"ONNX file, without its external weights, in bytes", kOnnxFileBytes},
      {"Nesting depth of ONNX functions and subgraphs", kOnnxNesting},
      {"Steps to translate an ONNX model (each node takes a few)", kOnnxSteps},
      {"Weights that an imported ONNX model keeps inside its program", kImportedWeightsInside},
      {"Weights file whose matrices are repacked for speed", kPackedWeightsBytes},
      {"Events in a trace", kTraceEvents},
      {"Snapshot, without the elements of its tensors", kSnapshotStateBytes},
      {"Size, stride, dilation or padding of a window", kWindowSize},
      {"Parts of a `split`", kSplitParts},
      {"Workers of one `map` stage", kStageWorkers},
      {"Shards of a parameter server", kShards},
      {"Width of a sparse table's rows", kEmbeddingWidth},
      {"Header of a `.npy` or safetensors file, in bytes", kFileHeaderBytes},
      {"One CSV row", kCsvRowBytes},
      {"One line of text", kLineBytes},
      {"Width or precision of a field of `format`", kFormatWidth},
      {"Keys of a map", kMapKeys},
      {"Image file", kImageBytes},
      {"Pixels of an image", kImagePixels},
      {"Scans of a JPEG", kJpegScans},
      {"A path", kPathBytes},
      {"A message between ranks, without its large numeric tensors", kRankMessageBytes},
      {"Decompressed size up to which any compression ratio is allowed", kGzipFreeBytes},
      {"Compression ratio of a larger gzipped or `.npz` file", kGzipExpansion},
  };
  const std::string manual = file_bytes(SLUICE_SOURCE_DIR "/docs/limits.md");
  for (const auto& [what, value] : rows) {
    const auto states = [&](const std::string& text) {
      return manual.find("| " + what + " | " + text + " |") != manual.npos;
    };
    EXPECT_TRUE(states(with_commas(value)) || states(byte_size(value))) << what << ": " << value;
  }
  std::istringstream header(file_bytes(SLUICE_SOURCE_DIR "/src/base/limits.h"));
  size_t declared = 0;
  for (std::string word; header >> word;) declared += word == "constexpr";
  EXPECT_EQ(rows.size(), declared) << "a new limit needs a row here and in docs/limits.md";
}

}  // namespace
}  // namespace sluice::text
