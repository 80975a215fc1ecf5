#include "cli/command.h"
#include "sluice/tensor_files.h"
#include "support/images.h"

namespace sluice {
namespace {

class FeedsAndFetches : public CommandTest {
 protected:
  // Each variable is a param and a result, and the program says when it runs.
  void write_echo(const std::vector<std::pair<std::string, std::string>>& variables) const {
    std::string fields = R"(ops { print { label: "ran" } })";
    for (const char* role : {"params", "results"}) {
      for (const auto& [name, type] : variables) {
        fields.append(role)
            .append(" { name: \"")
            .append(name)
            .append("\" type { ")
            .append(type)
            .append(" } }\n");
      }
    }
    write_main(fields);
  }

  static Arguments run(Arguments flags) {
    flags.insert(flags.begin(), {"run", "p.pbtxt"});
    return flags;
  }
};

TEST_F(FeedsAndFetches, AnImageIsTurnedUprightOnRequest) {
  write_echo({{"x", "dtype: UINT8 shape: [-1, -1]"}});
  scratch_.write("a.jpg", with_orientation(jpeg_bytes(1, 2, {90}), 8));
  EXPECT_TRUE(says(output(run({"--feed", "x=@a.jpg"})), "x = [[90, 90]]"));
  EXPECT_TRUE(says(output(run({"--feed", "x=@a.jpg", "--upright"})), "x = [[90], [90]]"));
  EXPECT_TRUE(says(sluice(run({"--feed", "x=[[1]]", "--upright"})).err, "there is no such feed"));
}

TEST_F(FeedsAndFetches, ValuesTakeTheirParamsTypes) {
  write_echo({{"n", "dtype: INT32"},
              {"s", "dtype: STRING"},
              {"at", "dtype: STRING"},
              {"v", "dtype: FLOAT64 shape: -1"}});
  EXPECT_EQ(output(run({"--feed", "n=-3", "--feed", "s=[a=b, c]", "--feed", "at=@@me", "--feed",
                        "v=[1, 0.1]"})),
            "ran\nn = -3\ns = [a=b, c]\nat = @me\nv = [1, 0.1]\n");
}

TEST_F(FeedsAndFetches, MistakesAreRefusedBeforeAnythingRuns) {
  write_echo({{"epochs", "dtype: INT64"}});
  save_tensor(scratch_ / "half.npy", 0.5);
  for (const auto& [flags, part] : std::vector<std::pair<Arguments, std::string>>{
           {{}, "epochs"},
           {{"--feed", "epoch=1"}, "no param \"epoch\"; did you mean \"epochs\"?"},
           {{"--feed", "epochs=five"}, "the feed \"epochs\" is INT64: \"five\" is not a number"},
           {{"--feed", "epochs=1.5"}, "fraction"},
           {{"--feed", "epochs=half.npy"}, "write @ before"},
           {{"--feed", "epochs=@half.npy"}, "0.5"},
           {{"--feed", "epochs=@halt.npy"}, "did you mean \"half.npy\""},
           {{"--feed", "epochs=1", "--feed", "epochs=2"}, "\"epochs\" is fed twice"},
           {{"--feed", "epochs=1", "--csv-columns", "x=a"}, "not fed from a file"},
           {{"--feed", "epochs=1", "--fetch", "epohcs=a.npy"},
            "no result \"epohcs\"; did you mean \"epochs\"?"},
           {{"--feed", "epochs=1", "--fetch", "epochs=a.xlsx"}, "must end in .npy"},
           {{"--feed", "epochs=1", "--fetch", "epochs=no/a.npy"}, "no/a.npy: cannot write"},
           {{"--feed", "epochs=1", "--fetch", "epochs=a.npy", "--fetch", "epochs=./a.npy"},
            "twice"}}) {
    EXPECT_TRUE(fails(run(flags), 2, part));
  }
  EXPECT_EQ(scratch_.names(), (Arguments{"half.npy", "p.pbtxt"}));
}

TEST_F(FeedsAndFetches, ATensorGoesOutAndBackInEveryFormat) {
  write_echo({{"x", "dtype: FLOAT32 shape: [-1, 2]"}});
  save_tensor(scratch_ / "in.npy", Tensor({2, 2}, {0.1, 2.0, -3.0, 4.0}));
  for (const std::string file : {"x.npy", "x.npy.gz", "x.safetensors", "x.csv", "x.tsv.gz"}) {
    output(run({"--feed", "x=@in.npy", "--fetch", "x=" + file}));
    EXPECT_EQ(output(run({"--feed", "x=@" + file})), "ran\nx = [[0.1, 2], [-3, 4]]\n") << file;
  }
}

TEST_F(FeedsAndFetches, ANameStandsForItsDottedGroup) {
  write_echo({{"w.0.a", "dtype: INT64 shape: -1"},
              {"w.b", "dtype: STRING shape: -1"},
              {"wide", "dtype: BOOL"}});
  const std::string expected = "ran\nw.0.a = [1, 2]\nw.b = [\"x\", \"y\"]\nwide = true\n";
  for (const std::string file : {"w.csv", "w.safetensors"}) {
    output(run(
        {"--feed", "w.0.a=1,2", "--feed", "w.b=x,y", "--feed", "wide=1", "--fetch", "w=" + file}));
    EXPECT_EQ(output(run({"--feed", "w=@" + file, "--feed", "wide=1"})), expected);
  }
  NamedTensors group = load_group(scratch_ / "w.safetensors");
  EXPECT_TRUE(group.size() == 2 && group[0].first == "0.a" && group[1].first == "b");
  save_group(scratch_ / "full.safetensors",
             {{"w.0.a", group[0].second}, {"w.b", group[1].second}, {"wide", true}});
  EXPECT_EQ(output(run({"--feed", "w=@full.safetensors", "--feed", "wide=@full.safetensors"})),
            expected);
  EXPECT_TRUE(fails(run({"--feed", "w=@w.csv", "--feed", "w.b=z"}), 2, "\"w.b\" is fed twice"));
  EXPECT_TRUE(fails(run({"--fetch", "w=w.npy"}), 2, "use .safetensors"));
  save_group(scratch_ / "less.safetensors", {group[0]});
  EXPECT_TRUE(fails(run({"--feed", "w=@less.safetensors"}), 2, "no tensor \"b\""));
  group.emplace_back("c", 1);
  save_group(scratch_ / "more.safetensors", group);
  EXPECT_TRUE(fails(run({"--feed", "w=@more.safetensors"}), 2, "also holds \"c\""));
}

TEST_F(FeedsAndFetches, AListIsTheGroupOfItsItems) {
  write_echo({{"l", "list { dtype: INT64 shape: -1 }"}});
  output(run({"--feed", "l=[[1], [2, 3]]", "--fetch", "l=l.safetensors"}));
  EXPECT_EQ(output(run({"--feed", "l=@l.safetensors"})), "ran\nl = [[1], [2, 3]]\n");
}

TEST_F(FeedsAndFetches, CsvColumnsAreChosenByFlagOrByTheParamsName) {
  write_echo({{"x", "dtype: FLOAT32 shape: [-1, -1]"}, {"kind", "dtype: STRING shape: -1"}});
  scratch_.write("t.csv", "Plants\r\n\r\nkind;a;b\r\nfern;1,5;\r\n");
  Arguments arguments =
      run({"--feed", "x=@t.csv", "--csv-columns", "x=b,a", "--feed", "kind=@t.csv"});
  EXPECT_TRUE(fails(arguments, 2, "t.csv: line 4, column 3 (\"b\"): the value is missing"));
  arguments.push_back("--csv-missing-as-nan");
  EXPECT_EQ(output(arguments), "ran\nx = [[nan, 1.5]]\nkind = [\"fern\"]\n");
}

TEST_F(FeedsAndFetches, ATableWithoutNamesIsFedByPosition) {
  write_echo({{"x", "dtype: FLOAT32 shape: [-1, -1]"}, {"kind", "dtype: STRING shape: -1"}});
  scratch_.write("t.data", "1.5   2  \"fern\n");
  EXPECT_EQ(
      output(run({"--feed", "x=@t.data", "--csv-drop-positions", "x=-1", "--feed", "kind=@t.data",
                  "--csv-positions", "kind=2", "--csv-quotes", "no", "--csv-aligned", "yes"})),
      "ran\nx = [[1.5, 2]]\nkind = [\"\\\"fern\"]\n");
  EXPECT_TRUE(fails(run({"--feed", "x=@t.data", "--csv-positions", "x=a"}), 2, "whole number"));
}

TEST_F(FeedsAndFetches, AFailedRunLeavesAnOldFileAlone) {
  write_main(
      R"(results { name: "x" type { dtype: INT64 } } ops { kernel { type: "div" args: ["1", "0"] out: "x" } })");
  scratch_.write("x.npy", "old");
  EXPECT_TRUE(fails(run({"--fetch", "x=x.npy"}), 1, "zero"));
  EXPECT_EQ(file_bytes(scratch_ / "x.npy"), "old");
}

TEST_F(FeedsAndFetches, AFetchThatFailsCostsNoOtherResult) {
  write_echo({{"a", "dtype: INT64"}, {"b", "dtype: INT64"}});
  std::filesystem::create_symlink("/dev/full", scratch_ / "a.npy");
  const Ended ended =
      sluice(run({"--feed", "a=1", "--feed", "b=2", "--fetch", "a=a.npy", "--fetch", "b=b.csv"}));
  EXPECT_EQ(ended.status, 1);
  EXPECT_TRUE(says(ended.err, "a.npy: cannot write: No space left"));
  EXPECT_EQ(ended.out, "ran\na = 1\nb = 2\n");
  EXPECT_EQ(file_bytes(scratch_ / "b.csv"), "2\n");
}

}  // namespace
}  // namespace sluice
