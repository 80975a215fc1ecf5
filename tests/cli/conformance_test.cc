// Each case's leading comments say what must happen:
//   # args: more arguments
//   # allow: one permitted outcome: the lines of output joined by "; ", or "exit N"
//   # stderr: text that the message must have, in any capitals
#include <cctype>
#include <iterator>

#include "cli/command.h"

namespace sluice {
namespace {

constexpr const char* kCases = SLUICE_SOURCE_DIR "/tests/conformance/cases/";

std::vector<std::string> case_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(kCases))
    names.push_back(entry.path().stem());
  std::ranges::sort(names);
  return names;
}

std::vector<std::string> lines_after(const std::string& prefix, const std::string& text) {
  std::vector<std::string> found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(prefix)) found.push_back(line.substr(prefix.size()));
  }
  return found;
}

std::string in_small_letters(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::string case_outcome(const Ended& ended) {
  std::string outcome = ended.status == 0 ? "" : "exit " + std::to_string(ended.status);
  for (const std::string& line : lines_after("", ended.out))
    outcome += (outcome.empty() ? "" : "; ") + line;
  return outcome;
}

class Conformance : public CommandTest, public testing::WithParamInterface<std::string> {};

TEST_P(Conformance, EndsAsItsCommentsAllowOnOneTwoAndFourWorkers) {
  const std::string text = file_bytes(kCases + GetParam() + ".pbtxt");
  // Under another name, so that the file's name cannot supply what a message must say.
  scratch_.write("0.txtpb", text);
  const std::vector<std::string> allowed = lines_after("# allow: ", text);
  for (const char* workers : {"1", "2", "4"}) {
    Arguments arguments = {"run", "0.txtpb", "--workers", workers};
    for (const std::string& line : lines_after("# args: ", text)) {
      std::istringstream words(line);
      arguments.insert(arguments.end(), std::istream_iterator<std::string>(words), {});
    }
    const Ended ended = sluice(arguments);
    EXPECT_GT(std::ranges::count(allowed, case_outcome(ended)), 0)
        << workers << " workers: " << case_outcome(ended) << '\n'
        << ended.err;
    for (const std::string& part : lines_after("# stderr: ", text)) {
      EXPECT_TRUE(says(in_small_letters(ended.err), in_small_letters(part)));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Case, Conformance, testing::ValuesIn(case_names()),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace sluice
