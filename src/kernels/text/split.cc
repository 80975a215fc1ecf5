// Cutting strings into parts, and joining parts.
#include <algorithm>
#include <array>
#include <bit>

#include "kernels/shape/axes.h"
#include "kernels/text/common.h"
#include "kernels/text/unicode.h"

namespace sluice::strings {
namespace {

void cut_at(std::string_view text, std::string_view separator, std::vector<std::string_view>& out) {
  if (separator.empty()) {
    for (; !text.empty(); text.remove_prefix(out.back().size())) {
      out.push_back(text.substr(0, first_character_size(text)));
    }
    return;
  }
  size_t from = 0;
  for (size_t at = 0; (at = find_in(text, separator, from)) != text.npos;
       from = at + separator.size()) {
    out.push_back(text.substr(from, at - from));
  }
  out.push_back(text.substr(from));
}

constexpr size_t kBytesInMask = 64;

// One bit from each byte, which is 0 or 1.
uint64_t packed_flags(const std::array<uint8_t, kBytesInMask>& flags) {
  static_assert(std::endian::native == std::endian::little);
  constexpr uint64_t kGathersInTopByte = 0x0102'0408'1020'4080;
  uint64_t mask = 0;
  for (size_t i = 0; i < kBytesInMask; i += sizeof(uint64_t)) {
    uint64_t eight = 0;
    std::memcpy(&eight, &flags[i], sizeof(eight));
    mask |= (eight * kGathersInTopByte >> 56) << i;
  }
  return mask;
}

// A bit for each of the first 64 bytes: whether it belongs to white space, or lies past the end. On
// entry `spill` has the bits of a space character that began in the previous block; on return, of
// one that continues into the next.
uint64_t space_mask(std::string_view text, uint64_t& spill) {
  std::array<uint8_t, kBytesInMask> bytes, is_space, may_be_space;
  if (text.size() >= kBytesInMask) {
    std::memcpy(bytes.data(), text.data(), kBytesInMask);
  } else {
    bytes.fill(' ');
    std::ranges::copy(text, bytes.begin());
  }
  uint8_t all_bits = 0;
#pragma omp simd reduction(| : all_bits)
  for (size_t i = 0; i < kBytesInMask; ++i) {
    const uint8_t byte = bytes[i];
    is_space[i] = (byte == ' ') | (static_cast<uint8_t>(byte - '\t') <= '\r' - '\t');
    may_be_space[i] = (byte == 0xC2) | (static_cast<uint8_t>(byte - 0xE1) <= 2);
    all_bits |= byte;
  }
  uint64_t mask = packed_flags(is_space) | std::exchange(spill, 0);
  if (all_bits < 0x80) return mask;
  for (uint64_t left = packed_flags(may_be_space); left != 0; left &= left - 1) {
    const int at = std::countr_zero(left);
    const uint64_t bits = (uint64_t{1} << wide_space_size(text.substr(at))) - 1;
    mask |= bits << at;
    if (at > 0) spill |= bits >> (kBytesInMask - at);
  }
  return mask;
}

// Uses bit masks, since a branch for each byte would be mispredicted at the end of nearly every
// word.
void cut_at_spaces(std::string_view text, std::vector<std::string_view>& out) {
  uint64_t spill = 0;
  uint64_t follows_space = 1;
  const char* start = nullptr;  // The start of an unfinished word, or null.
  for (size_t from = 0; from <= text.size(); from += kBytesInMask) {
    const char* block = text.data() + from;
    const uint64_t spaces = space_mask(text.substr(from), spill);
    const uint64_t after_space = spaces << 1 | std::exchange(follows_space, spaces >> 63);
    uint64_t starts = ~spaces & after_space;
    uint64_t ends = spaces & ~after_space;
    if (start != nullptr && ends != 0) {
      out.emplace_back(std::exchange(start, nullptr), block + std::countr_zero(ends));
      ends &= ends - 1;
    }
    for (; ends != 0; starts &= starts - 1, ends &= ends - 1) {
      out.emplace_back(block + std::countr_zero(starts), block + std::countr_zero(ends));
    }
    if (starts != 0) start = block + std::countr_zero(starts);
  }
}

void split_strings(KernelContext& context) {
  const std::string& separator = context.text(1);
  const auto cut = [&](std::string_view text, auto& out) { cut_at(text, separator, out); };
  set_pieces(context, cut_each(context, cut), /*padded=*/true);
}

void split_into_fields(KernelContext& context) {
  const auto cut = [](std::string_view text, auto& out) { cut_at_spaces(text, out); };
  set_pieces(context, cut_each(context, cut), /*padded=*/false);
}

Shape joined_shape(const Shape& parts) {
  if (parts.rank() == 0) fail("it joins along the last axis, and a scalar has none");
  return sub_shape(parts, 0, parts.rank() - 1);
}

void join_strings(KernelContext& context) {
  const Shape& shape = context.arg(0).shape();
  const Shape rows = joined_shape(shape);
  const std::string& separator = context.text(1);
  const std::string* part = elements<std::string>(context.arg(0));
  TextResult result(context, rows);
  for (int64_t row = 0, count = rows.count(); row < count; ++row) {
    for (int64_t i = 0; i < shape[rows.rank()]; ++i) {
      if (i > 0) result.append(row, separator);
      result.append(row, *part++);
    }
  }
  context.set(0, result.finish());
}

}  // namespace

void add_split_kernels(Registry& registry) {
  registry.add({
      .name = "string_split",
      .doc = "The parts between separators, along a new last axis that is padded with empty "
             "strings. An empty separator gives the characters. A second result counts the parts.",
      .args = {text_arg("s"), {"separator", Role::kText}},
      .infer = [](const InferContext& context) { return piece_types(context, true); },
      .compute = split_strings,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "string_fields",
      .doc = "The words between Unicode white space, of all the strings, in one vector. A second "
             "result counts each string's words.",
      .args = {text_arg("s")},
      .infer = [](const InferContext& context) { return piece_types(context, false); },
      .compute = split_into_fields,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "string_join",
      .doc = "The strings along the last axis, with the separator between them.",
      .args = {text_arg("parts"), {"separator", Role::kText}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(DType::kString, joined_shape(context.args[0].shape()))};
      },
      .compute = join_strings,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice::strings
