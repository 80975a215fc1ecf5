#include "executor/deadlock_watch.h"

#include <algorithm>
#include <unordered_set>

#include "base/text.h"
#include "executor/ranks/remote.h"
#include "executor/reports.h"
#include "executor/run_state.h"

namespace sluice {
namespace {

bool has_entry_block(const std::vector<FoundBlock>& blocks) {
  return std::ranges::any_of(
      blocks, [](const FoundBlock& found) { return found.block->started_at() == Block::kEntry; });
}

}  // namespace

void DeadlockWatch::begin(runtime::Time now) {
  // Soon at first, so that a short program's deadlock is reported at once.
  constexpr runtime::Time kFirstSearch = 2'000'000;
  last_search_ = began_ = now;
  next_search_ = now + kFirstSearch;
}

runtime::Time DeadlockWatch::advance(runtime::Worker& worker, runtime::Time now) {
  constexpr runtime::Time kLongestGap = 400'000'000;
  if (now < next_search_) return next_search_;
  search(worker);
  // Count the gap from the search's end, or slow searches would leave the blocks no time. In a
  // simulation the gap has no cap, so that a virtual hour does not cost thousands of searches.
  const runtime::Scheduler& scheduler = worker.scheduler();
  const runtime::Time age = std::min(now - began_, runtime::kNever - 1 - now);
  next_search_ = scheduler.now() + (scheduler.simulated() ? age : std::min(age, kLongestGap));
  if (report_by_ > now) next_search_ = std::min(next_search_, *report_by_);
  return next_search_;
}

std::optional<std::vector<FoundBlock>> DeadlockWatch::stuck_among(
    const std::vector<FoundBlock>& all) const {
  std::vector<Object*> held;
  const HostChannels::Frozen hosts(run_.host_channels());
  held.reserve(hosts.entries.size());
  for (const auto& [key, entry] : hosts.entries) held.push_back(entry.channel.get());
  // No host ever gets the results of a run that is searched for leaks.
  if (run_.ending().is_lingering()) {
    for (const auto& [name, value] : run_.ending().lingering_results()) {
      const bool is_list = value.kind() == Type::Kind::kList && !value.items().empty();
      if ((is_list ? value.items()[0] : value).kind() != Type::Kind::kChannel) continue;
      held.push_back(Access::object(value));
    }
  }
  const size_t fed = held.size();
  for (const OwnLinks::Half& half : run_.own_links().half_open()) {
    held.push_back(Access::object(half.channel));
  }
  std::optional<std::vector<FoundBlock>> stuck = find_stuck(all, held);
  if (!stuck || held.size() == fed || stuck->size() == all.size()) return stuck;
  // Any block that can go on may yet open the other end of a link.
  return find_stuck(all, std::span(held).first(fed));
}

void DeadlockWatch::search(runtime::Worker& worker) {
  // A search takes time proportional to the number of blocks, so it is rate-limited. Search more
  // often while the entry block waits, since only then can the run be deadlocked.
  constexpr runtime::Time kCostPerBlock = 300;
  constexpr runtime::Time kLongestSuspense = 1'000'000'000;
  const bool lingers = run_.ending().is_lingering();
  const std::optional<bool> entry_waits = lingers ? true : run_.ending().entry_is_waiting();
  if (!entry_waits) return;
  const runtime::Time cost = run_.live_blocks.total() * kCostPerBlock;
  const runtime::Time pause = *entry_waits ? std::min(50 * cost, kLongestSuspense) : 500 * cost;
  if (run_.scheduler->now() - last_search_ < pause && !report_by_) return;
  run_.scheduler->stop_world(worker, [&] {
    if (lingers) return report_leaks(&worker);
    const std::vector<FoundBlock> all = run_.blocks();
    const std::optional<std::vector<FoundBlock>> stuck = stuck_among(all);
    if (!stuck) return;
    if (has_entry_block(*stuck)) return report_deadlock(worker, all, *stuck);
    report_by_.reset();
    warn_of_leaks(*stuck);
  });
  last_search_ = run_.scheduler->now();
}

void DeadlockWatch::report_deadlock(runtime::Worker& worker, const std::vector<FoundBlock>& all,
                                    const std::vector<FoundBlock>& stuck) {
  // Wait before reporting: a running block, or a rank that has dropped a link, may be about to fail
  // with a more useful message.
  constexpr runtime::Time kGrace = 800'000'000;
  constexpr runtime::Time kGraceForPeer = 5'000'000'000;
  std::vector<Ref<TypedChannel>> remotes = awaited_remotes(stuck);
  if (!remotes.empty()) {
    // While `remotes` holds these channels they count as served, so a block that is still stuck is
    // not waiting for another rank.
    const std::optional<std::vector<FoundBlock>> still_stuck = stuck_among(all);
    if (!still_stuck) return;
    if (has_entry_block(*still_stuck)) remotes.clear();
  }
  const bool peer_runs = std::ranges::any_of(
      remotes, [](const auto& channel) { return Remote::of(*channel)->peer_runs(); });
  if (!report_by_) report_by_ = run_.scheduler->now() + (peer_runs ? kGraceForPeer : kGrace);
  if ((stuck.size() < all.size() || peer_runs) && run_.scheduler->now() < *report_by_) return;
  if (!remotes.empty()) {
    const RunError reason(fmt::format("error: block {} waits in vain for {}\n{}",
                                      quote(run_.options().entry),
                                      Remote::of(*remotes[0])->describe(), describe(stuck)));
    return run_.ending().stop(&worker, std::make_exception_ptr(reason));
  }
  const Deadlock reason(fmt::format("error: deadlock: block {} can never end\n{}",
                                    quote(run_.options().entry), describe(stuck)));
  run_.ending().stop(&worker, std::make_exception_ptr(reason));
}

void DeadlockWatch::report_leaks(runtime::Worker* worker) {
  const std::vector<FoundBlock> all = run_.blocks();
  const std::optional<std::vector<FoundBlock>> stuck = stuck_among(all);
  if (!stuck) return;
  // A failure may still cancel a stuck block, unless the owner of every scope that would contain
  // the failure is stuck too.
  std::unordered_set<const Block*> lost;
  std::vector<FoundBlock> leaked;
  for (const FoundBlock& found : *stuck) {
    if (found.catcher >= 0 && !lost.contains(all[found.catcher].block)) continue;
    lost.insert(found.block);
    if (!found.will_be_cancelled) leaked.push_back(found);
  }
  if (leaked.empty()) return;
  const Deadlock reason(fmt::format("error: leak: block {} has returned, but {} can never end\n{}",
                                    quote(run_.options().entry),
                                    counted(std::ssize(leaked), "block"), describe(leaked)));
  run_.ending().stop(worker, std::make_exception_ptr(reason));
}

void DeadlockWatch::note_contained(SiteId site, const std::string& cause) {
  const std::lock_guard lock(mutex_);
  last_contained_.emplace(site, cause);
}

std::string DeadlockWatch::describe(std::span<const FoundBlock> stuck) {
  std::string text = describe_blocks(run_.plan(), stuck);
  const std::lock_guard lock(mutex_);
  if (!last_contained_) return text;
  const auto& [site, cause] = *last_contained_;
  return text + '\n' +
         run_.plan().sites.message(site, "note", "a scope contained this failure before: " + cause);
}

void DeadlockWatch::warn_of_leaks(const std::vector<FoundBlock>& stuck) {
  // Warn only when two searches find a block stuck, to ignore leftovers just before the run ends.
  std::vector<FoundBlock> leaked;
  for (const FoundBlock& found : stuck) {
    uint8_t& times = found.block->times_found_stuck;
    if (!found.will_be_cancelled && times < 2 && ++times == 2) leaked.push_back(found);
  }
  if (leaked.empty()) return;
  run_.engine().log(LogLevel::kWarning,
                    fmt::format("warning: {} can never go on\n{}",
                                counted(std::ssize(leaked), "block"), describe(leaked)));
}

}  // namespace sluice
