#include "executor/snapshot/checkpointer.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/hash.h"
#include "base/text.h"
#include "executor/calling_run.h"
#include "executor/feeds.h"
#include "executor/reports.h"
#include "executor/run_state.h"
#include "kernels/registry.h"
#include "kernels/user/block.h"
#include "kernels/user/guard.h"
#include "program/codec.h"

namespace sluice {
namespace {

void refuse_unsavable(const Plan& plan, const Type& type, const BlockPlan& block,
                      const std::string& variable) {
  if (type.kind() == Type::Kind::kResource && !plan.kernels->resource(type.resource_kind())) {
    fail<InvalidInput>(
        "cannot take snapshots: {} in block {} holds a resource of kind {}, which "
        "has no save and restore",
        quote(variable), quote(block.name), quote(type.resource_kind()));
  }
  for (const Type& element : type.elements()) refuse_unsavable(plan, element, block, variable);
}

proto::Snapshot snapshot_header(const Plan& plan, const RunOptions& options,
                                std::span<const Value> arguments) {
  if (options.checkpoint.every && !(options.checkpoint.every->count() > 0)) {
    fail<InvalidInput>("the time between snapshots must be above 0 seconds");
  }
  for (const BlockPlan& block : plan.blocks) {
    for (const SavedSlot& slot : block.saved) refuse_unsavable(plan, slot.type, block, slot.name);
  }
  for (const FunctionPlan& function : plan.functions) {
    if (function.user.restartable) continue;
    fail<InvalidInput>("cannot take snapshots: block {} is a C++ function that is not restartable",
                       quote(function.user.desc.name()));
  }
  proto::Snapshot header;
  header.set_version(kSnapshotVersion);
  *header.mutable_program() = canonical(plan.sites.source().desc);
  header.set_entry(options.entry);
  header.set_seed(options.seed);
  for (const Value& argument : arguments) header.add_feed_digests(digest(argument));
  return header;
}

uint64_t run_digest(const proto::Snapshot& header) {
  Hasher hasher;
  hasher.add(encode(header.program(), Program::Format::kBinary));
  hasher.add(header.entry());
  for (const uint64_t feed : header.feed_digests()) hasher.add(static_cast<int64_t>(feed));
  return hasher.digest();
}

bool at_rest(const FoundBlock& found) {
  return found.block->waiting() && found.block->phase() != Block::Phase::kAwaitingThread;
}

// Stops traffic with the host: a message passed after the last snapshot would repeat on resuming.
void cut_off_host(const std::vector<FoundBlock>& blocks, HostChannels::Entries& hosts) {
  for (const FoundBlock& found : blocks) runtime::cancel(nullptr, *found.block);
  for (auto& [key, entry] : hosts) {
    if (entry.crossings &&
        HostEnd::of(*entry.channel)->take_back(*entry.channel, *entry.crossings)) {
      entry.owed = std::max<int64_t>(entry.owed, 1);
      entry.was_used_last = false;
    }
  }
}

// The snapshot remains valid even if the host's callback fails.
void tell_host(const RunState& run, const proto::Snapshot& snapshot) {
  const auto& callback = run.options().checkpoint.on_saved;
  if (!callback) return;
  try {
    const CallingRun calling(run);
    call_users_code([&] { callback(host_channels_in(snapshot)); });
  } catch (const Error& error) {
    run.engine().log(LogLevel::kWarning, fmt::format("warning: on_saved failed: {}", error.what()));
  }
}

}  // namespace

Checkpointer::Checkpointer(RunState& run, const RunOptions& options, std::vector<Value>& arguments,
                           const Feeds& reply_channels)
    : run_(run),
      every_(options.checkpoint.every),
      header_(snapshot_header(run.plan(), options, arguments)),
      folder_(options.checkpoint.folder),
      outputs_(options.checkpoint.folder, run_digest(header_),
               !options.checkpoint.resume ? OutputFiles::Start::kAfresh
               : folder_.empty()          ? OutputFiles::Start::kWithoutSnapshot
                                          : OutputFiles::Start::kFromSnapshot) {
  if (!options.checkpoint.resume && !folder_.empty()) {
    fail<InvalidInput>("{}: it holds snapshots already; resume from them, or name another folder",
                       options.checkpoint.folder.string());
  }
  std::optional<SnapshotReader> reader = folder_.open_newest(
      [&](const std::string& warning) { run.engine().log(LogLevel::kWarning, warning); });
  if (!reader && !reply_channels.empty()) {
    fail<InvalidInput>("{}: there is no snapshot to give reply_channels to",
                       options.checkpoint.folder.string());
  }
  const std::filesystem::path source = reader ? folder_.newest() : options.checkpoint.folder;
  try {
    if (!reader) {
      outputs_.check();
      outputs_.cut_back();
      return;
    }
    proto::Snapshot& saved = reader->data.message;
    check_same_run(saved, options.seed);
    inputs_.restore(saved);
    outputs_.restore(saved);
    outputs_.check();
    header_.set_seed(saved.seed());
    elapsed_ms_ = saved.elapsed_ms();
    if (!std::isfinite(elapsed_ms_) || elapsed_ms_ < 0) fail("the run's clock is damaged");
    // Both may be as large as the state, so free them before reading it.
    saved.clear_program();
    arguments.clear();
    reader->read_buffers();
    saved_ = decode_state(run_, reader->data, reply_channels);
    outputs_.cut_back();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {  // A user's resource may throw anything.
    fail<InvalidInput>("{}: cannot resume from it: {}", source.string(), error.what());
  }
  run.engine().log(LogLevel::kInfo, "resuming from " + source.string());
}

void Checkpointer::check_same_run(const proto::Snapshot& saved, uint64_t given_seed) const {
  const auto program_digest = [](const proto::Snapshot& snapshot) {
    return hash128(encode(snapshot.program(), Program::Format::kBinary), 0);
  };
  if (program_digest(saved) != program_digest(header_)) {
    fail(
        "it was made by another program; if another release of sluice built it from the same "
        "source, resume the saved_program() of its folder");
  }
  if (saved.entry() != header_.entry()) fail("it is of a run of block {}", quote(saved.entry()));
  if (given_seed != 0 && given_seed != saved.seed()) fail("its seed was {}", saved.seed());
  const Plan& plan = run_.plan();
  const std::vector<Declared>& params = plan.blocks[plan.block_index.at(saved.entry())].params;
  for (int i = 0; i < header_.feed_digests_size(); ++i) {
    if (i >= saved.feed_digests_size() || saved.feed_digests(i) != header_.feed_digests(i)) {
      fail("it was made with another value for the feed {}", quote(params[i].name));
    }
  }
}

void Checkpointer::make_saved_blocks(runtime::Worker& worker, OpenScope& root,
                                     std::vector<Block*>& made) {
  deliver_again(worker);
  made.reserve(saved_.blocks.size());
  SavedState state = std::exchange(saved_, {});
  for (SavedBlock& saved : state.blocks) {
    OpenScope* open = saved.owner ? made[*saved.owner]->innermost_scope() : &root;
    for (uint32_t i = 0; saved.owner && i < saved.owner_scope; ++i) open = open->outer.get();
    Block& block = Block::make(run_, saved.block, saved.started_at);
    block.scope = open;  // Set early: open_scope() needs the enclosing scope.
    for (SavedBlock::Frame& frame : saved.frames) {
      for (auto& [slot, value] : frame.values) {
        block.frame()[slot->slot] = to_word(std::move(value), slot->type);
      }
      for (const Instruction* enter : frame.scopes) block.open_scope(enter);
      block.stand_at(frame.position);
      if (frame.position->opcode == Opcode::kCall) block.enter_call(frame.position);
    }
    if (saved.ms_left) times_left_[&block] = *saved.ms_left;
    run_.enlist(worker, block, *open);
    made.push_back(&block);
  }
  has_times_left_ = !times_left_.empty();
  for (TickerState& ticker : state.tickers) run_.tickers().start(worker, std::move(ticker));
}

void Checkpointer::deliver_again(runtime::Worker& worker) {
  for (Undelivered& some : saved_.undelivered) {
    TypedChannel& channel = *some.to->channel;
    for (std::vector<Value>& message : some.messages) {
      if (HostEnd::of(channel)->put_back(channel, some.to->crossings, std::move(message))) continue;
      fail("{} is closed or full, and cannot take what the snapshot has for it",
           quote(some.to->name));
    }
    if (some.closes) channel.close(&worker);
  }
}

std::optional<double> Checkpointer::take_time_left(const Block& block) {
  if (!has_times_left_) return std::nullopt;
  const std::lock_guard lock(times_mutex_);
  const auto entry = times_left_.extract(&block);
  has_times_left_ = !times_left_.empty();
  return entry.empty() ? std::nullopt : std::optional(entry.mapped());
}

void Checkpointer::request_last_snapshot() {
  last_ = true;
  holding_ = true;
}

void Checkpointer::give_up(std::string reason) {
  const std::lock_guard lock(obstacle_mutex_);
  obstacle_ = std::move(reason);
}

runtime::Time Checkpointer::advance(runtime::Worker*& worker, OpenScope& root) {
  // A request for a snapshot does not wake the task, so poll this often.
  constexpr runtime::Time kIdleLook = 20'000'000;
  constexpr runtime::Time kHoldingLook = 200'000;
  // Longer than a simulation may prefer a timer to a ready block, or blocks could starve there.
  constexpr runtime::Time kSlowestHoldingLook = 50'000'000;
  runtime::Scheduler& scheduler = worker->scheduler();
  const runtime::Time now = scheduler.now();
  if (!due_) due_ = every_ ? runtime::after_ms(now, every_->count() * 1000) : runtime::kNever;
  const bool last = last_;
  if (!last && now < *due_) return std::min(*due_, now + kIdleLook);
  holding_ = true;
  if (!holding_since_) {
    holding_since_ = last_step_seen_ = now;
    give_up("");
  }

  std::optional<SnapshotData> snapshot;
  std::string trouble;
  scheduler.stop_world(*worker, [&] {
    try {
      snapshot = capture(root, last);
    } catch (const std::exception& error) {
      trouble = error.what();
    }
    if (!snapshot && trouble.empty()) trouble = reason_to_give_up(root, now);
    final_ = last && snapshot.has_value();
    if (!last && (snapshot || !trouble.empty())) release(*worker, root);
  });
  if (!snapshot && trouble.empty())
    return now + std::clamp((now - *holding_since_) / 4, kHoldingLook, kSlowestHoldingLook);
  const double paused_ms = static_cast<double>(scheduler.now() - *holding_since_) / 1e6;

  if (snapshot) trouble = write(worker, *snapshot);
  const std::string outcome = trouble.empty() ? "its state is saved in " + folder_.newest().string()
                                              : "no snapshot was taken: " + trouble;
  if (last) {
    has_written_last_ = trouble.empty();
    run_.ending().stop(worker,
                       std::make_exception_ptr(Cancelled("the run was stopped, and " + outcome)));
  } else if (trouble.empty()) {
    run_.engine().log(LogLevel::kInfo,
                      fmt::format("the run paused for {:.1f} ms, and {}", paused_ms, outcome));
  } else {
    run_.engine().log(LogLevel::kWarning, "warning: " + outcome);
  }
  due_.reset();
  holding_since_.reset();
  return scheduler.now();
}

std::string Checkpointer::reason_to_give_up(OpenScope& root, runtime::Time now) {
  // A long series of kernels will end, but one kernel may wait forever on a pipe or a held block.
  constexpr double kSecondsWithoutStep = 5;
  constexpr double kSecondsInAll = 60;
  if (const std::lock_guard lock(obstacle_mutex_); !obstacle_.empty()) return obstacle_;
  const uint64_t steps = steps_while_holding_;
  if (std::exchange(steps_seen_, steps) != steps) last_step_seen_ = now;
  const bool stalled = now >= runtime::after_ms(last_step_seen_, kSecondsWithoutStep * 1000);
  if (!stalled && now < runtime::after_ms(*holding_since_, kSecondsInAll * 1000)) return "";
  std::vector<FoundBlock> busy = all_blocks(root);
  std::erase_if(busy, at_rest);
  return fmt::format("some blocks did not come to a safe point within {} s\n{}",
                     stalled ? kSecondsWithoutStep : kSecondsInAll,
                     describe_blocks(run_.plan(), busy));
}

std::optional<SnapshotData> Checkpointer::capture(OpenScope& root, bool is_last) {
  // A run that is ending has nothing to resume.
  if (run_.cancelled()) return std::nullopt;
  const std::vector<FoundBlock> found = all_blocks(root);
  if (!std::ranges::all_of(found, at_rest)) return std::nullopt;
  run_.host_channels().forget_unused(/*now=*/true);
  // The host goes on meanwhile, and may have woken a block before its channels were locked.
  LockedChannels locks(*run_.scheduler);
  const HostChannels::Frozen hosts(run_.host_channels());
  for (const auto& [key, entry] : hosts.entries) locks.add(*entry.channel);
  if (locks.busy() || !std::ranges::all_of(found, at_rest)) return std::nullopt;
  SnapshotData snapshot;
  snapshot.message.set_elapsed_ms(run_.now_ms());
  inputs_.save(snapshot.message);
  outputs_.save(snapshot.message);
  capture_blocks(run_, found, hosts.entries, snapshot);
  // A resumed block may have been held before it could set its timer again.
  for (size_t i = 0; i < found.size(); ++i) {
    const auto left = times_left_.find(found[i].block);
    if (left == times_left_.end()) continue;
    snapshot.message.mutable_blocks(static_cast<int>(i))->set_ms_left(left->second);
  }
  if (is_last && run_.host_channels().any()) cut_off_host(found, hosts.entries);
  return snapshot;
}

void Checkpointer::release(runtime::Worker& worker, OpenScope& root) {
  holding_ = false;
  for (const FoundBlock& found : all_blocks(root)) {
    Block& block = *found.block;
    if (block.waiting() && block.phase() == Block::Phase::kHeld && block.claim()) {
      runtime::wake(&worker, block, runtime::Outcome::kDone);
    }
  }
}

std::string Checkpointer::write(runtime::Worker*& worker, SnapshotData& snapshot) {
  try {
    run_.engine().blocking.run(worker, run_, [&] {
      outputs_.make_durable(snapshot.message);
      folder_.write(header_, snapshot);
      tell_host(run_, snapshot.message);
    });
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace sluice
