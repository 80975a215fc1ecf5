#include "executor/run_state.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/fail.h"
#include "base/text.h"
#include "executor/feeds.h"
#include "executor/stuck.h"

namespace sluice {
namespace {

void collect_channels(const Value& value, std::vector<Value>& channels) {
  if (value.kind() == Type::Kind::kChannel) channels.push_back(value);
  if (value.kind() != Type::Kind::kList) return;
  for (const Value& item : value.items()) collect_channels(item, channels);
}

void print_to_stdout(std::string_view line) {
  const std::string whole = std::string(line) + '\n';
  if (std::fwrite(whole.data(), whole.size(), 1, stdout) != 1 || std::fflush(stdout) != 0) {
    fail("cannot write to standard output: {}", std::strerror(errno));
  }
}

}  // namespace

RunState::RunState(Engine& engine, std::shared_ptr<const Plan> plan, Feeds feeds,
                   RunOptions options)
    : Task(&engine.scheduler),
      engine_(engine),
      plan_(std::move(plan)),
      options_(std::move(options)),
      entry_(find_entry(*plan_, options_.entry)),
      arguments_(bind_feeds(plan_->blocks[entry_], std::move(feeds))) {
  if (options_.timeout && !(options_.timeout->count() >= 0)) {
    fail<InvalidInput>("the timeout must be 0 seconds or more, not {}", options_.timeout->count());
  }
  for (const Value& argument : arguments_) collect_channels(argument, fed_channels_);
  has_host_channels_ = !fed_channels_.empty();
}

void RunState::launch() { scheduler->inject(*this); }

bool RunState::wait_until(runtime::Time deadline) {
  return ended_.wait_until(deadline, scheduler->has_spare_core());
}

Results RunState::results() const {
  if (failure_) std::rethrow_exception(failure_);
  return *results_;
}

void RunState::start(runtime::Worker& worker, Block& block, runtime::Scope& scope) {
  runtime::add(live_blocks, 1, worker.solo());
  scope.join(worker, block);
  worker.spawn(block);
}

void RunState::entry_returned(runtime::Worker& worker, Word* frame) {
  std::vector<Results::Entry> entries;
  for (const Declared& result : plan_->blocks[entry_].results) {
    entries.emplace_back(result.name, to_value(std::exchange(frame[result.slot], {}), result.type));
  }
  {
    const std::lock_guard lock(ending_mutex_);
    results_.emplace(std::move(entries));
    entry_block_ = nullptr;
  }
  runtime::cancel(&worker, *this);
}

void RunState::block_failed(runtime::Worker& worker, SiteId site, const std::exception& error) {
  const RunError failure(
      plan_->sites.message(site, "error", describe_failure(*plan_, site, error)));
  abort_with(&worker, std::make_exception_ptr(failure), true);
}

void RunState::stop(runtime::Worker* worker, std::exception_ptr reason) {
  abort_with(worker, std::move(reason), false);
}

void RunState::abort_with(runtime::Worker* worker, std::exception_ptr reason,
                          bool overrides_results) {
  {
    const std::lock_guard lock(ending_mutex_);
    if (failure_ || (results_ && !overrides_results)) return;
    failure_ = std::move(reason);
    entry_block_ = nullptr;
    aborted_ = true;
  }
  runtime::cancel(worker, *this);
}

void RunState::print(std::string_view line) {
  const std::lock_guard lock(output_mutex_);
  if (aborted()) return;
  try {
    options_.on_print ? options_.on_print(line) : print_to_stdout(line);
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    fail("on_print threw something that is not a std::exception");
  }
}

void RunState::progress(std::string_view line) {
  const std::lock_guard lock(output_mutex_);
  if (options_.on_progress && !aborted()) options_.on_progress(line);
}

void RunState::run(runtime::Worker& worker) noexcept {
  if (stage_ != Stage::kEnding) {
    try {
      if (stage_ == Stage::kNew) {
        begin(worker);
      } else if (nap_.finish(worker, *this) == runtime::Outcome::kTimedOut) {
        look(worker);
      }
    } catch (const std::exception&) {
      abort_with(&worker, std::current_exception(), true);
    }
    // Soon at first, so that a short program's deadlock is reported at once.
    constexpr runtime::Time kFirstNap = 2'000'000;
    constexpr runtime::Time kLongestNap = 400'000'000;
    const runtime::Time now = scheduler->now();
    const runtime::Time nap = std::min(std::clamp(now - began_, kFirstNap, kLongestNap),
                                       std::max<runtime::Time>(deadline_ - now, 1));
    stage_ = Stage::kWatching;
    if (nap_.start(worker, *this, true, static_cast<double>(nap) / 1e6) ==
        runtime::Outcome::kParked) {
      return;
    }
    stage_ = Stage::kEnding;
    blocks_.cancel(worker);
  }
  if (blocks_.wait(worker, *this) != runtime::Outcome::kParked) finish(worker);
}

void RunState::begin(runtime::Worker& worker) {
  if (has_host_channels_) scheduler->forbid_solo(worker);
  last_search_ = began_ = scheduler->now();
  if (options_.timeout) deadline_ = runtime::after_ms(began_, options_.timeout->count() * 1000);
  Block& block = Block::make(*this, entry_, Block::kEntry);
  const std::vector<Declared>& params = plan_->blocks[entry_].params;
  for (size_t i = 0; i < params.size(); ++i) {
    block.frame()[params[i].slot] = to_word(std::move(arguments_[i]), params[i].type);
  }
  {
    const std::lock_guard lock(ending_mutex_);
    if (!failure_) entry_block_ = &block;
  }
  start(worker, block, blocks_);
}

void RunState::look(runtime::Worker& worker) {
  if (scheduler->now() < deadline_) return look_for_stuck_blocks(worker);
  scheduler->stop_world(worker, [&] {
    const TimedOut reason(fmt::format("error: timed out after {} s\n{}", options_.timeout->count(),
                                      describe_blocks(*plan_, all_blocks(blocks_))));
    stop(&worker, std::make_exception_ptr(reason));
  });
}

void RunState::look_for_stuck_blocks(runtime::Worker& worker) {
  // A search takes time in proportion to the blocks, so it is rationed: generously while the entry
  // block waits, since then the run may be deadlocked, and otherwise a warning is all it can give.
  constexpr runtime::Time kCostPerBlock = 300;
  constexpr runtime::Time kLongestSuspense = 1'000'000'000;
  const runtime::Time cost = live_blocks * kCostPerBlock;
  {
    const std::lock_guard lock(ending_mutex_);
    if (entry_block_ == nullptr) return;
    const runtime::Time pause =
        entry_block_->waiting() ? std::min(50 * cost, kLongestSuspense) : 500 * cost;
    if (scheduler->now() - last_search_ < pause) return;
  }
  scheduler->stop_world(worker, [&] {
    const std::vector<FoundBlock> stuck = find_stuck(all_blocks(blocks_), fed_channels_);
    const auto is_entry = [](const FoundBlock& found) {
      return found.block->started_at() == Block::kEntry;
    };
    if (std::ranges::any_of(stuck, is_entry)) {
      const Deadlock reason(fmt::format("error: deadlock: block {} can never end\n{}",
                                        quote(options_.entry), describe_blocks(*plan_, stuck)));
      return stop(&worker, std::make_exception_ptr(reason));
    }
    // Blocks left over in a run's last moments deserve no warning, so it takes two searches.
    std::vector<FoundBlock> leaked;
    for (const FoundBlock& found : stuck) {
      uint8_t& times = found.block->times_found_stuck;
      if (!found.will_be_cancelled && times < 2 && ++times == 2) leaked.push_back(found);
    }
    if (leaked.empty()) return;
    engine_.log(LogLevel::kWarning,
                fmt::format("warning: {} can never go on\n{}", counted(std::ssize(leaked), "block"),
                            describe_blocks(*plan_, leaked)));
  });
  last_search_ = scheduler->now();
}

void RunState::finish(runtime::Worker& worker) {
  if (aborted()) {
    for (const Value& channel : fed_channels_) TypedChannel::of(channel).close(&worker);
  }
  fed_channels_.clear();
  if (has_host_channels_) scheduler->allow_solo();
  if (engine_.logs(LogLevel::kInfo)) {
    engine_.log(LogLevel::kInfo, fmt::format("block {} {} after {:.3f} ms", quote(options_.entry),
                                             aborted() ? "was stopped" : "ended", now_ms()));
  }
  scheduler->expect_injection();
  ended_.set();
}

}  // namespace sluice
