#include "executor/run_state.h"

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"
#include "base/text.h"
#include "executor/calling_run.h"
#include "executor/feeds.h"
#include "executor/ranks/exchange.h"
#include "executor/reports.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

RunOptions checked_options(RunOptions options) {
  if (options.timeout && !(options.timeout->count() >= 0)) {
    fail<InvalidInput>("the timeout must be 0 seconds or more, not {}", options.timeout->count());
  }
  const CheckpointOptions& checkpoint = options.checkpoint;
  if (checkpoint.folder.empty() && (checkpoint.resume || checkpoint.every)) {
    fail<InvalidInput>("snapshots need a folder");
  }
  return options;
}

// glibc grows a thread's heap by only the pages that one request needs, with a system call each
// time. Taking and freeing a large piece makes room for hundreds of blocks in one call.
void grow_heap_ahead() {
  constexpr size_t kBelowMmapThreshold = size_t{120} << 10;
  void* volatile piece = std::malloc(kBelowMmapThreshold);
  std::free(piece);
}

}  // namespace

RunState::RunState(Engine& engine, std::shared_ptr<const Plan> plan, Feeds feeds,
                   RunOptions options)
    : Task(&engine.scheduler),
      started_by(CallingRun::starting_call()),
      engine_(engine),
      plan_(std::move(plan)),
      reply_channels_(std::exchange(options.checkpoint.reply_channels, {})),
      options_(checked_options(std::move(options))),
      entry_(find_entry(*plan_, options_.entry)),
      arguments_(bind_feeds(plan_->blocks[entry_], std::move(feeds))),
      seed_(options_.seed),
      host_channels_(plan_->blocks[entry_], arguments_, !options_.checkpoint.folder.empty(),
                     scheduler->simulated()),
      recording_(engine, plan_, options_) {
  is_housekeeping = true;
  const Feeds replies = std::move(reply_channels_);
  if (!replies.empty() && !options_.checkpoint.resume) {
    fail<InvalidInput>("reply_channels are only for a run that resumes");
  }
  if (!options_.checkpoint.folder.empty()) {
    const UnderBudget counted(scheduler->memory());
    checkpointer_ = std::make_unique<Checkpointer>(*this, options_, arguments_, replies);
    seed_ = checkpointer_->seed();
    elapsed_before_ms_ = checkpointer_->elapsed_ms();
  }
  // After the checkpointer, which may have to create the trace file's folder.
  recording_.open_trace();
}

RunState::~RunState() = default;

void RunState::join_ranks(std::unique_ptr<TransportTurn> turn) {
  Transport& transport = *Transport::of(engine_.communicator);
  agree_to_start(transport, *plan_, options_);
  exchange_ = std::make_unique<Exchange>(*this, transport, std::move(turn));
  exchange_->start();
}

void RunState::launch() {
  host_channels_.run_launched(recorder());
  scheduler->inject(*this);
}

void RunState::cancel() {
  if (exchange_) exchange_->cancel();
  ending_.stop(nullptr, std::make_exception_ptr(Cancelled("the run was cancelled")));
}

void RunState::save_and_stop() {
  checkpointer_ ? checkpointer_->request_last_snapshot() : cancel();
}

Ref<TypedChannel> RunState::make_channel(const std::shared_ptr<const ChannelOrigin>& origin,
                                         uint32_t capacity) const {
  auto channel = Ref<TypedChannel>::make(origin, capacity);
  if (recorder() != nullptr) channel->set_probe(recorder()->probe(*origin, capacity));
  return channel;
}

bool RunState::close(runtime::Worker& worker, TypedChannel& channel) {
  const bool was_open = channel.close(&worker);
  if (was_open && host_channels_.any() && HostEnd::of(channel) != nullptr) {
    host_channels_.note_closed(channel);
  }
  return was_open;
}

void RunState::nudge(runtime::Worker& worker) {
  if (claim()) runtime::wake(&worker, *this, runtime::Outcome::kTimedOut);
}

std::string RunState::describe_stopped_world() {
  return describe_blocks(*plan_, blocks()) + items_in_hand_.notes_for_all();
}

