// The kernel `format`. It finds a pattern's fields itself, to bound their widths, and leaves each
// one's layout to fmt.
#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/limits.h"
#include "base/text.h"
#include "io/number.h"
#include "kernels/text/common.h"
#include "tensor/number_text.h"

namespace sluice::strings {
namespace {

struct FormatField {
  std::string text_before;
  size_t value;
  std::string layout;  // As "{:.2f}", or empty for the plain form.
};

struct FormatPattern {
  std::vector<FormatField> fields;
  std::string text_after;
};

void check_field_layout(std::string_view field, std::string_view layout) {
  if (layout.find('{') != layout.npos) fail("the field {} has a brace in it", quote(field));
  if (layout.find('L') != layout.npos && layout.find_first_of("<^>") != layout.rfind('L') + 1) {
    fail("the field {} would depend on the locale", quote(field));
  }
  int64_t number = 0;
  for (const char c : layout) {
    number = c >= '0' && c <= '9' ? number * 10 + (c - '0') : 0;
    if (number <= limits::kFormatWidth) continue;
    fail("the field {} has a width or precision above the limit of {}", quote(field),
         limits::kFormatWidth);
  }
}

FormatPattern parse_format(std::string_view pattern, size_t values) {
  FormatPattern parsed;
  std::vector<bool> used(values);
  size_t next_value = 0;
  for (size_t at = 0; at < pattern.size(); ++at) {
    const char c = pattern[at];
    const bool is_brace = c == '{' || c == '}';
    if (!is_brace || (at + 1 < pattern.size() && pattern[at + 1] == c)) {
      parsed.text_after += c;
      at += is_brace ? 1 : 0;
      continue;
    }
    const size_t end = pattern.find('}', at);
    if (c == '}' || end == pattern.npos) {
      fail("the brace at byte {} of the pattern has no partner; write it twice for a plain one",
           at);
    }
    const std::string_view field = pattern.substr(at, end + 1 - at);
    const std::string_view inside = field.substr(1, field.size() - 2);
    const std::string_view index = inside.substr(0, inside.find(':'));
    const std::string_view layout = inside.substr(index.size());
    size_t value = index.empty() ? next_value++ : 0;
    if (!index.empty() && parse_all(index, value) != std::errc{}) {
      fail("the field {} must begin with a value's number or with a colon", quote(field));
    }
    if (value >= values) {
      fail("the field {} at byte {} of the pattern has no value: it is given {}", quote(field), at,
           counted(values, "value"));
    }
    check_field_layout(field, layout);
    used[value] = true;
    parsed.fields.push_back({std::exchange(parsed.text_after, {}), value,
                             layout.size() > 1 ? fmt::format("{{{}}}", layout) : ""});
    at = end;
  }
  if (const auto unused = std::ranges::find(used, false); unused != used.end()) {
    fail("the pattern has no field for value {}, counting from 0", unused - used.begin());
  }
  return parsed;
}

template <class T>
void append_field(std::string& out, const std::string& layout, const T& value) {
  if constexpr (NarrowFloat<T>) {
    const bool has_precision = layout.find('.') != layout.npos;
    append_field(out, layout, has_precision ? float{value} : with_fewest_digits(value));
  } else if (!layout.empty()) {
    try {
      fmt::vformat_to(std::back_inserter(out), layout, fmt::make_format_args(value));
    } catch (const fmt::format_error& error) {
      fail("the field {} does not suit {}: {}", quote(layout), to_string(kDTypeOf<T>),
           error.what());
    }
  } else if constexpr (std::same_as<T, std::string>) {
    out += value;
  } else if constexpr (std::same_as<T, bool>) {
    out += value ? "true" : "false";
  } else {
    append_number(out, value);
  }
}

std::vector<Type> infer_formatted(const InferContext& context) {
  if (const std::string* pattern = constant_text(context, 0)) {
    for (const FormatField& field : parse_format(*pattern, context.args.size() - 1).fields) {
      std::string trial;
      visit_any(context.args[field.value + 1].dtype(),
                [&]<class T>() { append_field(trial, field.layout, T{}); });
    }
  }
  return broadcast_as(DType::kString)(context);
}

void format_values(KernelContext& context) {
  const FormatPattern pattern = parse_format(context.text(0), context.arg_count() - 1);
  write_each(context, [&](const Broadcast& in, int64_t i, TextResult& out) {
    for (const FormatField& field : pattern.fields) {
      out.append(i, field.text_before);
      const int arg = static_cast<int>(field.value) + 1;
      const size_t before = out[i].size();
      visit_any(context.arg(arg).dtype(),
                [&]<class T>() { append_field(out[i], field.layout, in.at<T>(arg, i)); });
      out.count(out[i].size() - before);
    }
    out.append(i, pattern.text_after);
  });
}

}  // namespace

void add_format_kernel(Registry& registry) {
  registry.add({
      .name = "format",
      .doc = "The pattern with a value in the place of each field, such as `{}` or `{:.2f}`. The "
             "values broadcast.",
      .args = {{"pattern", Role::kText}, {"values", Role::kTensor, Count::kMany}},
      .infer = infer_formatted,
      .compute = format_values,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice::strings
