// The program and its feeds, from their flags.
#include <algorithm>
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

LoadOptions load_options(const std::string& feed, const FeedFlags& flags) {
  LoadOptions options{.csv = flags.csv, .upright = flags.upright};
  for (const Binding& columns : flags.columns) {
    if (columns.name != feed) continue;
    std::istringstream names(columns.value);
    for (std::string name; std::getline(names, name, ',');) options.names.push_back(name);
  }
  return options;
}

void check_csv_flags_have_feeds(const FeedFlags& flags) {
  const CsvOptions& csv = flags.csv;
  if ((csv.header || csv.separator || csv.decimal || csv.skip_lines > 0 || csv.missing_as_nan) &&
      std::ranges::none_of(flags.feeds, is_from_file)) {
    throw InvalidInput(
        "the --csv flags apply to --feed NAME=@FILE, and there is no such feed; "
        "a program that opens a file itself sets these as its kernel's attributes");
  }
  for (const Binding& columns : flags.columns) {
    const auto feed = std::ranges::find(flags.feeds, columns.name, &Binding::name);
    if (feed != flags.feeds.end() && is_from_file(*feed)) continue;
    throw InvalidInput("--csv-columns names \"" + columns.name +
                       "\", which is not fed from a file");
  }
}

}  // namespace

Kernels load_plugins(const std::vector<std::string>& plugins) {
  Kernels kernels;
  for (const std::string& plugin : plugins) kernels.load_plugin(plugin);
  return kernels;
}

Program load_program(const ProgramFlags& flags) {
  Program program = Program::load(flags.file);
  if (flags.plugins.empty()) return program;
  return program.with_kernels(load_plugins(flags.plugins));
}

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
