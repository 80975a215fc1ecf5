// Adds up a recorder's shards.
#include <algorithm>
#include <mutex>

#include "executor/recorder.h"
#include "executor/stuck.h"

namespace sluice {
namespace {

Seconds in_seconds(runtime::Time time) { return std::chrono::nanoseconds(time); }

// Returns an empty string if the call is in no layer.
std::string_view layer_of_call(SiteId site, std::span<const SiteId> parts, const Sites& sites) {
  for (const SiteId part : parts.empty() ? std::span<const SiteId>(&site, 1) : parts) {
    const proto::OpDesc* op = sites[part].op;
    if (op != nullptr && !op->layer().empty()) return op->layer();
  }
  return {};
}

}  // namespace

std::vector<Recorder::BlockTotals> Recorder::block_totals(std::span<const FoundBlock> live) const {
  std::vector<BlockTotals> sums(plan_->blocks.size());
  for (const FoundBlock& found : live) {
    const Block& block = *found.block;
    BlockTotals& sum = sums[block.root_block()];
    ++sum.live;
    if (block.waiting())
      sum.time[static_cast<int>(block.watch.waiting)] += now() - block.watch.since;
  }
  for (const Shard& shard : shards_) {
    const std::lock_guard lock(shard.lock);
    for (size_t i = 0; i < sums.size(); ++i) {
      const BlockTotals& part = shard.blocks[i];
      sums[i].instances += part.instances;
      sums[i].most_live += part.most_live;
      std::ranges::transform(sums[i].time, part.time, sums[i].time.begin(), std::plus());
      sums[i].sends |= part.sends;
      sums[i].receives |= part.receives;
    }
  }
  return sums;
}

void Recorder::add_blocks(Stats& stats, std::span<const FoundBlock> live) const {
  const std::vector<BlockTotals> blocks = block_totals(live);
  const runtime::Time elapsed =
      std::chrono::duration_cast<std::chrono::nanoseconds>(stats.elapsed).count();
  for (size_t i = 0; i < blocks.size(); ++i) {
    const BlockTotals& totals = blocks[i];
    if (totals.instances == 0) continue;
    const auto& [computing, sending, receiving, sleeping, idle] = totals.time;
    stats.blocks.push_back({plan_->blocks[i].name, totals.instances, totals.most_live,
                            in_seconds(computing), in_seconds(sending), in_seconds(receiving),
                            in_seconds(sleeping + idle), totals.live});
  }
  if (stats.blocks.empty()) return;
  // Ranks candidates for the bottleneck. Sleeping may be a stage's work, but a ticker always sleeps
  // and delays nobody. So sleep counts only if no block computes for half the run, and then blocks
  // that receive rank above those that only send.
  const auto claim = [&](const BlockTotals& totals) {
    if (totals.instances == 0) return std::pair(-1, runtime::Time{0});
    const runtime::Time computing =
        totals.time[static_cast<int>(Activity::kComputing)] / totals.most_live;
    const runtime::Time busy =
        computing + totals.time[static_cast<int>(Activity::kSleeping)] / totals.most_live;
    if (2 * computing > elapsed) return std::pair(3, computing);
    const bool holds_up = 2 * busy > elapsed && (totals.sends || totals.receives);
    return holds_up ? std::pair(totals.receives ? 2 : 1, busy) : std::pair(0, computing);
  };
  const auto bottleneck = std::ranges::max_element(blocks, {}, claim) - blocks.begin();
  stats.bottleneck = plan_->blocks[bottleneck].name;
}

void Recorder::add_channels(Stats& stats) const {
  for (const auto& [id, site] : channel_sites_) {
    Stats::Channel row;
    double fill_time = 0;
    double life_time = 0;
    for (const Shard& shard : shards_) {
      const std::lock_guard lock(shard.lock);
      const ChannelTotals& part = shard.channels[site.index];
      row.instances += part.instances;
      row.capacity = std::max(row.capacity, part.capacity);
      row.messages += part.messages;
      row.length += part.messages - part.received;
      row.bytes += part.bytes;
      fill_time += part.fill_time;
      life_time += part.life_time;
    }
    if (row.instances == 0) continue;
    row.name = site.origin->name;
    row.where = site.origin->where;
    if (life_time > 0) row.mean_fill = fill_time / life_time;
    stats.channels.push_back(std::move(row));
  }
}

void Recorder::add_kernels(Stats& stats) const {
  // An op of an inlined block has one KernelCall per call site.
  std::map<std::pair<SiteId, std::string_view>, size_t> rows;
  for (const Shard& shard : shards_) {
    const std::lock_guard lock(shard.lock);
    for (const auto& [call, totals] : shard.kernels) {
      const auto [row, added] = rows.try_emplace({totals.site, call->label}, stats.kernels.size());
      if (added) {
        stats.kernels.push_back(
            {call->label, ir::call_places(totals.site, call->parts, plan_->sites)});
      }
      stats.kernels[row->second].calls += totals.calls;
      stats.kernels[row->second].time += in_seconds(totals.time);
    }
  }
  std::ranges::stable_sort(stats.kernels, std::greater(), &Stats::Kernel::time);

  std::map<std::string_view, size_t> by_name;
  for (const Stats::Kernel& part : stats.kernels) {
    const auto [row, added] = by_name.try_emplace(part.name, stats.kernel_totals.size());
    if (added) stats.kernel_totals.push_back({part.name});
    stats.kernel_totals[row->second].calls += part.calls;
    stats.kernel_totals[row->second].time += part.time;
  }
  std::ranges::stable_sort(stats.kernel_totals, std::greater(), &Stats::Kernel::time);
}

void Recorder::add_layers(Stats& stats) const {
  std::map<std::string_view, Stats::Layer> layers;
  for (const Shard& shard : shards_) {
    const std::lock_guard lock(shard.lock);
    for (const auto& [call, totals] : shard.kernels) {
      std::string_view name = layer_of_call(totals.site, call->parts, plan_->sites);
      while (!name.empty()) {
        layers[name].calls += totals.calls;
        layers[name].time += in_seconds(totals.time);
        const size_t dot = name.rfind('.');
        name = name.substr(0, dot == std::string_view::npos ? 0 : dot);
      }
    }
  }
  for (const auto& [name, sum] : layers) {
    stats.layers.push_back({std::string(name), sum.calls, sum.time});
  }
  std::ranges::stable_sort(stats.layers, std::greater(), &Stats::Layer::time);
}

Stats Recorder::stats(std::span<const FoundBlock> live) const {
  Stats stats{.elapsed = in_seconds(elapsed_ ? *elapsed_ : now())};
  for (const Shard& shard : shards_) {
    const std::lock_guard lock(shard.lock);
    stats.contained_failures += shard.contained_failures;
    stats.copying_sends += shard.copying_sends;
    stats.real_copies += shard.real_copies;
  }
  add_blocks(stats, live);
  add_channels(stats);
  add_kernels(stats);
  add_layers(stats);
  return stats;
}

}  // namespace sluice
