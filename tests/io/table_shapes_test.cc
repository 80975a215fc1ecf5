// Tables that are not plain CSV: unquoted, aligned by spaces, without names, or slow to arrive.
#include <unistd.h>

#include <array>

#include "io/csv/reader.h"
#include "io/formats.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {
namespace {

class TableShapes : public testing::Test {
 protected:
  std::string loaded(const std::string& text, const LoadOptions& options = {},
                     const std::string& name = "a.csv") {
    return outcome_of<InvalidInput>(
        [&] { return load_tensor(scratch_.write(name, text), options); });
  }

  const Type texts_{DType::kString, {-1}};
  const Type text_table_{DType::kString, {-1, -1}};
  Scratch scratch_;
};

TEST_F(TableShapes, AQuoteThatMaySwallowRowsIsReportedAndTheOptionSettlesIt) {
  for (const char separator : {'\t', '|'}) {
    std::string text = "line,n\nsaid,1\n\"Go,2\n\nhome\",3\nend,4\n";
    std::ranges::replace(text, ',', separator);
    EXPECT_TRUE(says(loaded(text, {.names = {"n"}}), "lines 3 to 5: cannot tell"));
    EXPECT_EQ(loaded(text, {texts_, {"line"}, {.quotes = false}}),
              R"(STRING[4] ["said", "\"Go", "home\"", "end"])");
    EXPECT_EQ(loaded(text, {.names = {"n"}, .csv = {.quotes = true}}),
              "FLOAT64[3, 1] [[1], [3], [4]]");
  }
  EXPECT_TRUE(says(loaded("n\tline\n1\t\"Go\n2\thome\"\n", {.names = {"n"}}), "cannot tell"));
  EXPECT_EQ(loaded("line\tn\nsaid\t1\n\"two\nlines\"\t2\n", {.names = {"n"}}),
            "FLOAT64[2, 1] [[1], [2]]");
}

TEST_F(TableShapes, AStrayQuoteNamesTheOptionThatMakesItText) {
  for (const char* text : {"line\tn\n\"No\" he said\t1\n", "line\tn\n\"No\t1\n"}) {
    EXPECT_TRUE(says(loaded(text, {.names = {"n"}}), "set the option quotes to no"));
    EXPECT_EQ(loaded(text, {.names = {"n"}, .csv = {.quotes = false}}), "FLOAT64[1, 1] [[1]]");
  }
}

TEST_F(TableShapes, WrittenTextComesBackWhateverItHolds) {
  for (const std::vector<std::string>& cells :
       std::vector<std::vector<std::string>>{{"a", "b", "", "", "c", ""},
                                             {"", "", "", "", "", ""},
                                             {"1", "2", "", "", "3", "4"},
                                             {"a\tb\nc", "d", "1 2", "3 4", "", ""}}) {
    for (const char* name : {"a.csv", "a.tsv"}) {
      const Tensor table({3, 2}, cells);
      save_tensor(scratch_ / name, table);
      EXPECT_EQ(typed_text(load_tensor(scratch_ / name, {text_table_})), typed_text(table));
    }
  }
}

TEST_F(TableShapes, QuotedEmptyCellsAmongNumbersAreABlankLine) {
  EXPECT_EQ(loaded("\"a\",\"b\"\n\"1\",\"2\"\n\"\",\"\"\n"), "FLOAT64[1, 2] [[1, 2]]");
}

TEST_F(TableShapes, ALineOfTextIsNotAnEmptyTable) {
  const LoadOptions bytes{Type(DType::kUint8, {-1})};
  for (const char* text : {"good morning\n", "x marks it", "Dear sir, x\n", "x\n"}) {
    const std::string file = scratch_.write("a.txt", text);
    EXPECT_TRUE(says(outcome_of([&] { return read_tensor(InputFile(file), bytes, "x"); }),
                     "one line of text, not a table"));
  }
  EXPECT_EQ(loaded("x,y\n", {}, "a.txt"), "FLOAT64[0, 2] []");
  EXPECT_EQ(loaded("count\n", bytes), "UINT8[0] []");
  EXPECT_EQ(loaded("count\n7\n", bytes, "a.txt"), "UINT8[1] [7]");
}

