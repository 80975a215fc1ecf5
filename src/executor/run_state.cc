#include "executor/run_state.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "executor/calling_run.h"
#include "executor/feeds.h"
#include "executor/ranks/exchange.h"
#include "executor/snapshot/checkpointer.h"
#include "executor/trace.h"

namespace sluice {
namespace {

// Soon at first, so that a short program's deadlock is reported at once.
constexpr runtime::Time kFirstSearch = 2'000'000;
constexpr runtime::Time kLongestBetweenSearches = 400'000'000;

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

// The interpreter catches only std::exception.
void call_host(const RunState& run, std::string_view name,
               const std::function<void(std::string_view)>& callback, std::string_view line) {
  const CallingRun calling(run);
  try {
    callback(line);
  } catch (const std::exception&) {
    throw;
  } catch (...) {
    fail("{} threw something that is not a std::exception", name);
  }
}

}  // namespace

RunState::RunState(Engine& engine, std::shared_ptr<const Plan> plan, Feeds feeds,
                   RunOptions options)
    : Task(&engine.scheduler),
      started_by(CallingRun::starting_call()),
      engine_(engine),
      plan_(std::move(plan)),
      options_(std::move(options)),
      entry_(find_entry(*plan_, options_.entry)),
      arguments_(bind_feeds(plan_->blocks[entry_], std::move(feeds))),
      seed_(options_.seed) {
  if (options_.timeout && !(options_.timeout->count() >= 0)) {
    fail<InvalidInput>("the timeout must be 0 seconds or more, not {}", options_.timeout->count());
  }
  const bool saves = !options_.checkpoint.folder.empty();
  if (!saves && (options_.checkpoint.resume || options_.checkpoint.every)) {
    fail<InvalidInput>("snapshots need a folder");
  }
  for (size_t i = 0; i < arguments_.size(); ++i) {
    collect_channels(arguments_[i], fed_channels_);
    if (fed_channels_.empty() || !(saves || scheduler->simulated())) continue;
    fail<InvalidInput>("the feed {} holds a channel of the host's, so the run cannot be {}",
                       quote(plan_->blocks[entry_].params[i].name), saves ? "saved" : "replayed");
  }
  for (const Value& channel : fed_channels_) check_usable_after_fork(TypedChannel::of(channel));
  has_host_channels_ = !fed_channels_.empty();
  if (options_.stats || !options_.trace.empty()) {
    recorder_ = std::make_shared<Recorder>(plan_, *scheduler,
                                           options_.trace.empty() ? 0 : limits::kTraceEvents);
  }
  if (saves) {
    const UnderBudget counted(scheduler->memory());
    checkpointer_ = std::make_unique<Checkpointer>(*this, options_, arguments_);
    seed_ = checkpointer_->seed();
    elapsed_before_ms_ = checkpointer_->elapsed_ms();
  }
  // After the checkpointer, which may have to make the folder that this lies in.
  try {
    if (!options_.trace.empty()) trace_file_ = std::make_unique<AtomicFile>(options_.trace);
  } catch (const Error& error) {
    throw InvalidInput(error.what());
  }
}

RunState::~RunState() = default;

void RunState::record_until_failure() {
  constexpr size_t kEventsKept = 10'000;
  recorder_ = std::make_shared<Recorder>(plan_, *scheduler, kEventsKept);
  records_until_failure_ = true;
}

void RunState::launch() {
  if (has_host_channels_) sharing_channels_.emplace();
  scheduler->inject(*this);
}

bool RunState::wait_until(runtime::Time deadline) {
  return ended_.wait_until(deadline, scheduler->has_spare_core());
}

Results RunState::results() const {
  if (failure_) std::rethrow_exception(failure());
  return *results_;
}

std::exception_ptr RunState::failure() const {
  const std::lock_guard lock(ending_mutex_);
  return out_of_memory_at_ ? failure_at(*out_of_memory_at_, std::bad_alloc()) : failure_;
}

Stats RunState::stats() const {
  if (!options_.stats) fail("the run was started without RunOptions::stats");
  return recorder_->stats();
}

void RunState::cancel() {
  if (exchange_) exchange_->cancel();
  stop(nullptr, std::make_exception_ptr(Cancelled("the run was cancelled")));
}

void RunState::save_and_stop() {
  checkpointer_ ? checkpointer_->request_last_snapshot() : cancel();
}

InputFiles* RunState::input_files() const {
  return checkpointer_ ? &checkpointer_->input_files() : nullptr;
}

std::optional<double> RunState::take_time_left(const Block& block) const {
  return checkpointer_ ? checkpointer_->take_time_left(block) : std::nullopt;
}

Ref<TypedChannel> RunState::make_channel(const std::shared_ptr<const ChannelOrigin>& origin,
                                         uint32_t capacity) const {
  auto channel = Ref<TypedChannel>::make(origin, capacity);
  if (recorder_) channel->set_probe(recorder_->probe(*origin, capacity));
  return channel;
}

std::string RunState::describe_stopped_world() {
  return describe_blocks(*plan_, all_blocks(blocks_));
}

void RunState::enlist(runtime::Worker& worker, Block& block, runtime::Scope& scope) {
  if (recorder_) recorder_->starts(block);
  runtime::add(live_blocks, 1, worker.solo());
  scope.join(worker, block);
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
  try {
    abort_with(&worker, failure_at(site, error), true);
  } catch (const std::bad_alloc&) {
    // There is memory for a message only once the blocks have ended.
    if (abort_with(&worker, std::current_exception(), true)) out_of_memory_at_ = site;
  }
}

std::exception_ptr RunState::failure_at(SiteId site, const std::exception& error) const {
  const RunError failure(
      plan_->sites.message(site, "error", describe_failure(*plan_, site, error)));
  return std::make_exception_ptr(failure);
}

void RunState::stop(runtime::Worker* worker, std::exception_ptr reason) {
  abort_with(worker, std::move(reason), false);
}

bool RunState::abort_with(runtime::Worker* worker, std::exception_ptr reason,
                          bool overrides_results) {
  {
    const std::lock_guard lock(ending_mutex_);
    if (failure_ || (results_ && !overrides_results)) return false;
    failure_ = std::move(reason);
    entry_block_ = nullptr;
    aborted_ = true;
  }
  if (records_until_failure_) recorder_->freeze_events();
  runtime::cancel(worker, *this);
  return true;
}

void RunState::print(std::string_view line) {
  const std::lock_guard lock(output_mutex_);
  if (aborted()) return;
  options_.on_print ? call_host(*this, "on_print", options_.on_print, line) : print_to_stdout(line);
}

void RunState::progress(std::string_view line) {
  const std::lock_guard lock(output_mutex_);
  if (options_.on_progress && !aborted())
    call_host(*this, "on_progress", options_.on_progress, line);
}

void RunState::run(runtime::Worker& first) noexcept {
  runtime::Worker* worker = &first;
  if (stage_ != Stage::kEnding) {
    try {
      if (stage_ == Stage::kNew) {
        begin(*worker);
      } else {
        nap_.finish(*worker, *this);
      }
      stage_ = Stage::kWatching;
      const runtime::Time next = cancelled() ? 0 : look(worker);
      const auto nap = static_cast<double>(std::max<runtime::Time>(next - scheduler->now(), 1));
      if (nap_.start(*worker, *this, true, nap / 1e6) == runtime::Outcome::kParked) return;
    } catch (const std::exception&) {
      abort_with(worker, std::current_exception(), true);
    }
    if (exchange_) describe_for_peer_timeout(*worker);
    stage_ = Stage::kEnding;
    blocks_.cancel(*worker);
  }
  if (blocks_.wait(*worker, *this) != runtime::Outcome::kParked) finish(*worker);
}

void RunState::begin(runtime::Worker& worker) {
  if (forbids_solo()) scheduler->forbid_solo(worker);
  last_search_ = began_ = scheduler->now();
  next_search_ = began_ + kFirstSearch;
  if (options_.timeout) deadline_ = runtime::after_ms(began_, options_.timeout->count() * 1000);
  std::vector<Block*> first;
  first.reserve(1);
  try {
    if (checkpointer_) checkpointer_->make_saved_blocks(worker, blocks_, first);
    if (first.empty()) first.push_back(&make_entry_block(worker));
  } catch (const std::exception& error) {
    // Those that were made must still run, in order to end.
    block_failed(worker, plan_->blocks[entry_].site, error);
  }
  arguments_.clear();
  {
    const std::lock_guard lock(ending_mutex_);
    if (!failure_) entry_block_ = first[0];
  }
  for (Block* block : first) worker.spawn(*block);
}

Block& RunState::make_entry_block(runtime::Worker& worker) {
  Block& block = Block::make(*this, entry_, Block::kEntry);
  const std::vector<Declared>& params = plan_->blocks[entry_].params;
  for (size_t i = 0; i < params.size(); ++i) {
    block.frame()[params[i].slot] = to_word(std::move(arguments_[i]), params[i].type);
  }
  enlist(worker, block, blocks_);
  return block;
}

runtime::Time RunState::look(runtime::Worker*& worker) {
  const runtime::Time now = scheduler->now();
  if (now >= deadline_) {
    scheduler->stop_world(*worker, [&] {
      stop(worker, std::make_exception_ptr(
                       TimedOut(fmt::format("error: timed out after {} s\n{}",
                                            options_.timeout->count(), describe_stopped_world()))));
    });
  } else if (now >= next_search_) {
    look_for_stuck_blocks(*worker);
    // The gap counts from the search's end, or slow searches would leave the blocks no time.
    // Nobody waits for virtual time, and an hour of it must not cost thousands of searches.
    const runtime::Time age = std::min(now - began_, runtime::kNever - 1 - now);
    next_search_ =
        scheduler->now() + (scheduler->simulated() ? age : std::min(age, kLongestBetweenSearches));
    if (report_by_ > now) next_search_ = std::min(next_search_, *report_by_);
  }
  const runtime::Time next = std::min(deadline_, next_search_);
  return checkpointer_ ? std::min(next, checkpointer_->advance(worker, blocks_)) : next;
}

void RunState::finish(runtime::Worker& worker) {
  if (aborted()) {
    for (const Value& channel : fed_channels_) TypedChannel::of(channel).close(&worker);
  }
  fed_channels_.clear();
  sharing_channels_.reset();
  if (checkpointer_) checkpointer_->leave_folder();
  if (recorder_) recorder_->finish();
  if (trace_file_) {
    worker.begin_long_work();
    try {
      write_trace(*recorder_, *trace_file_);
    } catch (const std::exception& error) {
      // The results, or the cause of a failure, matter more than the trace.
      engine_.log(LogLevel::kError, fmt::format("warning: no trace was written: {}", error.what()));
    }
    worker.end_long_work();
  }
  if (forbids_solo()) scheduler->allow_solo();
  if (engine_.logs(LogLevel::kInfo)) {
    engine_.log(LogLevel::kInfo, fmt::format("block {} {} after {:.3f} ms", quote(options_.entry),
                                             aborted() ? "was stopped" : "ended", now_ms()));
  }
  scheduler->expect_injection();
  exchange_ ? exchange_->blocks_ended(deadline_) : ended_.set();
}

}  // namespace sluice
