#include "base/limits.h"
#include "language/running.h"
#include "sluice/builder.h"
#include "sluice/inspect.h"
#include "sluice/kernels.h"

namespace sluice::language {
namespace {

std::string repeated(const std::string& text, int64_t times) {
  std::string all;
  for (int64_t i = 0; i < times; ++i) all += text;
  return all;
}

TEST(SourceErrors, SyntaxErrorsComeTogetherEachWithItsLineAndMark) {
  EXPECT_EQ(run_main("  x := 1\n  print(1 2)\n  if x = 2 {\n    y = )\n  }\n  z = \"open"),
            R"text(t.sl:2:5: error: write = for :=; a variable belongs to its whole func
    2 |   x := 1
      |     ^~
t.sl:3:11: error: expected "," or ")", not "2"
    3 |   print(1 2)
      |           ^
t.sl:4:8: error: write == to compare, or assign before the if
    4 |   if x = 2 {
      |        ^
t.sl:7:7: error: the closing " is missing
    7 |   z = "open
      |       ^~~~~)text");
}

TEST(SourceErrors, TheVerifiersErrorsMarkTheOperandAndAreNotRepeatedForWhatFollows) {
  EXPECT_EQ(
      run_main("  total = 1\n  x = totl + 2\n  go { print(x + 1) }\n  y = relux(total)"),
      R"(t.sl:3:7: error: in block "main": "totl" is not a param, and no earlier op assigns it; did you mean "total"?
    3 |   x = totl + 2
      |       ^~~~
t.sl:5:7: error: in block "main": unknown kernel "relux"; did you mean "relu"?
    5 |   y = relux(total)
      |       ^~~~~)");
}

TEST(SourceErrors, AMoveIsNotedWithTheCureInTheLanguagesOwnWords) {
  EXPECT_EQ(run_main("c = make(channel<INT64>, 1); x = 1\nc <- x\nprint(x)"),
            R"(t.sl:4:7: error: in block "main": "x" is used after it was moved
    4 | print(x)
      |       ^
t.sl:3:1: note: moved by this send; send copy(x) to keep it
    3 | c <- x
      | ^~~~~~)");
}

TEST(SourceErrors, AFailureInARunShowsItsLineToo) {
  EXPECT_TRUE(says(run_main("x = [1]; i = 3\nprint(1 + x[i])"), "\n    3 | print(1 + x[i])\n"));
}

TEST(SourceErrors, TheMarkStaysUnderThePlaceAfterTabsAndWideCharacters) {
  EXPECT_EQ(run_main("\tprint(\"日本é\", $)"), R"(t.sl:2:15: error: unexpected character "$"
    2 |     print("日本é", $)
      |                    ^)");
}

TEST(SourceErrors, AVeryLongLineIsCutAroundThePlace) {
  const std::string many = repeated("1, ", 5000);
  const std::string message = run_main("print(" + many + "$" + many + "1)");
  EXPECT_TRUE(says(message, "| ..."));
  EXPECT_LT(message.size(), 500);
}

TEST(SourceErrors, EachMistakeHasItsOwnWords) {
  for (const auto& [body, cause] : std::vector<std::pair<std::string, std::string>>{
           {"print(“a”)", "unexpected character U+201C"},
           {"# note", "a comment begins with //"},
           {R"(x = "\d")", "unknown escape"},
           {R"(x = "\xff")", "do not make UTF-8"},
           {"x = 2y", "not a number"},
           {"any = 1", "is a keyword"},
           {"1 + 2 = 3", "only a variable"},
           {"a = 1; a + 1", "the value is not used"},
           {"a, b = 1", "this gives 1 value, not 2"},
           {"a, b = 1, 2, 3", "3 values cannot be assigned to 2 variables"},
           {"a, b = relu(1)", "gives 1 result, but is assigned to 2 variables"},
           {"x = [[1], [2, 3]]", "must all be as long as the first"},
           {"x = []", "say what is empty"},
           {"x = UINT8([300])", "UINT8"},
           {"x = INT64[3]{1, 2}", "needs 3 values, not 2"},
           {"k = 1; x = softmax([1.0], axis: k)", "attribute is fixed"},
           {"x = softmax([1.0], axis = 0)", "NAME: VALUE"},
           {"sleep(5)", "the unit"},
           {"go func() {}()", "write go { ... }"},
           {"go { return 1 }", "a go body has no results"},
           {"case 1:", "not directly inside a select"},
           {"select { case x = 1: }", "a case sends, receives"},
           {R"(s = "ab"; print(s[0]))", "take a part of it with a slice"},
           {"x = [1]; x = append(x, 2)", "join tensors with concat"},
           {"mainn()", R"(unknown func "mainn"; did you mean "main"?)"},
           {"var x = 1", "there is no var"},
           {"x = [1]; for i = range x {}", "for i, item = range x"},
           {"x = [1]; print(x > 0 && abs(x) < 3)", "write & or |"},
           {"m = make(map<INT64, BOOL>); v, ok = m[1]", "map_has"},
           {"for i = range 2 { for i = 0; i < 3; i++ {} }", "a loop around this one"},
           {"if true {", "to close this"},
           {"/* open", "has no */"}}) {
    EXPECT_TRUE(says(run_main(body), cause)) << body;
  }
  EXPECT_TRUE(says(run_file("blocks { name: \"main\" }"), "this is protobuf text"));
  EXPECT_TRUE(says(run_file("// Nothing.\n"), "no block named \"main\""));
}

TEST(SourceFiles, AsPeopleSaveThemGiveTheSameProgramAndTheSameLines) {
  const auto saved = [](const std::string& start, const std::string& end, const std::string& last) {
    return start + "#!/usr/bin/env sluice" + end + "func main() {  // Hello." + end + "\tx = 1" +
           end + "\tprint(" + last + ")" + end + "}";
  };
  const std::string clean = from_source(saved("", "\n", "x")).serialize();
  for (const char* start : {"", "\xEF\xBB\xBF"}) {
    for (const char* end : {"\n", "\r\n", "\r", " \t\r\n"}) {
      EXPECT_EQ(from_source(saved(start, end, "x")).serialize(), clean);
      EXPECT_TRUE(says(run_file(saved(start, end, "y")), "t.sl:4:8: error"));
    }
  }
  EXPECT_TRUE(says(run_main("// caf\xE9"), "t.sl:2:7: error: this line is not UTF-8"));
  EXPECT_TRUE(says(run_file(std::string("\xFF\xFE"
                                        "f\0",
                                        4)),
                   "UTF-16"));
}

TEST(SourceLimits, NestingOfEveryKindIsRefusedPastItsLimit) {
  constexpr int kDeep = 100'000;
  for (const std::string& body :
       {"x = " + repeated("(", kDeep), "x = " + repeated("[", kDeep), "x = " + repeated("!", kDeep),
        "x = y" + repeated(" + y", kDeep), "x = y" + repeated("[0]", kDeep),
        "x = " + repeated("f(", kDeep), repeated("go {", kDeep), repeated("sleep(", kDeep),
        "c = make(" + repeated("channel<", kDeep), "x = " + repeated("INT64[", kDeep)}) {
    EXPECT_TRUE(says(run_main(body), "nest at most 200 deep")) << body.substr(0, 20);
  }
  const int most = limits::kSourceNesting - 2;
  EXPECT_EQ(run_main("print(" + repeated("(", most) + "1" + repeated(")", most + 1)), "1");
}

TEST(SourceLimits, OnlyAScreenfulOfErrorsIsReported) {
  const std::string message = run_main(repeated("x = )\n", 10'000));
  EXPECT_TRUE(message.ends_with("there are more errors than these"));
  EXPECT_LT(message.size(), 10'000);
}

TEST(SourceWithKernels, IsTranslatedAgainOnceTheUsersKernelsAreKnown) {
  Kernels kernels;
  kernels.add("shout", [](const std::string& text) { return text + "!"; });
  kernels.add_block("twice", [](int64_t n) { return 2 * n; });
  const Program program = from_source(R"(func main() { print(shout("a") + "b", twice(4) + 1) })");
  EXPECT_TRUE(says(outcome_of([&] { program.serialize(); }), "unknown kernel \"shout\""));
  EXPECT_TRUE(says(to_pseudocode(program), "shout("));
  EXPECT_EQ(ending_of_source(program.with_kernels(kernels)), "a!b 9");
  Builder b(kernels);
  b.include("part", program);
  b.call("part");
  EXPECT_EQ(ending_of_source(b.build()), "a!b 9");
}

}  // namespace
}  // namespace sluice::language