TEST_F(TableShapes, ColumnsOfNumbersMayBeAlignedBySpaces) {
  for (const char* text : {"  1.5    2\n-30.0  400\n", "1.5 2\r\n\r\n-30 400 \r\n",
                           "# x y\n1.500e+00 2.000e+00\n-3.000e+01 4.000e+02\n",
                           "Readings\n   x    y\n 1.5    2\n -30  400"}) {
    EXPECT_EQ(loaded(text), "FLOAT64[2, 2] [[1.5, 2], [-30, 400]]") << text;
  }
  EXPECT_EQ(loaded("tree   age\n\"red oak\"  12\nelm 7\n", {texts_, {"tree"}}),
            R"(STRING[2] ["red oak", "elm"])");
  EXPECT_TRUE(says(loaded("1 2 3\n4 5\n6 7 8\n"),
                   "line 2: 2 columns where the first row has 3, with runs of spaces"));
}

TEST_F(TableShapes, SpacesSeparateNothingUnlessThatIsPlain) {
  EXPECT_EQ(loaded("1 2\n3 4\n", {texts_}), R"(STRING[2] ["1 2", "3 4"])");
  EXPECT_EQ(loaded("Years 2020 2021\n1\n", {.csv = {.header = true}}), "FLOAT64[1, 1] [[1]]");
  EXPECT_TRUE(says(loaded("1 250\n12 500\n"),
                   "set the option aligned, or else save it without thousands separators"));
  EXPECT_EQ(loaded("1 250\n12 500\n", {.csv = {.aligned = true}}),
            "FLOAT64[2, 2] [[1, 250], [12, 500]]");
  EXPECT_EQ(loaded("1 May 2020\n", {.type = texts_, .csv = {.header = false}, .positions = {0}}),
            R"(STRING[1] ["1 May 2020"])");
  EXPECT_TRUE(says(loaded("0.5  1\t\"fir\"\n1.5  2\t\"yew\"\n", {.positions = {0}}),
                   "set the option aligned"));
  const std::string mixed = "0.5  1\t2\n1.5  3\t4\n";
  EXPECT_TRUE(loaded(mixed).ends_with("set the option aligned")) << loaded(mixed);
  EXPECT_EQ(loaded(mixed, {.csv = {.aligned = true}}), "FLOAT64[2, 3] [[0.5, 1, 2], [1.5, 3, 4]]");
  EXPECT_TRUE(says(loaded("1 2\n", {.csv = {.aligned = false}}), "not a number"));
  EXPECT_TRUE(says(loaded("1 2\n", {.csv = {.separator = ',', .aligned = true}}), "exclude"));
}

TEST_F(TableShapes, ColumnsArePickedByPosition) {
  const std::string text = "1,2,fir\n3,4,yew\n";
  EXPECT_EQ(loaded(text, {.positions = {1, 0}}), "FLOAT64[2, 2] [[2, 1], [4, 3]]");
  EXPECT_EQ(loaded(text, {.drop_positions = {-1}}), "FLOAT64[2, 2] [[1, 2], [3, 4]]");
  EXPECT_EQ(loaded(text, {.type = texts_, .positions = {-1}}), R"(STRING[2] ["fir", "yew"])");
  EXPECT_EQ(loaded("a,b\n1,2\n", {.positions = {1}}), "FLOAT64[1, 1] [[2]]");
  EXPECT_TRUE(says(loaded(text, {.positions = {3}}), "no column at position 3"));
  EXPECT_TRUE(says(loaded(text, {.drop_positions = {-4}}), "no column at position -4"));
  EXPECT_TRUE(says(loaded(text, {.names = {"a"}, .positions = {0}}), "in one way"));
  EXPECT_TRUE(says(loaded(text, {.positions = {0}}, "a.npy"), "only CSV files"));
}

