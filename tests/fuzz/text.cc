// Text that a running program parses: lines, JSON, numbers, patterns, sparse rows, and the values
// of feeds. An input's first line is the pattern or path, and the rest is the text.
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "sluice/feeds.h"
#include "support/scratch.h"

namespace sluice::fuzz {
namespace {

// Each func's result says whether a promise held. Failing is how most of them refuse a text.
constexpr std::string_view kReaders = R"(
func main() {}

func lines(pattern STRING, text STRING, file STRING) (holds BOOL) {
  by_line, by_chunk = "", ""
  reader = open_reader(file)
  for {
    some = read_lines(reader, 2)
    if len(some) == 0 { break }
    by_line += string_join(some, "\n") + "\n"
  }
  again = open_reader(file)
  for {
    chunk = read_chunk(again, 7)
    if len(chunk) == 0 { break }
    by_chunk += chunk
  }
  holds = by_line == by_chunk || by_line == by_chunk + "\n"
}

func json(pattern STRING, text STRING, file STRING) (holds BOOL) {
  holds = json_has(text, pattern) || json_field(text, pattern, optional: 1) == ""
  _, ok = try json_field(text, pattern, dtype: INT32)
  _, ok = try json_field(text, pattern, dtype: FLOAT32)
}

func quoting(pattern STRING, text STRING, file STRING) (holds BOOL) {
  valid = json_field(json_line("key", text), "key")
  holds = json_field(json_line("key", valid), "key") == valid
}

func numbers(pattern STRING, text STRING, file STRING) (holds BOOL) {
  _, ok = try parse_number(text, dtype: INT8)
  x = parse_number(text)
  holds = is_nan(x) || parse_number(to_string(x)) == x
}

func formats(pattern STRING, text STRING, file STRING) (holds BOOL) {
  _, ok = try format(pattern, -7, text)
  _, ok = try format(pattern, 0.25, true)
  holds = format("{}", text) == text
}

func regexes(pattern STRING, text STRING, file STRING) (holds BOOL) {
  _, ok = try regex_replace("a text", '(t)(e)?', text)
  holds = regex_replace(text, pattern, "$0") == text
}

func strings(pattern STRING, text STRING, file STRING) (holds BOOL) {
  _ = string_trim(string_upper(string_fields(text)), pattern)
  holds = string_join(string_split(text, pattern), pattern) == text
}

func sparse_rows(pattern STRING, text STRING, file STRING) (holds BOOL) {
  keys, rows, _ = sparse_load(file, width: 2)
  holds = len(keys) == len(rows)
}
)";

void check_feeds(std::string_view text) {
  const std::vector<Type> types{DType::kInt8,
                                DType::kBool,
                                {DType::kFloat16, {-1, -1}},
                                {DType::kString, {-1}},
                                Type::list({DType::kInt64, {-1}})};
  for (const Type& type : types) {
    try {
      require(parse_feed({{"x", type}}, "x", text).kind() == type.kind(), "a feed has its type");
    } catch (const InvalidInput&) {
      continue;
    }
  }
}

}  // namespace

void fuzz_text(std::string_view bytes) {
  static const Scratch kFolder;
  static const Program kProgram = Program::parse(kReaders, Program::Format::kSource);
  static Executor executor(
      {.workers = 1, .memory_limit = kTrialMemory, .log_level = LogLevel::kOff});

  const size_t line_end = bytes.find('\n');
  const std::string pattern(bytes.substr(0, line_end));
  const std::string text(bytes.substr(line_end + 1));
  check_feeds(text);
  const Feeds feeds{{"pattern", pattern}, {"text", text}, {"file", kFolder.write("input", text)}};
  const auto check = [&](const char* reader) {
    require(executor.run(kProgram, feeds, {.entry = reader})["holds"].item<bool>(), reader);
  };
  for (const char* reader : {"lines", "json", "numbers", "regexes", "strings", "sparse_rows"}) {
    try {
      check(reader);
    } catch (const RunError&) {
      continue;
    }
  }
  // These refuse no text.
  for (const char* reader : {"quoting", "formats"}) check(reader);
}

}  // namespace sluice::fuzz
