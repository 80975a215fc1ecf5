#include "regex/regex.h"

#include <re2/re2.h>

#include <array>
#include <vector>

namespace sluice {
namespace {

// Older versions of RE2 have a view of their own, and newer ones use Abseil's.
re2::StringPiece piece_of(std::string_view text) { return {text.data(), text.size()}; }

RE2::Options quiet_options() {
  RE2::Options options;
  options.set_log_errors(false);
  return options;
}

class Re2Regex final : public Regex {
 public:
  explicit Re2Regex(std::string_view pattern) : re2_(piece_of(pattern), quiet_options()) {}

  std::string_view fault() const override { return re2_.error(); }
  int group_count() const override { return re2_.NumberOfCapturingGroups(); }

  bool matches_all_of(std::string_view text) const override {
    return re2_.Match(piece_of(text), 0, text.size(), RE2::ANCHOR_BOTH, nullptr, 0);
  }

  bool search(std::string_view text, size_t from,
              std::span<std::string_view> found) const override {
    std::array<re2::StringPiece, 8> few;
    std::vector<re2::StringPiece> many(found.size() > few.size() ? found.size() : 0);
    re2::StringPiece* pieces = many.empty() ? few.data() : many.data();
    if (!re2_.Match(piece_of(text), from, text.size(), RE2::UNANCHORED, pieces,
                    static_cast<int>(found.size()))) {
      return false;
    }
    for (size_t i = 0; i < found.size(); ++i) found[i] = {pieces[i].data(), pieces[i].size()};
    return true;
  }

 private:
  RE2 re2_;
};

}  // namespace
}  // namespace sluice

extern "C" [[gnu::visibility("default")]] sluice::Regex* sluice_compile_regex(
    std::string_view pattern) {
  return new sluice::Re2Regex(pattern);
}
