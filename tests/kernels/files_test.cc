#include "sluice/executor.h"
#include "sluice/file_ops.h"
#include "sluice/ops.h"
#include "support/images.h"
#include "support/kernel_call.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {
namespace {

class FileKernels : public testing::Test {
 protected:
  static std::string gives(std::string_view kernel, const std::vector<Value>& args,
                           const Attributes& attributes = {}) {
    return outcome_of([&] { return call(kernel, args, attributes); });
  }
  static Tensor words(const std::vector<std::string>& texts) {
    return {{std::ssize(texts)}, texts};
  }
  static Value saved_and_restored(const char* kind, const Value& reader) {
    return Registry::builtin()->resource(kind)(
        static_cast<const Resource*>(Access::object(reader))->save());
  }
  static std::string printed(const Builder& b) {
    std::string lines;
    auto add = [&](std::string_view line) { lines.append(line).append("; "); };
    Executor({.workers = 2, .log_level = LogLevel::kOff}).run(b.build(), {}, {.on_print = add});
    return lines;
  }

  Scratch scratch_;
};

TEST_F(FileKernels, LoadJoinsItsPathAndHoldsTheFileToItsType) {
  call_all("save", {scratch_ / "a.npy", Tensor({1, 2}, {1, 2})});
  const std::vector<Value> path = {scratch_.folder(), "a.npy"};
  EXPECT_EQ(gives("load", path, {{"dtype", DType::kFloat32}, {"shape", Shape{-1, 2}}}),
            "FLOAT32[1, 2] [[1, 2]]");
  EXPECT_TRUE(says(gives("load", path, {{"dtype", DType::kInt32}, {"shape", Shape{-1}}}),
                   "a.npy: the file holds INT32[1, 2], but INT32[-1]"));
  InlineHost stopped;
  stopped.stop = true;
  EXPECT_THROW(call_all(stopped, "read_file", path), Cancelled);
}

TEST_F(FileKernels, AGroupIsSavedAndLoadedWhileAProgramRuns) {
  Builder b;
  const Var file = join_path(b.constant(scratch_.folder()), "w.safetensors");
  save(file, {{"0.weight", b.constant(Tensor({2}, {1.5F, 2.0F}))}, {"step", b.constant(7)}});
  const std::vector<Var> loaded =
      load_like(file, {{"step", b.constant(0)}, {"0.weight", fill(b, 0.0, {2})}});
  b.print("group", {loaded[0], loaded[1], load(file, DType::kFloat64, {"step"})});
  EXPECT_EQ(printed(b), "group 7 [1.5, 2] 7; ");
  EXPECT_TRUE(
      says(call_error("save", {scratch_ / "w.safetensors", 1, 2}), "0 names for 2 tensors"));
}

TEST_F(FileKernels, ATiedTensorLoadsFromAnyOfItsNames) {
  const std::string file = scratch_ / "w.safetensors.gz";
  auto loaded = [&](const NamedTensors& stored, const std::vector<std::string>& aliases) {
    save_group(file, stored);
    return gives("load_group", {file, 0}, {{"names", "in"}, {"group", "w"}, {"aliases", aliases}});
  };
  EXPECT_EQ(loaded({{"in", 1}}, {"out", "in"}), "INT32 1");
  EXPECT_EQ(loaded({{"out", 2}}, {"out", "in"}), "INT32 2");
  EXPECT_EQ(loaded({{"w.last", 3}, {"other", 0}}, {"out", "in", "last", "in"}), "INT32 3");
  EXPECT_EQ(loaded({{"in", 4}, {"out", 4}}, {"out", "in"}), "INT32 4");
  EXPECT_TRUE(says(loaded({{"in", 4}, {"out", 5}}, {"out", "in"}), "different values"));
  EXPECT_TRUE(says(loaded({{"out", 2}}, {}), "no tensor \"in\""));
  EXPECT_TRUE(says(loaded({{"in", 1}}, {"out"}), "pairs of an alias and a name"));
}

TEST_F(FileKernels, ADamagedItemClearsOkAndTheRunGoesOn) {
  const uint8_t pixel = 5;
  scratch_.write("a.png", png_bytes(1, 1, PNG_FORMAT_GRAY, &pixel));
  scratch_.write("b.png", "\x89PNG");
  Builder b;
  b.for_each(rows({list_folder(b.constant(scratch_.folder()))}), [&](Var path) {
    const Attempt image = b.try_apply("image_decoder", {apply("read_file", {path})});
    b.print("image", {image.ok, image.values[0]});
  });
  EXPECT_EQ(printed(b), "image true [[[5, 5, 5]]]; image false []; ");
}

TEST_F(FileKernels, StreamsGiveEachRowOnceInEveryLoopAndNoEmptyBatch) {
  save_tensor(scratch_ / "a.npy.gz", Tensor({4}, {1, 2, 3, 4}));
  Builder b;
  const Var table = b.constant(scratch_.write("a.csv", "x;y;kind\n1;0,5;a\n2;1,5;b\n3;2,5;c\n"));
  const Var kind = b.constant("kind");
  const Stream batches =
      csv_batches(table, {{csv_columns(table, {kind})}, {kind, DType::kString}}, 2);
  b.repeat(2, [&] { b.for_each(batches, [&](Var x, Var y) { b.print("csv", {x, y}); }); });
  b.for_each(npy_batches(b.constant(scratch_ / "a.npy.gz"), {DType::kInt64, {-1}}, 2),
             [&](Var x) { b.print("npy", {x}); });
  const std::string epoch = R"(csv [[1, 0.5], [2, 1.5]] ["a", "b"]; csv [[3, 2.5]] ["c"]; )";
  EXPECT_EQ(printed(b), epoch + epoch + "npy [1, 2]; npy [3, 4]; ");
}

TEST_F(FileKernels, ARestoredCsvReaderKeepsItsPlaceItsDialectAndItsLineCount) {
  const std::string file =
      scratch_.write("a.csv", "\xEF\xBB\xBFTitle\nx;y\n0,5;1\n1,250;2\n;3\nz;4\n");
  Value reader = call_all("csv_open", {file}, {{"missing_as_nan", true}})[0];
  for (const char* expected :
       {"[0.5]", "[1.25]", "[nan]", "line 6, column 1 (\"x\")", "FLOAT64[0] []"}) {
    reader = saved_and_restored("csv_reader", reader);
    EXPECT_TRUE(says(gives("csv_read", {reader, 1, "x"}, {{"dtypes", "FLOAT64"}}), expected));
  }
  scratch_.write("a.csv", "x;y\n");
  EXPECT_TRUE(says(outcome_of([&] { saved_and_restored("csv_reader", reader); }),
                   "a.csv: the file has changed"));
}

TEST_F(FileKernels, ARestoredCsvReaderSplitsRowsAsBefore) {
  for (const auto& [text, options, second] :
       std::vector<std::tuple<std::string, Attributes, std::string>>{
           {"a\tb\nx\t1\n\"y\t2\n", {{"quotes", false}}, R"(["\"y"])"},
           {"a  b\n1   2\n 3  4\n", {}, R"(["3"])"},
           {"a,b\n\"x\",\"y\"\n\"\",\"\"\n", {}, R"([""])"}}) {
    const Value reader = call_all("csv_open", {scratch_.write("a.csv", text)}, options)[0];
    call_all("csv_read", {reader, 1, "a"}, {{"dtypes", "STRING"}});
    EXPECT_EQ(gives("csv_read", {saved_and_restored("csv_reader", reader), 1, "a"},
                    {{"dtypes", "STRING"}}),
              "STRING[1] " + second);
  }
}

