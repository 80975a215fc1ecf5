#include "sluice/stats.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace sluice {
namespace {

using StatsRow = std::vector<std::string>;

// The first column is a name and the last, which may be empty, a place; numbers stand between.
std::string stats_table(const std::vector<StatsRow>& rows) {
  if (rows.size() == 1) return "";
  std::vector<size_t> widths(rows[0].size());
  for (const StatsRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const StatsRow& row : rows) {
    text += fmt::format("{:<{}}", row[0], widths[0]);
    for (size_t i = 1; i + 1 < row.size(); ++i) text += fmt::format("  {:>{}}", row[i], widths[i]);
    text += row.back().empty() ? "\n" : "  " + row.back() + "\n";
  }
  return text + "\n";
}

std::string cell(int64_t number) { return std::to_string(number); }
std::string cell(Seconds time) { return fmt::format("{:.1f} ms", time.count() * 1000); }
std::string cell(const std::string& name) {
  const std::string quoted = quote(name);
  return quoted.size() == name.size() + 2 ? name : quoted;
}

// The costliest layers, each under the one that it is part of.
std::string layer_table(const std::vector<Stats::Layer>& layers) {
  constexpr size_t kLayersShown = 30;
  std::vector shown(layers.begin(), layers.begin() + std::min(layers.size(), kLayersShown));
  std::ranges::sort(shown, {}, &Stats::Layer::name);
  std::vector<StatsRow> rows{{"layer", "calls", "time", ""}};
  for (const Stats::Layer& row : shown) {
    rows.push_back({cell(row.name), cell(row.calls), cell(row.time), ""});
  }
  return stats_table(rows);
}

}  // namespace

std::string to_string(const Stats& stats) {
  constexpr size_t kKernelsShown = 10;
  std::vector<StatsRow> blocks{
      {"block", "instances", "computing", "waiting to send", "waiting to receive", "idle", ""}};
  for (const Stats::Block& row : stats.blocks) {
    blocks.push_back({cell(row.name), cell(row.instances), cell(row.computing), cell(row.sending),
                      cell(row.receiving), cell(row.idle), ""});
  }
  std::vector<StatsRow> channels{
      {"channel", "instances", "messages", "bytes", "mean fill", "created at"}};
  for (const Stats::Channel& row : stats.channels) {
    channels.push_back({cell(row.name), cell(row.instances), cell(row.messages), cell(row.bytes),
                        fmt::format("{:.1f} of {}", row.mean_fill, row.capacity), row.where});
  }
  std::vector<StatsRow> kernels{{"kernel", "calls", "time", "at"}};
  for (const Stats::Kernel& row : stats.kernels) {
    if (kernels.size() > kKernelsShown) break;
    kernels.push_back({cell(row.name), cell(row.calls), cell(row.time), row.where});
  }
  std::vector<StatsRow> totals{{"all of kernel", "calls", "time", ""}};
  for (const Stats::Kernel& row : stats.kernel_totals) {
    // Unless some kernel is used in two places, it would be the same table.
    if (totals.size() > kKernelsShown || stats.kernel_totals.size() == stats.kernels.size()) break;
    totals.push_back({cell(row.name), cell(row.calls), cell(row.time), ""});
  }
  std::string text = stats_table(blocks) + stats_table(channels) + stats_table(kernels) +
                     stats_table(totals) + layer_table(stats.layers);
  if (stats.contained_failures > 0) {
    text += fmt::format("scopes contained {}\n", counted(stats.contained_failures, "failure"));
  }
  text += fmt::format("{}, of which {} ended in a real copy\n",
                      counted(stats.copying_sends, "copying send"), stats.real_copies);
  const auto busiest = std::ranges::find(stats.blocks, stats.bottleneck, &Stats::Block::name);
  if (busiest == stats.blocks.end()) return text + "no block ran";
  const int64_t at_once = std::max<int64_t>(busiest->most_at_once, 1);
  const std::string idle = busiest->idle > busiest->computing
                               ? " and asleep or idle for " + cell(busiest->idle / at_once)
                               : "";
  return text + fmt::format("the bottleneck is block {}, computing for {}{} of the run's {}",
                            quote(busiest->name), cell(busiest->computing / at_once), idle,
                            cell(stats.elapsed));
}

}  // namespace sluice
