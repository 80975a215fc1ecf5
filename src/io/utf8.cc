#include "io/utf8.h"

#include <boost/locale/utf.hpp>

#include <algorithm>
#include <iterator>

namespace sluice {
namespace {

template <class To, class From>
std::optional<std::basic_string<To>> transcode(std::basic_string_view<From> text) {
  namespace utf = boost::locale::utf;
  std::basic_string<To> result;
  for (auto next = text.begin(); next != text.end();) {
    const utf::code_point point = utf::utf_traits<From>::decode(next, text.end());
    if (point == utf::illegal || point == utf::incomplete) return {};
    utf::utf_traits<To>::encode(point, std::back_inserter(result));
  }
  return result;
}

}  // namespace

std::optional<std::u32string> to_utf32(std::string_view text) { return transcode<char32_t>(text); }

std::optional<std::string> to_utf8(std::u32string_view text) { return transcode<char>(text); }

bool is_utf8(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; }) || to_utf32(text);
}

std::string lower_case(std::string_view text) {
  std::string result(text);
  for (char& c : result) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return result;
}

}  // namespace sluice