TEST_F(TableShapes, AHeaderThatNamesColumnsByNumbersIsNotPickedFromAsARow) {
  for (const char* text : {"id,0,1\n7,5,9\n", ",0,1\n0,5,9\n", "land,2019,2020\nChad,5,9\n"}) {
    EXPECT_TRUE(says(loaded(text, {.drop_positions = {0}}), "line 1: cannot tell")) << text;
    EXPECT_EQ(loaded(text, {.csv = {.header = true}, .drop_positions = {0}}),
              "FLOAT64[1, 2] [[5, 9]]");
  }
}

TEST_F(TableShapes, AColumnOfTextReadAsNumbersIsCalledThat) {
  for (const char* text : {"1,fir\n2,yew\n", "n,tree\n1,fir\n2,yew\n"}) {
    EXPECT_TRUE(loaded(text).ends_with("as STRING, or pick only the other columns"))
        << loaded(text);
  }
}

// This takes minutes if each name is sought through the whole header.
TEST_F(TableShapes, AVeryWideTableIsPickedByName) {
  constexpr int kColumns = 200'000;
  LoadOptions options;
  std::string header, row;
  for (int i = 0; i < kColumns; ++i) {
    header += "c" + std::to_string(i) + ",";
    row += std::to_string(i) + ",";
    options.names.push_back("C" + std::to_string(kColumns - 1 - i));
  }
  const Tensor table = load_tensor(scratch_.write("a.csv", header + "\n" + row + "\n"), options);
  ASSERT_EQ(table.count(), kColumns);
  EXPECT_EQ(table.values<double>().front(), kColumns - 1);
  EXPECT_EQ(table.values<double>().back(), 0);
}

// The pipe stays open, so a reader that waits for more than it needs never returns.
class SlowPipe : public testing::Test {
 protected:
  SlowPipe() { EXPECT_EQ(::pipe(ends_.data()), 0); }
  ~SlowPipe() override {
    ::close(ends_[0]);
    end();
  }

  void send(std::string_view text) {
    EXPECT_EQ(::write(ends_[1], text.data(), text.size()), std::ssize(text));
  }
  void end() {
    if (ends_[1] >= 0) ::close(std::exchange(ends_[1], -1));
  }
  csv::Reader& reader() {
    if (!reader_) reader_.emplace(InputFile("/dev/fd/" + std::to_string(ends_[0])), CsvOptions{});
    return *reader_;
  }
  std::string next_row(const csv::Selection& columns = {}) {
    return outcome_of([&] { return reader().read({&columns, 1}, 1)[0]; });
  }
  // Sends one of these each time the reader comes for more.
  void send_when_asked(std::vector<std::string> pieces) {
    reader().input().set_poll([this, pieces = std::move(pieces), next = size_t{0}]() mutable {
      if (next < pieces.size()) send(pieces[next++]);
    });
  }

 private:
  std::array<int, 2> ends_{-1, -1};
  std::optional<csv::Reader> reader_;
};

TEST_F(SlowPipe, EachRowIsReadAsItComes) {
  send("7\n");
  EXPECT_EQ(next_row(), "FLOAT64[1, 1] [[7]]");
  send("8\r\n9");
  EXPECT_EQ(next_row(), "FLOAT64[1, 1] [[8]]");
  send("1\n");
  EXPECT_EQ(next_row(), "FLOAT64[1, 1] [[91]]");
  end();
  EXPECT_EQ(next_row(), "FLOAT64[0, 1] []");
}

TEST_F(SlowPipe, ATitleAndAHeaderMayComeLineByLine) {
  send("Read");
  reader();
  send_when_asked({"ings\n", "", "From the roof\n", "", "t;deg", "rees\n", "", "1;20,5\n"});
  EXPECT_EQ(next_row({.names = {{"degrees"}}}), "FLOAT64[1, 1] [[20.5]]");
}

TEST_F(SlowPipe, ALastRowOfTotalsIsNoticedOnceThePipeEnds) {
  send("a,b\nx,1\ny,2\nTotal,3\n");
  const csv::Selection b{.names = {{"b"}}};
  EXPECT_EQ(next_row(b), "FLOAT64[1, 1] [[1]]");
  EXPECT_EQ(next_row(b), "FLOAT64[1, 1] [[2]]");
  end();
  EXPECT_TRUE(says(next_row(b), "looks like totals"));
}

}  // namespace
}  // namespace sluice
