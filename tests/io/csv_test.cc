#include "io/csv/reader.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {
namespace {

using TextTable = std::vector<std::pair<std::string, std::string>>;

class CsvFiles : public testing::Test {
 protected:
  std::string loaded(const std::string& text, const LoadOptions& options = {}) {
    return outcome_of<InvalidInput>(
        [&] { return load_tensor(scratch_.write("a.csv", text), options); });
  }

  Scratch scratch_;
};

TEST_F(CsvFiles, HoweverATableIsSavedItGivesTheSameNumbers) {
  for (const char* text : {
           "1.5,2\n-3,4\n",
           "\xEF\xBB\xBF"
           "1.5,2\n-3,4",
           "a,b\r\n1.5,2\r\n-3,4\r\n",
           "a,b\r1.5,2\r-3,4\r",
           "\n\na,b\n\n1.5,2\n  \n,\n-3,4\n\n,\n",
           "\"a\",\"b, \"\"c\"\"\n\"\n\"1.5\",\" 2\"\n\"-3\",\"4\"\n",
           "a , b\n 1.5 , +2\n\u22123,4e0\n",
           "a,b,\n1.5,2,\n-3,4,\n",
           "1.5,2,,\n-3,4,,\n",
           "a\tb\n1.5\t2\n-3\t4\n",
           "a;b\n1.5;2\n-3;4\n",
           "a|b\n1.5|2\n-3|4\n",
           "a;b\n1,5;2\n-3;4\n",
           "1,5;2,0\n-3,0;4,0\n",
           "a,b\n\"1,5\",2\n-3,4\n",
           "sep=;\na;b\n1,5;2\n-3;4\n",
           "Results of 2024\n\na,b\n1.5,2\n-3,4\n",
           "Results,\n,\na,b\n1.5,2\n-3,4\n",
           "\"Big\" results, by site, by day\na;b\n1,5;2\n-3;4\n",
           "# a,b\n1.5,2\n-3,4\n",
           ",b\n1.5,2\n-3,4\n",
       }) {
    EXPECT_EQ(loaded(text), "FLOAT64[2, 2] [[1.5, 2], [-3, 4]]") << text;
  }
}

TEST_F(CsvFiles, WhatIsDamagedOrAmbiguousIsAnErrorWithItsPlace) {
  for (const auto& [text, expected] : TextTable{
           {"1.5,2\n3;4\n", "a.csv: line 2: 1 column where the first row has 2"},
           {"a,b\n1,2\n3,4,5\n", "line 3: 3 columns where the header has 2"},
           {"1;2\n3,4\n5,6\n", "line 2: 2 columns where line 1 has 1"},
           {"a,b\n1,2\n3;4\n5;6\n7;8\n", "line 3"},
           {"x;1\n3,4\n5,6\n", "line 1"},
           {"a,\"b\nc\"\r\n\r\n1,2\r\n3,x\r\n",
            "line 5, column 2 (\"b\\nc\"): \"x\" is not a number"},
           {"a,b\n1,\n3,4\n",
            "line 2, column 2 (\"b\"): the value is missing (\"\"); the option missing_as_nan"},
           {"NA\n1\n2\n", "line 1, column 1: the value is missing"},
           {"1.5x\n2\n3\n", "line 1, column 1: \"1.5x\" is not a number"},
           {"#DIV/0!\n2\n3\n", "line 1, column 1"},
           {"x,2\n3,4\n", "if this line is a header, set the option header"},
           {"0,1\n0.5,0.25\n", "line 1: cannot tell whether this is a header or data"},
           {"1,2\na,b,c\n3,4,5\n6,7,8\n", "line 1: this looks like data"},
           {"a,b\n1,\"2\n3,4\n", "line 2, column 2 (\"b\"): a quote opens here and never closes"},
           {"a,b\n1,\"2\"3\n", "line 2, column 2 (\"b\"): text follows a closing quote"},
           {"a;b\n1,234;5\n",
            "line 2, column 1 (\"a\"): \"1,234\" may have a decimal mark or a thousands"},
           {"a;b\n1.234;5\n", "set the option decimal"},
           {"a;b\n1,5;2\n1.234;5\n",
            "line 3, column 1 (\"a\"): \"1.234\" does not fit this file's decimal comma"},
           {"a,b\n\"1,234.5\",2\n", "thousands separators"},
           {"x\n1,5\n2,5\n", "separator settles decimal commas"},
           {"a,b\n1,1e999\n", "out of range"},
           {"a,b\n1,2\n3,4\nTotal,6\n", "line 4, column 1 (\"a\"): the last row looks like totals"},
           {"", "the file is empty"},
           {"\xFF\xFE"
            "a",
            "UTF-16"},
           {"PK\3\4", "workbook"}}) {
    EXPECT_TRUE(says(loaded(text), expected)) << text;
  }
}

TEST_F(CsvFiles, OptionsSettleWhatIsAmbiguous) {
  EXPECT_EQ(loaded("0,1\n0.5,0.25\n", {.csv = {.header = true}}), "FLOAT64[1, 2] [[0.5, 0.25]]");
  EXPECT_EQ(loaded("0,1\n0.5,0.25\n", {.csv = {.header = false}}),
            "FLOAT64[2, 2] [[0, 1], [0.5, 0.25]]");
  EXPECT_EQ(loaded("1,234;5\n", {.csv = {.decimal = ','}}), "FLOAT64[1, 2] [[1.234, 5]]");
  EXPECT_EQ(loaded("1,234;5\n0,5;6\n"), "FLOAT64[2, 2] [[1.234, 5], [0.5, 6]]");
  EXPECT_EQ(loaded("x\n1,5\n", {.csv = {.separator = ';'}}), "FLOAT64[1, 1] [[1.5]]");
  EXPECT_EQ(loaded("1 2\n", {.csv = {.separator = ' '}}), "FLOAT64[1, 2] [[1, 2]]");
  EXPECT_EQ(loaded("2024\r\n\"\r\n1,2\r\n", {.csv = {.skip_lines = 2}}), "FLOAT64[1, 2] [[1, 2]]");
}

TEST_F(CsvFiles, MissingCellsBecomeNanOnRequestAndKeepTheirRows) {
  const CsvOptions lenient{.missing_as_nan = true};
  EXPECT_EQ(loaded("a,b\n1,\n,\nN/A,4\n", {.csv = lenient}),
            "FLOAT64[3, 2] [[1, nan], [nan, nan], [nan, 4]]");
  EXPECT_EQ(loaded("1,\n2,3\n", {.csv = lenient}), "FLOAT64[2, 2] [[1, nan], [2, 3]]");
  EXPECT_EQ(loaded("a\n1\n\"\"\n", {.csv = lenient}), "FLOAT64[2, 1] [[1], [nan]]");
  EXPECT_TRUE(says(loaded("1,x\n", {.csv = lenient}), "not a number"));
  EXPECT_TRUE(says(loaded("1,2\n3,\n", {.type = Type(DType::kInt64, {-1, -1}), .csv = lenient}),
                   "only floats"));
}

TEST_F(CsvFiles, ColumnsAreChosenByName) {
  const std::string text = "Label\nExported,2024\nid,Width ,label\n1,0.5,cat\n2,1.5,\"d,og\"\n";
  EXPECT_EQ(loaded(text, {.names = {"width", "id"}}), "FLOAT64[2, 2] [[0.5, 1], [1.5, 2]]");
  EXPECT_EQ(loaded(text, {Type(DType::kString, {-1}), {"label"}}), "STRING[2] [\"cat\", \"d,og\"]");
  EXPECT_TRUE(
      says(loaded(text, {.names = {"widht"}}), "no column \"widht\"; did you mean \"Width\"?"));
  EXPECT_EQ(loaded("id,2020\nx,5\n", {.names = {"2020"}}), "FLOAT64[1, 1] [[5]]");
  EXPECT_EQ(loaded("a,A\n1,2\n", {.names = {"A"}}), "FLOAT64[1, 1] [[2]]");
  EXPECT_TRUE(says(loaded("a,a\n1,2\n", {.names = {"a"}}), "columns 1 and 2 are both named"));
  EXPECT_TRUE(says(loaded("a,b\nc,d\ne,f\n", {Type(DType::kString, {-1}), {"d"}}),
                   "line 1: this looks like data"));
  EXPECT_EQ(loaded("a,b\n", {.names = {"b"}}), "FLOAT64[0, 1] []");
}

TEST_F(CsvFiles, CellsAreReadExactlyAsTheDTypeAskedFor) {
  const LoadOptions integers{Type(DType::kInt64, {-1})};
  EXPECT_EQ(loaded("9007199254740993,12.0,1e3\n", integers),
            "INT64[3] [9007199254740993, 12, 1000]");
  EXPECT_TRUE(says(loaded("1\n2.5\n", integers), "line 2, column 1: \"2.5\" has a fraction"));
  EXPECT_TRUE(says(loaded("256\n", {DType::kUint8}), "out of range for UINT8"));
  EXPECT_EQ(loaded("flag\nTRUE\n0\n", {Type(DType::kBool, {-1})}), "BOOL[2] [true, false]");
  const LoadOptions texts{Type(DType::kString, {-1})};
  EXPECT_TRUE(says(loaded("cat\ndog\n", texts), "cannot tell whether this is a header"));
  EXPECT_TRUE(says(loaded("name\n\"caf\xE9\"\n", texts),
                   "line 2, column 1 (\"name\"): the text is not UTF-8"));
}

TEST_F(CsvFiles, TextIsWrittenSoThatNoSpreadsheetRunsIt) {
  save_group(scratch_ / "a.csv", {{"=x", Tensor({2}, std::vector<std::string>{"=1+1", "-1"})},
                                  {"m", Tensor({2, 2}, {0.1F, -2.0F, 3.0F, 4.0F})}});
  EXPECT_EQ(file_bytes(scratch_ / "a.csv"), "\"'=x\",m.0,m.1\n\"'=1+1\",0.1,-2\n\"-1\",3,4\n");
  EXPECT_TRUE(says(
      outcome_of([&] { save_group(scratch_ / "a.csv", {{"a", 1}, {"b", Tensor({2}, {1, 2})}}); }),
      "a.csv: \"b\" has 2 rows, but \"a\" has 1"));
}

TEST_F(CsvFiles, RowsThatStraddleBuffersArriveOnceAndLinesStayCounted) {
  constexpr int kRows = 40'000;
  std::string text = "n,note\r\n";
  for (int i = 0; i < kRows; ++i) text += std::to_string(i) + ",\"a\"\"\r\nb\"\r\n";
  csv::Reader reader(InputFile(scratch_.write("a.csv", text + "x,y\r\n")), CsvOptions{});
  const std::vector<csv::Selection> selections = {{{{"n"}}, DType::kInt64},
                                                  {{{"note"}}, DType::kString}};
  for (int64_t next = 0; next < kRows;) {
    const std::vector<Tensor> batch = reader.read(selections, 1000);
    for (const int64_t n : batch[0].values<int64_t>()) ASSERT_EQ(n, next++);
    ASSERT_EQ(std::ranges::count(batch[1].values<std::string>(), "a\"\r\nb"), 1000);
  }
  EXPECT_TRUE(says(outcome_of([&] { reader.read(selections, 1); }), "line 80002, column 1"));
}

TEST_F(CsvFiles, AnEndlessRowIsRefused) {
  EXPECT_TRUE(says(loaded("a,b\n1,2\n3,4\n5,6\n7,\"" + std::string(size_t{33} << 20, 'x')),
                   "line 5: the row is longer than the limit"));
}

}  // namespace
}  // namespace sluice
