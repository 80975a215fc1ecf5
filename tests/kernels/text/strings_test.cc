#include <random>

#include "kernels/text/support.h"
#include "sluice/kernels.h"
#include "support/outcome.h"

namespace sluice {
namespace {

using namespace std::string_literals;

TEST(StringsTest, ConcatBroadcastsAndLeavesASharedStringAlone) {
  EXPECT_EQ(call("string_concat", {Tensor({2, 1}, Strings{"a", "b"}), texts({"1", "2", "3"})}),
            Tensor({2, 3}, Strings{"a1", "a2", "a3", "b1", "b2", "b3"}));
  const Tensor kept = "ab";
  EXPECT_EQ(call("string_concat", {kept, kept}), "abab");
  EXPECT_EQ(kept, "ab");
  std::vector<Value> unshared(2, Tensor("b"));
  unshared[0] = "a";
  EXPECT_EQ(call("string_concat", std::move(unshared)), "ab");
}

TEST(StringsTest, LengthsAndSlicesCountBytesAndClamp) {
  EXPECT_EQ(call("string_length", {texts({"", "é"})}), int64s({0, 2}));
  EXPECT_EQ(
      call("string_slice", {"hello", int64s({1, -3, INT64_MIN, 4}), int64s({3, INT64_MAX, -4, 2})}),
      texts({"el", "llo", "h", ""}));
  EXPECT_EQ(call("string_slice", {"hello", int32_t{1}, uint8_t{2}}), "e");
}

TEST(StringsTest, OrderIsThatOfUnsignedBytes) {
  const Tensor some = texts({"", "Z", "a", "ab", "é"});
  EXPECT_EQ(to_string(call("less", {some, "a"})), "[true, true, false, false, false]");
  EXPECT_EQ(to_string(call("less_equal", {some, "a"})), "[true, true, true, false, false]");
  EXPECT_EQ(to_string(call("greater", {some, "a"})), "[false, false, false, true, true]");
  EXPECT_EQ(to_string(call("greater_equal", {"a", some})), "[true, true, true, false, false]");
  EXPECT_TRUE(says(call_error("less", {true, false}), "BOOL"));
  using namespace text;
  EXPECT_EQ(printed_by(program(string("a", "a") + string("b", "b") + let("x", "less", {"a", "b"}) +
                               let("y", "greater", {"a", "b"}) + print({"x", "y"}))),
            "true false\n");
}

TEST(StringsTest, NumbersSurviveTheRoundTrip) {
  const Tensor reals({4}, {0.1, -1e300, 5e-324, 3.0});
  EXPECT_EQ(call("to_string", {reals}), texts({"0.1", "-1e+300", "5e-324", "3"}));
  EXPECT_EQ(call("parse_number", {call("to_string", {reals})}), reals);
  EXPECT_EQ(call("to_string", {0.1F}), "0.1");
  EXPECT_EQ(call("to_string", {true}), "true");
  EXPECT_EQ(
      call("parse_number", {texts({" 12\t", "-9223372036854775808"})}, {{"dtype", DType::kInt64}}),
      int64s({12, INT64_MIN}));
}

TEST(StringsTest, ABadNumberIsNamedWithItsPlace) {
  EXPECT_EQ(call_error("parse_number", {texts({"1", "1x"})}),
            "element [1]: \"1x\" is not a number");
  EXPECT_EQ(call_error("parse_number", {""}), "\"\" is not a number");
  EXPECT_EQ(call_error("parse_number", {"256"}, {{"dtype", DType::kUint8}}),
            "\"256\" is out of range for UINT8");
}

TEST(StringsTest, SplitPadsItsRowsAndCountsTheirParts) {
  EXPECT_EQ(call("string_split", {"a,,b,", ","}), texts({"a", "", "b", ""}));
  EXPECT_EQ(call("string_split", {"", ","}), texts({""}));
  EXPECT_EQ(call("string_split", {"aé\xFF", ""}), texts({"a", "é", "\xFF"}));
  const auto results = call_all("string_split", {texts({"a::b", "c"}), "::"}, {}, 2);
  EXPECT_EQ(results[0].tensor(), Tensor({2, 2}, Strings{"a", "b", "c", ""}));
  EXPECT_EQ(results[1].tensor(), int64s({2, 1}));
  EXPECT_EQ(call("string_join", {results[0], "-"}), texts({"a-b", "c-"}));
  EXPECT_EQ(call("string_join", {texts({}), "-"}), "");
}

TEST(StringsTest, FieldsEndAtEveryUnicodeSpaceAndAtNothingElse) {
  const Strings spaces{" ",        "\t",     "\n",     "\v",     "\f",     "\r",
                       "\xC2\x85", "\u00A0", "\u1680", "\u2000", "\u200A", "\u2028",
                       "\u2029",   "\u202F", "\u205F", "\u3000"};
  const Strings others{"a",    "\0"s,      "\x1C",  "é",      "\u200B", "\u180E",
                       "\xC2", "\xE2\x80", "x\x85", "\uFEFF", "\u3001", std::string(70, 'w')};
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000 && !HasFailure(); ++trial) {
    std::string text;
    Strings words;
    bool in_word = false;
    for (unsigned left = random() % 80; left > 0; --left) {
      const bool is_space = random() % 2 == 0;
      const Strings& from = is_space ? spaces : others;
      const std::string& part = from[random() % from.size()];
      text += part;
      if (!is_space) (in_word ? words.back() : words.emplace_back()) += part;
      in_word = !is_space;
    }
    EXPECT_EQ(strings_in(call("string_fields", {text})), words) << "trial " << trial;
  }
  const auto results = call_all("string_fields", {texts({"a b", " ", "c"})}, {}, 2);
  EXPECT_EQ(results[0].tensor(), texts({"a", "b", "c"}));
  EXPECT_EQ(results[1].tensor(), int64s({2, 0, 1}));
}

TEST(StringsTest, TrimAndCaseGoByWholeCharacters) {
  EXPECT_EQ(call("string_trim", {texts({"\u3000 a b\u00A0\n", " ", "à"})}),
            texts({"a b", "", "à"}));
  EXPECT_EQ(call("string_trim", {"éxèé", "éx"}), "è");
  EXPECT_EQ(call("string_upper", {"az{é я ß \xFF\xC3"}), "AZ{É Я ß \xFF\xC3");
  EXPECT_EQ(call("string_lower", {"AZ[É Ω I"}), "az[é ω i");
}

TEST(StringsTest, SearchesFindTheFirstPlace) {
  EXPECT_EQ(call("string_find", {"banana", texts({"an", "x", ""})}), int64s({1, -1, 0}));
  EXPECT_EQ(call("string_contains", {"a\0b"s, "\0b"s}), true);
  EXPECT_EQ(to_string(call("string_starts_with", {texts({"ab", "ba"}), "a"})), "[true, false]");
  EXPECT_EQ(to_string(call("string_ends_with", {texts({"ab", "ba"}), "a"})), "[false, true]");
  EXPECT_EQ(call("string_replace", {"aaa.a", "aa", "a"}), "aa.a");
  EXPECT_TRUE(says(call_error("string_replace", {"a", "", "b"}), "empty"));
}

TEST(StringsTest, AnyBytesMakeAString) {
  const Tensor bytes({3}, std::vector<uint8_t>{0, 255, 65});
  EXPECT_EQ(call("string_to_bytes", {call("string_from_bytes", {bytes})}), bytes);
  EXPECT_EQ(call("string_from_bytes", {Tensor({2, 1}, std::vector<uint8_t>{65, 66})}),
            texts({"A", "B"}));
}

TEST(StringsTest, TextThatGrowsPastTheMemoryLimitFailsBeforeItIsMade) {
  using namespace text;
  const std::string grow = string("s", std::string(100, 'a')) + string("a", "a") +
                           forever(let("s", "string_replace", {"s", "a", "s"}));
  EXPECT_TRUE(throws<RunError>([&] { printed_by(program(grow), {.memory_limit = 1 << 20}); },
                               {"string_replace", "memory limit"}));
}

TEST(FormatTest, FieldsTakeTheValuesInTurnOrByNumber) {
  EXPECT_EQ(call("format", {"{} {:.2f} {:>4}|{:03x} {{{}}}", "a", 0.126, true, int64_t{26}, 0.1F}),
            "a 0.13 true|01a {0.1}");
  EXPECT_EQ(call("format", {"{1}{0}{1}", int64s({1, 2}), "-"}), texts({"-1-", "-2-"}));
  EXPECT_EQ(call("format", {"{:2}", int8_t{65}}), "65");
}

TEST(FormatTest, ABadPatternIsExplained) {
  const std::pair<const char*, const char*> faults[] = {
      {"{", "byte 0 of the pattern has no partner"},
      {"{}}", "byte 2"},
      {"{} {}", "has no value"},
      {"x", "no field for value 0"},
      {"{:99999999999999999999}", "limit of 4096"},
      {"{:.5000f}", "limit of 4096"},
      {"{:{}}", "brace"},
      {"{:L}", "locale"},
      {"{:d}", "does not suit FLOAT64"},
      {"{name}", "number"}};
  for (const auto& [pattern, cause] : faults) {
    EXPECT_TRUE(says(call_error("format", {pattern, 1.5}), cause));
  }
}

TEST(RegexTest, MatchesAndGroupsComeForEachString) {
  const Tensor lines = texts({"x=12;", "y=", "none"});
  EXPECT_EQ(to_string(call("regex_match", {lines, "\\w=\\d*"})), "[true, true, false]");
  EXPECT_EQ(to_string(call("regex_full_match", {lines, "\\w=\\d*"})), "[false, true, false]");
  EXPECT_EQ(call("regex_groups", {lines, "(\\w)=(\\d+)?"}),
            Tensor({3, 3}, Strings{"x=12", "x", "12", "y=", "y", "", "", "", ""}));
  EXPECT_EQ(call("regex_find_all", {texts({"1 22", "é333"}), "\\d+"}), texts({"1", "22", "333"}));
}

TEST(RegexTest, EmptyMatchesAreAsInGo) {
  EXPECT_EQ(call("regex_find_all", {"baaé", "a*"}), texts({"", "aa", ""}));
  EXPECT_EQ(call("regex_replace", {"baaé", "a*", "-"}), "-b-é-");
  EXPECT_EQ(call("regex_replace", {"aaa", "^a", ""}), "aa");
}

TEST(RegexTest, AReplacementNamesGroups) {
  EXPECT_EQ(call("regex_replace", {"a=1 b=2", "(.)=(.)", "$2${1}0$$<$0>"}), "1a0$<a=1> 2b0$<b=2>");
  EXPECT_TRUE(says(call_error("regex_replace", {"a", "(a)", "$2"}), "has 1 group"));
  EXPECT_TRUE(says(call_error("regex_replace", {"a", "a", "$x"}), "$$"));
}

TEST(RegexTest, APatternThatWouldBacktrackForEverEnds) {
  EXPECT_EQ(call("regex_full_match", {std::string(100'000, 'a'), "(a*)*b"}), false);
}

TEST(RegexTest, BadConstantPatternsAreRefusedBeforeTheRun) {
  using namespace text;
  const auto check = [](const std::string& pattern, const std::string& kernel) {
    return [=] { program(string("p", pattern) + let("x", kernel, {"p", "p"})).check(); };
  };
  EXPECT_TRUE(throws<InvalidProgram>(check("a(", "regex_match"), {"not a regular", "missing )"}));
  EXPECT_TRUE(throws<InvalidProgram>(check("{:d}", "format"), {"does not suit STRING"}));
}

TEST(JsonTest, AFieldIsFoundByKeyOrPath) {
  const std::string line =
      R"({"x":{"n":1},"n":9007199254740993,"a.b":"\u00e9\n","u":{"t":[0.1,{"k/":true},[]]},"z":null})";
  EXPECT_EQ(call("json_field", {line, "n"}, {{"dtype", DType::kInt64}}), int64_t{9007199254740993});
  EXPECT_EQ(call("json_field", {line, "a.b"}), "é\n");
  EXPECT_EQ(call("json_field", {line, "/u/t/0"}, {{"dtype", DType::kFloat64}}), 0.1);
  EXPECT_EQ(call("json_field", {line, "/u/t/1/k~1"}, {{"dtype", DType::kBool}}), true);
  EXPECT_EQ(call("json_field", {line, "u"}), R"({"t":[0.1,{"k/":true},[]]})");
  for (const char* absent : {"z", "t", "/u/t/3", "/n/0"}) {
    EXPECT_EQ(call("json_has", {line, absent}), false) << absent;
  }
  EXPECT_EQ(call("json_has", {R"({"a":{"b":1},"a":2})", "/a/b"}), false);
}

TEST(JsonTest, AMissingFieldFailsUnlessItIsOptional) {
  const Tensor lines = texts({R"({"n":1})", "{}"});
  EXPECT_TRUE(says(call_error("json_field", {lines, "n"}), "[1]: the field \"n\": it is missing"));
  EXPECT_EQ(call("json_field", {lines, "n"}, {{"dtype", DType::kInt64}, {"optional", 1}}),
            int64s({1, 0}));
  EXPECT_TRUE(says(call_error("json_field", {R"({"n":"1"})", "n"}, {{"dtype", DType::kInt64}}),
                   "it is a string, but INT64 is asked for"));
  EXPECT_TRUE(says(call_error("json_has", {R"({"n":1}x)", "n"}), "not JSON at byte 7"));
}

TEST(JsonTest, AnyDepthIsSafe) {
  const std::string deep = std::string(200'000, '[') + std::string(200'000, ']');
  EXPECT_TRUE(call("json_field", {"{\"a\":" + deep + "}", "a"}) == deep);
}

TEST(RecordsTest, EachRowGivesALineWithItsTextEscaped) {
  EXPECT_EQ(call("json_line", {"s", "\"\n\xFF", "x", double{NAN}, "b", true}),
            "{\"s\":\"\\\"\\n\uFFFD\",\"x\":null,\"b\":true}");
  const Tensor matrix({2, 2}, {1.0, 2.5, 3.0, 4.0});
  EXPECT_EQ(call("json_line", {"k", "a", "v", matrix}),
            texts({R"({"k":"a","v":[1,2.5]})", R"({"k":"a","v":[3,4]})"}));
  EXPECT_EQ(call("csv_line", {"a,\"b", matrix}), texts({R"("a,""b",1,2.5)", R"("a,""b",3,4)"}));
  EXPECT_EQ(call("csv_line", {true, 0.5}, {{"separator", "\t"}}), "true\t0.5");
  EXPECT_TRUE(says(call_error("csv_line", {matrix, int64s({1})}), "2 rows"));
}

TEST(SortTest, EqualElementsKeepTheirOrderAndNanComesLast) {
  const Tensor x({6}, std::vector<float>{NAN, 0.0F, -INFINITY, -0.0F, 2, INFINITY});
  EXPECT_EQ(call("arg_sort", {x}), int64s({2, 1, 3, 4, 5, 0}));
  EXPECT_EQ(call("arg_sort", {x}, {{"descending", 1}}), int64s({5, 4, 1, 3, 2, 0}));
  EXPECT_EQ(call("sort", {int64s({3, INT64_MIN, -1})}), int64s({INT64_MIN, -1, 3}));
}

TEST(SortTest, StringsGoByAllTheirBytesAlongAnyAxis) {
  const Tensor x({3, 2}, Strings{"12345678b", "é", "12345678a", "a\0"s, "1", "a"});
  EXPECT_EQ(call("sort", {x}, {{"axis", 0}}),
            Tensor({3, 2}, Strings{"1", "a", "12345678a", "a\0"s, "12345678b", "é"}));
  EXPECT_EQ(call("sort", {x}, {{"axis", 0}, {"descending", 1}}), x);
}

TEST(NamesTest, AUsersKernelOrResourceMayKeepANameThatReleaseOneLeftFree) {
  struct Lines {};
  Kernels kernels;
  kernels.add("sort", [](int64_t x) { return -x; });
  kernels.add_resource<Lines>("line_reader");
  using namespace text;
  EXPECT_EQ(printed_by(program(let("x", "sort", {"3"}) + print({"x"})).with_kernels(kernels)),
            "-3\n");
  EXPECT_THROW(kernels.add("sort", [](int64_t x) { return x; }), InvalidInput);
  const Program reads = program(string("p", "p") + let("r", "open_reader", {"p"}));
  EXPECT_TRUE(throws<InvalidProgram>([&] { reads.with_kernels(kernels).check(); }, {"unknown"}));
}

}  // namespace
}  // namespace sluice
