#include <algorithm>
#include <filesystem>
#include <regex>
#include <set>

#include "language/running.h"
#include "program/spelling.h"
#include "support/scratch.h"

namespace sluice::language {
namespace {

TEST(SourceLayoutTest, SetsSpacesAndIndentationAndKeepsCommentsAndLineBreaks) {
  const std::string laid_out = R"(#!/usr/bin/env sluice
// About.

func main(
    n INT64 = -1,  // How many.
    c channel<list<FLOAT32[2, -1]>, BOOL>,
) (y INT64) {
  x = INT64[2]{1, 2}[::-1] /* in
  passing */
  for i = 0; i < -n; i++ { y = - -x[i:] +
        f(1, axis: 0) }

  select {
  // Before a case.
  case <-c if !true:
    // Inside one.
    c <- ()
  default:
  }
  if true {} else {
    sleep(5 ms)
  }
}
)";
  EXPECT_EQ(format_source("\xEF\xBB\xBF#!/usr/bin/env sluice\r\n// About.  \r\n\r\n\r\n"
                          "func main (\nn INT64=-1,// How many.\n"
                          "\tc channel < list<FLOAT32 [ 2,-1 ] > ,BOOL >,\n  )(y INT64){\n\n"
                          "x=INT64[2] { 1,2 } [ : : - 1 ]/* in\r\n  passing */\n"
                          "for i=0;i< - n;i ++{y=- - x[i :]+\nf (1,axis :0)}\n\n"
                          "select{\n// Before a case.\ncase <- c if ! true :\n // Inside one.\n"
                          "c<-( )\n default:\n}\nif true{ }else{\nsleep(5ms)\n\n}\n}"
                          "\n"),
            laid_out);
  EXPECT_EQ(format_source(laid_out), laid_out);
}

TEST(SourceLayoutTest, EveryExampleIsLaidOutAndSurvivesConversion) {
  int examples = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(SLUICE_SOURCE_DIR "/programs")) {
    if (entry.path().extension() != ".sl") continue;
    ++examples;
    const std::string text = file_bytes(entry.path());
    EXPECT_EQ(format_source(text), text) << entry.path();
    if (entry.path().parent_path().filename() == "plugin") continue;
    const std::string converted = Program::load(entry.path()).serialize(Program::Format::kSource);
    EXPECT_EQ(format_source(converted), converted) << entry.path();
    EXPECT_NO_THROW(from_source(converted).check()) << entry.path();
  }
  EXPECT_GT(examples, 10);
}

TEST(EditorFiles, HighlightEveryReservedWordOfTheGrammar) {
  const auto words_in = [](const std::string& file) {
    const std::string text = file_bytes(SLUICE_SOURCE_DIR + file);
    const std::regex word(R"(\w\w+)");
    return std::set<std::string>(std::sregex_token_iterator(text.begin(), text.end(), word), {});
  };
  std::set<std::string> reserved = words_in("/docs/grammar.md");
  std::erase_if(reserved, [](const auto& word) { return !is_keyword(word) && !is_built_in(word); });
  EXPECT_GT(reserved.size(), 40);
  for (const std::string file : {"vscode/sluice.tmLanguage.json", "vim/syntax/sluice.vim"}) {
    EXPECT_TRUE(std::ranges::includes(words_in("/tools/editors/" + file), reserved)) << file;
  }
}

TEST(SourceLayoutTest, AFileWithASyntaxErrorIsLeftAsItWas) {
  const Scratch folder;
  const std::string file = folder.write("bad.sl", "func  main( {");
  EXPECT_THROW(format_source_file(file), InvalidProgram);
  EXPECT_EQ(file_bytes(file), "func  main( {");
}

}  // namespace
}  // namespace sluice::language