TEST_F(FileKernels, ATableWithoutNamesIsReadByPosition) {
  Builder b;
  const Var file = b.constant(scratch_.write("a.csv", "1,2,fir\n3,4,yew\n"));
  const std::vector<Columns> columns = {{range(b, 0, csv_width(file) - 1)},
                                        {b.constant(-1), DType::kString}};
  b.for_each(csv_batches(file, columns, 1), [&](Var x, Var label) { b.print("row", {x, label}); });
  EXPECT_EQ(printed(b), "row [[1, 2]] [\"fir\"]; row [[3, 4]] [\"yew\"]; ");
  EXPECT_TRUE(says(gives("load_csv", {scratch_ / "a.csv", 0.5}, {{"dtypes", "FLOAT32"}}),
                   "STRING names or INT64 positions"));
}

TEST_F(FileKernels, TheNameOfAnOnlyColumnKeepsItsSpaces) {
  EXPECT_EQ(gives("csv_columns", {scratch_.write("a.csv", "post code\n114 55\n")}),
            R"(STRING[1] ["post code"])");
}

TEST_F(FileKernels, OneWrongSizeAmongManyWeightsIsNotBuriedUnderTheirNames) {
  Builder b;
  NamedTensors stored;
  NamedVars like;
  for (int i = 0; i < 50; ++i) {
    const std::string name = "w" + std::to_string(i);
    stored.emplace_back(name, Tensor::zeros(DType::kFloat32, {i == 31 ? 3 : 2}));
    like.emplace_back(
        name, b.param(name, Type(DType::kFloat32, {2}), Tensor::zeros(DType::kFloat32, {2})));
  }
  save_group(scratch_ / "w.safetensors", stored);
  load_like(b.constant(scratch_ / "w.safetensors"), like);
  const std::string message = outcome_of([&] { printed(b); });
  EXPECT_TRUE(says(message, "\"w31\" holds FLOAT32[3], but FLOAT32[2]"));
  EXPECT_FALSE(says(message, "w30"));
}