void RunState::enlist(runtime::Worker& worker, Block& block, runtime::Scope& scope) {
  if (recorder() != nullptr) recorder()->starts(block);
  if (live_blocks.add(worker.index(), 1)) grow_heap_ahead();
  scope.join(worker, block);
}

void RunState::entry_returned(runtime::Worker& worker, Word* frame) {
  std::vector<Results::Entry> entries;
  for (const Declared& result : plan_->blocks[entry_].results) {
    entries.emplace_back(result.name, to_value(std::exchange(frame[result.slot], {}), result.type));
    if (holds_channels(result.type)) host_channels_.note_returned(entries.back().second);
  }
  if (scheduler->simulated()) blocks_at_return_ = live_blocks.total() - 1;
  ending_.entry_returned(worker, Results(std::move(entries)));
}

void RunState::run(runtime::Worker& first) noexcept {
  runtime::Worker* worker = &first;
  if (stage_ != Stage::kEnding) {
    try {
      if (stage_ == Stage::kNew) {
        begin(*worker);
      } else {
        nap_.finish(worker, *this);
      }
      stage_ = Stage::kWatching;
      const runtime::Time next = cancelled() ? 0 : look(worker);
      const auto nap = static_cast<double>(std::max<runtime::Time>(next - scheduler->now(), 1));
      if (nap_.start(*worker, *this, true, nap / 1e6) == runtime::Outcome::kParked) return;
    } catch (const std::exception&) {
      ending_.abort(worker, std::current_exception());
    }
    if (std::string message = exchange_ ? ending_.timeout_from_outside() : ""; !message.empty()) {
      scheduler->stop_world(*worker, [&] { ending_.abort(worker, timed_out(message)); });
    }
    stage_ = Stage::kEnding;
    blocks_.cancel(*worker);
  }
  if (blocks_.wait(*this) == runtime::Outcome::kParked) return;
  if (tickers_.stop(*worker) != runtime::Outcome::kParked) finish(*worker);
}

void RunState::begin(runtime::Worker& worker) {
  if (is_served_by_threads()) scheduler->begin_expecting_injections();
  began_ = scheduler->now();
  deadlock_watch_.begin(began_);
  if (options_.timeout) deadline_ = runtime::after_ms(began_, options_.timeout->count() * 1000);
  std::vector<Block*> first;
  first.reserve(1);
  try {
    if (checkpointer_) checkpointer_->make_saved_blocks(worker, blocks_, first);
    if (first.empty()) first.push_back(&make_entry_block(worker));
  } catch (const std::exception& error) {
    // The blocks made so far must still run, in order to end.
    ending_.block_failed(worker, plan_->blocks[entry_].site, error, [] { return std::string(); });
  }
  arguments_.clear();
  if (!first.empty()) ending_.entry_started(*first[0]);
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
  runtime::Time next = deadline_;
  if (now < deadline_) {
    next = std::min(next, deadlock_watch_.advance(*worker, now));
    next = std::min(next, abandoned_watch_.advance(*worker, now));
  } else {
    const std::string message =
        fmt::format("error: timed out after {} s", options_.timeout->count());
    scheduler->stop_world(*worker, [&] { ending_.stop(worker, timed_out(message)); });
  }
  return checkpointer_ ? std::min(next, checkpointer_->advance(worker, blocks_)) : next;
}

std::exception_ptr RunState::timed_out(const std::string& message) {
  return std::make_exception_ptr(TimedOut(message + '\n' + describe_stopped_world()));
}

void RunState::finish(runtime::Worker& worker) {
  host_channels_.release(worker, aborted());
  if (checkpointer_) checkpointer_->leave_folder();
  recording_.finish(worker);
  if (is_served_by_threads()) scheduler->end_expecting_injections();
  if (engine_.logs(LogLevel::kInfo)) {
    engine_.log(LogLevel::kInfo, fmt::format("block {} {} after {:.3f} ms", quote(options_.entry),
                                             aborted() ? "was stopped" : "ended", now_ms()));
  }
  scheduler->expect_injection();
  exchange_ ? exchange_->blocks_ended(deadline_) : ending_.announce();
}

}  // namespace sluice
