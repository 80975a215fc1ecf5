// NumPy's .npy: a magic string, a version, the header's length, and a Python dictionary such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } padded with spaces.
#include <algorithm>
#include <charconv>
#include <set>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/array.h"
#include "io/number.h"
#include "io/utf8.h"

namespace sluice {
namespace {

class NpyDictionary {
 public:
  NpyDictionary(const InputFile& input, std::string_view text) : input_(input), rest_(text) {}

  ArrayHeader parse() {
    ArrayHeader header;
    std::set<std::string_view> keys;
    expect("{");
    for (bool more = !accept("}"); more; more = another_before("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        header.type = descr();
      } else if (key == "shape") {
        header.shape = shape();
      } else if (key == "fortran_order") {
        header.column_major = accept("True");
        if (!header.column_major) expect("False");
      } else {
        refuse("the header has the unknown key " + quote(key));
      }
      keys.insert(key);
    }
    if (keys.size() != 3) refuse("the header lacks one of descr, fortran_order and shape");
    return header;
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    input_.refuse_at(input_.offset() - std::ssize(rest_), cause);
  }

  bool accept(std::string_view token) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) refuse("the header is damaged: expected " + quote(token));
  }

  bool another_before(std::string_view close) {
    if (accept(",")) return !accept(close);
    expect(close);
    return false;
  }

  std::string_view string() {
    const std::string_view mark = accept("\"") ? "\"" : "'";
    if (mark == "'") expect(mark);
    const std::string_view text = rest_.substr(0, rest_.find(mark));
    rest_.remove_prefix(text.size());
    expect(mark);
    return text;
  }

  StoredType descr() {
    if (accept("[")) refuse("structured arrays are not supported; save each field by itself");
    const std::string_view text = string();
    const std::string_view code =
        text.substr(std::min(text.find_first_not_of("<>|="), text.size()));
    if (code.starts_with('O'))
      refuse("the array holds pickled Python objects, not numbers or text");
    StoredType type{.bytes = 0, .big_endian = text.starts_with('>')};
    int32_t size = 0;
    if (code.size() > 1 && std::string_view("biufSU").find(code[0]) != std::string_view::npos &&
        parse_all(code.substr(1), size) == std::errc{}) {
      type.kind = static_cast<StoredType::Kind>(code[0]);
      type.bytes = int64_t{size} * (type.kind == StoredType::Kind::kUtf32 ? 4 : 1);
    }
    if (!type.dtype()) refuse(fmt::format("the NumPy dtype {} is not supported", quote(text)));
    return type;
  }

  Shape shape() {
    Shape sizes;
    expect("(");
    for (bool more = !accept(")"); more; more = another_before(")")) {
      int64_t size = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), size);
      if (error != std::errc{}) refuse("the header is damaged: expected a size");
      if (sizes.rank() == Shape::kMaxRank) {
        refuse(fmt::format("more dimensions than the limit of {}", Shape::kMaxRank));
      }
      rest_.remove_prefix(end - rest_.data());
      accept("L");  // As Python 2 wrote its long integers.
      sizes.push_back(size);
    }
    return sizes;
  }

  const InputFile& input_;
  std::string_view rest_;
};

std::string npy_header_for(const std::string& descr, const Shape& shape) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kLeadBytes = kNpyMagic.size() + 4;
  const std::string list = to_string(shape);
  std::string text =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}", descr,
                  list.substr(1, list.size() - 2), shape.rank() == 1 ? "," : "");
  text.append(kAlignment - 1 - (kLeadBytes + text.size()) % kAlignment, ' ').push_back('\n');
  const std::string version_and_length{1, 0, static_cast<char>(text.size() & 0xFF),
                                       static_cast<char>(text.size() >> 8)};
  return std::string(kNpyMagic) + version_and_length + text;
}

void write_npy_strings(FunctionRef<void(std::string_view)> write, const Tensor& tensor) {
  size_t longest = 1;
  for (const std::string& text : tensor.values<std::string>()) {
    const std::optional<std::u32string> wide = to_utf32(text);
    if (!wide || text.ends_with('\0')) fail("NumPy cannot hold the string {}", quote(text));
    longest = std::max(longest, wide->size());
  }
  write(npy_header_for(fmt::format("<U{}", longest), tensor.shape()));
  for (const std::string& text : tensor.values<std::string>()) {
    std::u32string wide = *to_utf32(text);
    wide.resize(longest);
    write({reinterpret_cast<const char*>(wide.data()), longest * sizeof(char32_t)});
  }
}

}  // namespace

ArrayHeader read_npy_header(InputFile& input) {
  if (!kNpyMagic.starts_with(input.peek(kNpyMagic.size()))) input.refuse_at(0, "not a .npy file");
  const std::string lead = input.read_string(kNpyMagic.size() + 2, "the header");
  const int version = static_cast<unsigned char>(lead[kNpyMagic.size()]);
  if (version < 1 || version > 3) {
    input.refuse_at(kNpyMagic.size(), fmt::format("unknown .npy version {}", version));
  }
  uint32_t length = 0;
  input.read(&length, version == 1 ? 2 : 4, "the header");
  if (length > limits::kFileHeaderBytes) {
    input.refuse_at(lead.size(), fmt::format("a header of {} bytes is past the limit", length));
  }
  const std::string text = input.read_string(length, "the header");
  return NpyDictionary(input, text).parse();
}

std::string npy_header(const Tensor& plain) {
  const StoredType type = StoredType::of(plain.dtype());
  return npy_header_for(
      fmt::format("{}{}{}", type.bytes == 1 ? '|' : '<', static_cast<char>(type.kind), type.bytes),
      plain.shape());
}

void write_npy(FunctionRef<void(std::string_view)> write, const Tensor& tensor) {
  if (tensor.dtype() == DType::kString) return write_npy_strings(write, tensor);
  write(npy_header(tensor));
  write(bytes_of(tensor));
}

}  // namespace sluice