TEST_F(FileKernels, ARestoredNpyReaderKeepsItsPlace) {
  for (const std::string name : {"a.npy", "a.npy.gz"}) {
    save_tensor(scratch_ / name, Tensor({3}, {1, 2, 3}));
    Value reader = call_all("npy_open", {scratch_ / name})[0];
    for (const char* expected : {"INT32[2] [1, 2]", "INT32[1] [3]", "INT32[0] []"}) {
      reader = saved_and_restored("npy_reader", reader);
      EXPECT_EQ(gives("npy_read", {reader, 2}, {{"dtype", DType::kInt32}, {"shape", Shape{-1}}}),
                expected);
    }
    save_tensor(scratch_ / name, Tensor({9}, {1, 2, 3, 4, 5, 6, 7, 8, 9}));
    EXPECT_TRUE(says(outcome_of([&] { saved_and_restored("npy_reader", reader); }), "has changed"));
  }
}

TEST_F(FileKernels, LabelsBecomeNumbersAndComeBack) {
  const Tensor labels = words({"dog", "cat", "dog"});
  const Tensor classes = call("label_classes", {labels});
  EXPECT_EQ(gives("label_encode", {labels, classes}), "INT64[3] [1, 0, 1]");
  EXPECT_EQ(call("label_decode", {Tensor({3}, {1, 0, 1}), classes}), labels);
  EXPECT_TRUE(says(gives("label_encode", {"dgo", classes}), "did you mean \"dog\""));
  EXPECT_EQ(gives("label_encode", {"emu", classes}, {{"unknown", -1}}), "INT64 -1");
  EXPECT_TRUE(says(gives("label_decode", {2, classes}), "no class 2"));
  EXPECT_TRUE(says(gives("label_classes", {words({"a", ""})}), "label 2 of 2 is empty"));
  InlineHost host;
  call_all(host, "label_classes", {words({"cat", "Cat."})});
  EXPECT_EQ(host.warnings.size(), 1);
}

