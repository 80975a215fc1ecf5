// Kernels that search or change each string on its own.
#include <algorithm>

#include "kernels/shape/axes.h"
#include "kernels/shortcut.h"
#include "kernels/text/common.h"
#include "kernels/text/unicode.h"

namespace sluice::strings {
namespace {

void concatenate_strings(KernelContext& context) {
  // In place, so that a loop that keeps adding to one string takes linear time.
  if (context.arg(0).shape().rank() == 0 && context.arg(1).shape().rank() == 0 &&
      is_exclusive(context.arg(0))) {
    const std::string& more = context.text(1);
    Tensor grown = context.take(0).tensor();
    charge_text(grown, text_bytes(grown) + std::ssize(more));
    context.host().charge(std::ssize(more));
    *writable_elements<std::string>(grown) += more;
    return context.set(0, std::move(grown));
  }
  write_each(context, [](const Broadcast& in, int64_t i, TextResult& out) {
    const size_t size = in.at(0, i).size() + in.at(1, i).size();
    out.count(size);
    out[i].reserve(size);
    out[i].append(in.at(0, i)).append(in.at(1, i));
  });
}

void measure_strings(KernelContext& context) {
  Tensor lengths = context.allocate(DType::kInt64, context.arg(0).shape());
  std::ranges::transform(context.arg(0).values<std::string>(), writable_elements<int64_t>(lengths),
                         [](const std::string& text) { return std::ssize(text); });
  context.set(0, std::move(lengths));
}

void offer_string_length(const ShortcutUse& use, Shortcut& out) {
  if (!use.args[0].is_scalar()) return;
  out = instruction_shortcut([](ShortCall& call) {
    return int64_t{std::ssize(*static_cast<const std::string*>(call.tensor(0).data))};
  });
}

void slice_strings(KernelContext& context) {
  for (const int bound : {1, 2}) context.untaken(bound) = as_int64(context.arg(bound));
  const auto write = [](const Broadcast& in, int64_t i, TextResult& out) {
    const std::string_view text = in.at(0, i);
    const auto clamped = [size = std::ssize(text)](int64_t bound) {
      return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
    };
    const int64_t start = clamped(in.at<int64_t>(1, i));
    const int64_t end = clamped(in.at<int64_t>(2, i));
    if (end > start) out.append(i, text.substr(start, end - start));
  };
  write_each(context, write, /*cost=*/0);
}

bool has_character(std::string_view characters, std::string_view wanted) {
  while (!characters.empty()) {
    const size_t size = first_character_size(characters);
    if (characters.substr(0, size) == wanted) return true;
    characters.remove_prefix(size);
  }
  return false;
}

std::string_view without_outer(std::string_view text, std::string_view characters) {
  while (!text.empty() && has_character(characters, text.substr(0, first_character_size(text)))) {
    text.remove_prefix(first_character_size(text));
  }
  while (!text.empty() &&
         has_character(characters, text.substr(text.size() - last_character_size(text)))) {
    text.remove_suffix(last_character_size(text));
  }
  return text;
}

void trim_strings(KernelContext& context) {
  write_each(context, [&](const Broadcast& in, int64_t i, TextResult& out) {
    out.append(i, context.arg_count() > 1 ? without_outer(in.at(0, i), in.at(1, i))
                                          : without_outer_spaces(in.at(0, i)));
  });
}

void replace_in_strings(KernelContext& context) {
  write_each(context, [](const Broadcast& in, int64_t i, TextResult& out) {
    const std::string_view text = in.at(0, i), old = in.at(1, i);
    if (old.empty()) fail("the text to replace is empty");
    size_t from = 0;
    for (size_t at = 0; (at = find_in(text, old, from)) != text.npos; from = at + old.size()) {
      out.append(i, text.substr(from, at - from));
      out.append(i, in.at(2, i));
    }
    out.append(i, text.substr(from));
  });
}

Kernel case_kernel(const char* name, const char* doc, Case wanted) {
  return {
      .name = name,
      .doc = doc,
      .args = {text_arg("s")},
      .infer = broadcast_as(DType::kString),
      .compute =
          [wanted](KernelContext& context) {
            write_each(context, [&](const Broadcast& in, int64_t i, TextResult& out) {
              out.count(in.at(0, i).size());
              append_in_case(out[i], in.at(0, i), wanted);
            });
          },
      .effects = Effects::kNone,
  };
}

template <class T>
Kernel search_kernel(const char* name, const char* doc,
                     T (*search)(std::string_view text, std::string_view part)) {
  return {
      .name = name,
      .doc = doc,
      .args = {text_arg("s"), text_arg("part")},
      .infer = broadcast_as(kDTypeOf<T>),
      .compute =
          [search](KernelContext& context) {
            compute_each<T>(context, [&](const Broadcast& in, int64_t i) {
              return search(in.at(0, i), in.at(1, i));
            });
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  };
}

void add_search_kernels(Registry& registry) {
  using View = std::string_view;
  registry.add(search_kernel<int64_t>(
      "string_find", "The byte offset at which `part` first occurs in s, or -1.",
      [](View text, View part) { return static_cast<int64_t>(find_in(text, part)); }));
  registry.add(
      search_kernel<bool>("string_contains", "Whether `part` occurs in s.",
                          [](View text, View part) { return find_in(text, part) != text.npos; }));
  registry.add(search_kernel<bool>("string_starts_with", "Whether s begins with `part`.",
                                   [](View text, View part) { return text.starts_with(part); }));
  registry.add(search_kernel<bool>("string_ends_with", "Whether s ends with `part`.",
                                   [](View text, View part) { return text.ends_with(part); }));
}

}  // namespace

void add_edit_kernels(Registry& registry) {
  registry.add({
      .name = "string_concat",
      .doc = "a followed by b. They broadcast.",
      .args = {text_arg("a"), text_arg("b")},
      .infer = broadcast_as(DType::kString),
      .compute = concatenate_strings,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "string_length",
      .doc = "The number of bytes in each string, as INT64.",
      .args = {text_arg("s")},
      .infer = broadcast_as(DType::kInt64),
      .compute = measure_strings,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
      .shortcut = offer_string_length,
  });
  registry.add({
      .name = "string_slice",
      .doc = "The bytes from `start` up to `end`. A negative bound counts from the end, and both "
             "are clamped. All three broadcast.",
      .args = {text_arg("s"), {"start", Role::kIntegers}, {"end", Role::kIntegers}},
      .infer = broadcast_as(DType::kString),
      .compute = slice_strings,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "string_trim",
      .doc = "s without white space, or without any of `characters`, at either end.",
      .args = {text_arg("s"), text_arg("characters", Count::kOptional)},
      .infer = broadcast_as(DType::kString),
      .compute = trim_strings,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "string_replace",
      .doc = "s with `new` in the place of every `old`, which may not be empty.",
      .args = {text_arg("s"), text_arg("old"), text_arg("new")},
      .infer = broadcast_as(DType::kString),
      .compute = replace_in_strings,
      .effects = Effects::kNone,
  });
  registry.add(case_kernel("string_lower", "s with each character in lower case.", Case::kLower));
  registry.add(case_kernel("string_upper", "s with each character in upper case.", Case::kUpper));
  add_search_kernels(registry);
}

}  // namespace sluice::strings
