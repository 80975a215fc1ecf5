// The kernels for regular expressions.
#include <algorithm>

#include "base/text.h"
#include "io/number.h"
#include "kernels/text/common.h"
#include "kernels/text/patterns.h"
#include "kernels/text/unicode.h"

namespace sluice::strings {
namespace {

constexpr int64_t kRegexWorkPerByte = 32;

const Regex& regex_of(const KernelContext& context) {
  return cached_regex(context.host().workspace(), context.text(1));
}

// Null unless the pattern is known before the run.
std::unique_ptr<const Regex> constant_regex(const InferContext& context) {
  const std::string* pattern = constant_text(context, 1);
  return pattern == nullptr ? nullptr : compile_regex(*pattern);
}

// Calls `visit` with `found` set to each match in turn. As in Go, an empty match directly after
// another does not count.
void for_each_match(const KernelContext& context, const Regex& regex, std::string_view text,
                    std::span<std::string_view> found, FunctionRef<void()> visit) {
  size_t last_end = text.npos;
  for (size_t from = 0; regex.search(text, from, found);) {
    // Each search takes linear time, but all of them together need not.
    if (context.stopping()) fail<Cancelled>("stopped");
    from = found[0].data() + found[0].size() - text.data();
    if (std::exchange(last_end, from) != from) visit();
    if (!found[0].empty()) continue;
    if (from == text.size()) return;
    from += first_character_size(text.substr(from));
  }
}

struct ReplacementPart {
  std::string_view text;
  std::optional<size_t> group;  // Follows the text.
};

std::vector<ReplacementPart> parse_replacement(std::string_view text, size_t groups) {
  std::vector<ReplacementPart> parts;
  for (size_t at = 0; (at = text.find('$')) != text.npos;) {
    const std::string_view rest = text.substr(at + 1);
    if (rest.starts_with('$')) {
      parts.push_back({text.substr(0, at + 1)});
      text = rest.substr(1);
      continue;
    }
    const size_t braced_end = rest.starts_with('{') ? rest.find('}') : rest.npos;
    const std::string_view number = braced_end != rest.npos
                                        ? rest.substr(1, braced_end - 1)
                                        : rest.substr(0, rest.find_first_not_of("0123456789"));
    size_t group = 0;
    if (parse_all(number, group) != std::errc{}) {
      fail("in the replacement, a $ must begin $1, ${{1}} or $$");
    }
    if (group > groups) {
      fail("the replacement asks for group {}, but the pattern has {}", group,
           counted(groups, "group"));
    }
    parts.push_back({text.substr(0, at), group});
    text = rest.substr(braced_end != rest.npos ? braced_end + 1 : number.size());
  }
  parts.push_back({text});
  return parts;
}

std::vector<Type> infer_replaced(const InferContext& context) {
  const std::unique_ptr<const Regex> regex = constant_regex(context);
  if (const std::string* replacement = constant_text(context, 2); regex && replacement != nullptr) {
    parse_replacement(*replacement, regex->group_count());
  }
  return {context.args[0]};
}

void replace_matches(KernelContext& context) {
  const Regex& regex = regex_of(context);
  const auto parts = parse_replacement(context.text(2), regex.group_count());
  std::vector<std::string_view> found(
      std::ranges::max(parts, {}, &ReplacementPart::group).group.value_or(0) + 1);
  const auto write = [&](const Broadcast& in, int64_t i, TextResult& out) {
    const std::string_view text = in.at(0, i);
    size_t copied = 0;
    for_each_match(context, regex, text, found, [&] {
      const size_t start = found[0].data() - text.data();
      out.append(i, text.substr(copied, start - copied));
      for (const ReplacementPart& part : parts) {
        out.append(i, part.text);
        if (part.group) out.append(i, found[*part.group]);
      }
      copied = start + found[0].size();
    });
    out.append(i, text.substr(copied));
  };
  write_each(context, write, kRegexWorkPerByte);
}

std::vector<Type> infer_groups(const InferContext& context) {
  const std::unique_ptr<const Regex> regex = constant_regex(context);
  Shape shape = context.args[0].shape();
  shape.push_back(regex ? regex->group_count() + 1 : -1);
  return {Type(DType::kString, shape)};
}

void capture_groups(KernelContext& context) {
  const Regex& regex = regex_of(context);
  const Broadcast in(context, kRegexWorkPerByte);
  std::vector<std::string_view> found(regex.group_count() + 1);
  Shape shape = in.shape();
  shape.push_back(std::ssize(found));
  TextResult result(context, shape);
  for (int64_t i = 0; i < in.count(); ++i) {
    if (!regex.search(in.at(0, i), 0, found)) continue;
    for (int64_t group = 0; group < std::ssize(found); ++group) {
      result.append(i * std::ssize(found) + group, found[group]);
    }
  }
  context.set(0, result.finish());
}

void find_all_matches(KernelContext& context) {
  const Regex& regex = regex_of(context);
  const auto cut = [&](std::string_view text, std::vector<std::string_view>& out) {
    context.host().charge(std::ssize(text) * kRegexWorkPerByte);
    std::string_view match;
    for_each_match(context, regex, text, {&match, 1}, [&] { out.push_back(match); });
  };
  set_pieces(context, cut_each(context, cut), /*padded=*/false);
}

std::vector<Arg> regex_args() { return {text_arg("s"), {"pattern", Role::kText}}; }

Kernel match_kernel(const char* name, const char* doc, bool whole) {
  return {
      .name = name,
      .doc = doc,
      .args = regex_args(),
      .infer = [](const InferContext& context) -> std::vector<Type> {
        constant_regex(context);
        return {Type(DType::kBool, context.args[0].shape())};
      },
      .compute =
          [whole](KernelContext& context) {
            const Regex& regex = regex_of(context);
            const auto matches = [&](const Broadcast& in, int64_t i) {
              return whole ? regex.matches_all_of(in.at(0, i)) : regex.search(in.at(0, i), 0, {});
            };
            compute_each<bool>(context, matches, kRegexWorkPerByte);
          },
      .effects = Effects::kNone,
  };
}

}  // namespace

void add_regex_kernels(Registry& registry) {
  registry.add(match_kernel("regex_match", "Whether the pattern matches somewhere in s.", false));
  registry.add(match_kernel("regex_full_match", "Whether the pattern matches all of s.", true));
  registry.add({
      .name = "regex_groups",
      .doc = "The first match and then its groups, along a new last axis; empty strings where "
             "there is none.",
      .args = regex_args(),
      .infer = infer_groups,
      .compute = capture_groups,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "regex_find_all",
      .doc = "The matches in all the strings, in one vector. A second result counts each "
             "string's matches.",
      .args = regex_args(),
      .infer =
          [](const InferContext& context) {
            constant_regex(context);
            return piece_types(context, false);
          },
      .compute = find_all_matches,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "regex_replace",
      .doc = "s with the replacement in the place of every match. In it, `$1` or `${1}` is a "
             "group, `$0` the match and `$$` a dollar sign.",
      .args = {text_arg("s"), {"pattern", Role::kText}, {"replacement", Role::kText}},
      .infer = infer_replaced,
      .compute = replace_matches,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice::strings