TEST_F(FileKernels, ImagesAreCroppedAndFlippedPixelByPixel) {
  const Tensor image({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  EXPECT_EQ(gives("image_flip", {image}), "INT32[2, 2, 2] [[[3, 4], [1, 2]], [[7, 8], [5, 6]]]");
  EXPECT_EQ(gives("image_flip", {image, true}, {{"vertical", true}}),
            "INT32[2, 2, 2] [[[5, 6], [7, 8]], [[1, 2], [3, 4]]]");
  EXPECT_EQ(call("image_flip", {image, false}), image);
  EXPECT_EQ(gives("image_flip", {image.reshaped({2, 4})}),
            "INT32[2, 4] [[4, 3, 2, 1], [8, 7, 6, 5]]");
  EXPECT_EQ(gives("image_crop", {image, 1, 1, 1, 1}), "INT32[1, 1, 2] [[[7, 8]]]");
  EXPECT_EQ(gives("image_crop", {image.reshaped({2, 2, 2, 1}), 1, 0, 1, 1}),
            "INT32[2, 1, 1, 1] [[[[3]]], [[[7]]]]");
  EXPECT_TRUE(says(gives("image_crop", {image, 1, 0, 2, 1}), "do not lie within"));
  EXPECT_TRUE(says(gives("image_flip", {image.reshaped({8})}), "an image is"));
}

TEST_F(FileKernels, ResizingInterpolatesBetweenPixelCentresAndSmoothsWhenItShrinks) {
  const Tensor ramp({1, 2}, {0.0F, 8.0F});
  EXPECT_EQ(gives("image_resize", {ramp, 1, 4}), "FLOAT32[1, 4] [[0, 2, 6, 8]]");
  EXPECT_EQ(gives("image_resize", {ramp, 1, 4}, {{"mode", "nearest"}}),
            "FLOAT32[1, 4] [[0, 0, 8, 8]]");
  // The weights are 3/7, 3/7 and 1/7.
  const Tensor column({4, 1}, std::vector<uint8_t>{0, 70, 140, 255});
  EXPECT_EQ(gives("image_resize", {column, 2, 1}), "UINT8[2, 1] [[50], [179]]");
  EXPECT_TRUE(says(gives("image_resize", {ramp, 0, 4}), "cannot resize"));
}

TEST_F(FileKernels, TheTopFolderIsTheFirstUnderTheRootHoweverThatIsWritten) {
  for (const std::string root : {"data", "data/", "./data", ".", "..", "../a/./b//", "/", "/a"}) {
    const Tensor paths = words({root + "/cat/day/1.png", root + "/dog/2.png"});
    EXPECT_EQ(gives("top_folder", {paths, Tensor(root)}), R"(STRING[2] ["cat", "dog"])") << root;
  }
  for (const std::string path :
       {"data/1.png", "other/cat/1.png", "database/cat/1.png", "/cat/1.png"}) {
    EXPECT_TRUE(says(gives("top_folder", {Tensor(path), Tensor("data")}),
                     path + ": the file is in no folder under data"));
  }
}

TEST_F(FileKernels, BothWaysToAnImageTurnItUprightOnRequest) {
  const std::string file = scratch_.write("a.jpg", with_orientation(jpeg_bytes(2, 3, {90}), 6));
  EXPECT_EQ(call("image_decoder", {call("read_file", {file})}, {{"upright", true}}).shape(),
            (Shape{3, 2, 3}));
  Builder b;
  const Var path = b.constant(file);
  b.result("stored", load_image(path, 1, {}));
  b.result("upright", load_image(path, {.channels = 1, .upright = true}));
  Results results = Executor({.workers = 1}).run(b.build());
  EXPECT_EQ(results["stored"].tensor().shape(), (Shape{2, 3, 1}));
  EXPECT_EQ(results["upright"].tensor().shape(), (Shape{3, 2, 1}));
}

TEST_F(FileKernels, TheDecoderGivesThePixelFormatAskedFor) {
  const std::vector<uint8_t> pixel = {255, 0, 10};
  const Tensor bytes =
      call("read_file", {scratch_.write("a", png_bytes(1, 1, PNG_FORMAT_RGB, pixel.data()))});
  EXPECT_EQ(gives("image_decoder", {bytes}, {{"pixel_format", "BGR"}}),
            "UINT8[1, 1, 3] [[[10, 0, 255]]]");
  EXPECT_EQ(gives("image_decoder", {bytes}, {{"pixel_format", "Grayscale"}}),
            "UINT8[1, 1, 1] [[[77]]]");
}

}  // namespace
}  // namespace sluice
