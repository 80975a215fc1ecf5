#include "kernels/text/unicode.h"

#include <boost/locale/utf.hpp>

#include <clocale>
#include <cwctype>
#include <iterator>

#include "base/fail.h"
#include "base/fork.h"

namespace sluice::strings {
namespace {

using Utf8 = boost::locale::utf::utf_traits<char>;

struct Character {
  char32_t code;  // 0 for a stray byte.
  size_t size;
};

Character first_character(std::string_view text) {
  const char* next = text.data();
  const char32_t code = Utf8::decode(next, text.data() + text.size());
  if (code == boost::locale::utf::illegal || code == boost::locale::utf::incomplete) return {0, 1};
  return {code, static_cast<size_t>(next - text.data())};
}

locale_t unicode_locale() {
  const ForkDelay delay;
  static const auto kLocale = [] {
    locale_t plain = ::newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    return plain != nullptr ? plain : ::newlocale(LC_CTYPE_MASK, "en_US.UTF-8", nullptr);
  }();
  if (kLocale == nullptr) fail("text beyond ASCII needs the C library's locale C.UTF-8");
  return kLocale;
}

}  // namespace

size_t first_character_size(std::string_view text) { return first_character(text).size; }

size_t last_character_size(std::string_view text) {
  for (size_t size = 2; size <= Utf8::max_width && size <= text.size(); ++size) {
    if (first_character_size(text.substr(text.size() - size)) == size) return size;
  }
  return 1;
}

size_t wide_space_size(std::string_view text) {
  const auto [code, size] = first_character(text);
  const bool is_space = code == 0x85 || code == 0xA0 || code == 0x1680 ||
                        (code >= 0x2000 && code <= 0x200A) || code == 0x2028 || code == 0x2029 ||
                        code == 0x202F || code == 0x205F || code == 0x3000;
  return is_space ? size : 0;
}

std::string_view without_outer_spaces(std::string_view text) {
  while (!text.empty() && space_size(text) > 0) text.remove_prefix(space_size(text));
  while (!text.empty()) {
    const size_t size = last_character_size(text);
    if (space_size(text.substr(text.size() - size)) == 0) break;
    text.remove_suffix(size);
  }
  return text;
}

void append_in_case(std::string& out, std::string_view text, Case wanted) {
  const char first_letter = wanted == Case::kUpper ? 'a' : 'A';
  locale_t locale = nullptr;
  out.reserve(out.size() + text.size());
  while (!text.empty()) {
    const char byte = text[0];
    const Character character = (byte & 0x80) == 0 ? Character{0, 1} : first_character(text);
    if (character.size == 1) {
      const bool changes = byte >= first_letter && byte <= first_letter + ('z' - 'a');
      out += static_cast<char>(changes ? byte ^ ('a' ^ 'A') : byte);
    } else {
      if (locale == nullptr) locale = unicode_locale();
      Utf8::encode((wanted == Case::kUpper ? ::towupper_l : ::towlower_l)(character.code, locale),
                   std::back_inserter(out));
    }
    text.remove_prefix(character.size);
  }
}

}  // namespace sluice::strings
