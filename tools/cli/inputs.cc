// The program and its feeds, from their flags.
#include <algorithm>
#include <charconv>
#include <sstream>

#include "commands.h"
#include "sluice/feeds.h"
#include "sluice/kernels.h"

namespace sluice::cli {
namespace {

// "@@" stands for a text that begins with "@".
bool is_from_file(const Binding& feed) {
  return feed.value.starts_with('@') && !feed.value.starts_with("@@");
}

// The items between commas, from every binding for this feed.
std::vector<std::string> items_for(const std::string& feed, const std::vector<Binding>& bindings) {
  std::vector<std::string> items;
  for (const Binding& binding : bindings) {
    if (binding.name != feed) continue;
    std::istringstream list(binding.value);
    for (std::string item; std::getline(list, item, ',');) items.push_back(item);
  }
  return items;
}

std::vector<int64_t> positions_for(const std::string& feed, const std::vector<Binding>& bindings) {
  std::vector<int64_t> positions;
  for (const std::string& item : items_for(feed, bindings)) {
    const char* const end = item.data() + item.size();
    const auto [stop, error] = std::from_chars(item.data(), end, positions.emplace_back());
    if (error == std::errc() && stop == end) continue;
    throw InvalidInput("the position \"" + item + "\" for \"" + feed +
                       "\" is not a whole number; --csv-columns takes names");
  }
  return positions;
}

LoadOptions load_options(const std::string& feed, const FeedFlags& flags) {
  return {.names = items_for(feed, flags.columns),
          .csv = flags.csv,
          .upright = flags.upright,
          .positions = positions_for(feed, flags.positions),
          .drop_positions = positions_for(feed, flags.drop_positions)};
}

void check_fed_from_files(const std::string& flag, const std::vector<Binding>& bindings,
                          const std::vector<Binding>& feeds) {
  for (const Binding& binding : bindings) {
    const auto feed = std::ranges::find(feeds, binding.name, &Binding::name);
    if (feed != feeds.end() && is_from_file(*feed)) continue;
    throw InvalidInput(flag + " names \"" + binding.name + "\", which is not fed from a file");
  }
}

void check_csv_flags_have_feeds(const FeedFlags& flags) {
  const CsvOptions& csv = flags.csv;
  if ((csv.header || csv.separator || csv.decimal || csv.skip_lines > 0 || csv.missing_as_nan ||
       csv.quotes || csv.aligned) &&
      std::ranges::none_of(flags.feeds, is_from_file)) {
    throw InvalidInput(
        "the --csv flags apply to --feed NAME=@FILE, and there is no such feed; "
        "a program that opens a file itself sets these as its kernel's attributes");
  }
  check_fed_from_files("--csv-columns", flags.columns, flags.feeds);
  check_fed_from_files("--csv-positions", flags.positions, flags.feeds);
  check_fed_from_files("--csv-drop-positions", flags.drop_positions, flags.feeds);
}

}  // namespace

Feeds gather_feeds(const Program& program, const std::string& entry, const FeedFlags& flags) {
  check_csv_flags_have_feeds(flags);
  if (flags.upright && std::ranges::none_of(flags.feeds, is_from_file)) {
    throw InvalidInput(
        "--upright applies to --feed NAME=@FILE, and there is no such feed; "
        "a program that opens an image itself sets upright as its kernel's attribute");
  }
  const std::vector<Program::Variable> params = program.params(entry);
  Feeds feeds;
  for (const Binding& feed : flags.feeds) {
    const auto& [name, value] = feed;
    const std::string text = value.substr(value.starts_with('@') ? 1 : 0);
    Feeds more = is_from_file(feed) ? load_feeds(params, name, text, load_options(name, flags))
                                    : Feeds{{name, parse_feed(params, name, text)}};
    feeds.merge(more);
    if (!more.empty()) throw InvalidInput("\"" + more.begin()->first + "\" is fed twice");
  }
  return feeds;
}

}  // namespace sluice::cli
