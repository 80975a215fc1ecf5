#include "executor/snapshot/checkpointer.h"

#include <algorithm>

#include "base/fail.h"
#include "base/hash.h"
#include "base/text.h"
#include "executor/feeds.h"
#include "executor/reports.h"
#include "executor/run_state.h"
#include "kernels/registry.h"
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
  proto::Snapshot header;
  header.set_version(kSnapshotVersion);
  *header.mutable_program() = canonical(plan.sites.source().desc);
  header.set_entry(options.entry);
  header.set_seed(options.seed);
  for (const Value& argument : arguments) header.add_feed_digests(digest(argument));
  return header;
}

bool at_rest(const FoundBlock& found) {
  return found.block->waiting() && found.block->phase() != Block::Phase::kAwaitingThread;
}

}  // namespace

Checkpointer::Checkpointer(RunState& run, const RunOptions& options, std::vector<Value>& arguments)
    : run_(run),
      every_(options.checkpoint.every),
      header_(snapshot_header(run.plan(), options, arguments)),
      folder_(options.checkpoint.folder) {
  if (!options.checkpoint.resume && !folder_.empty()) {
    fail<InvalidInput>("{}: it holds snapshots already; resume from them, or name another folder",
                       options.checkpoint.folder.string());
  }
  std::optional<SnapshotReader> reader = folder_.open_newest(
      [&](const std::string& warning) { run.engine().log(LogLevel::kWarning, warning); });
  if (!reader) return;
  try {
    proto::Snapshot& saved = reader->data.message;
    check_same_run(saved, options.seed);
    inputs_.restore(saved);
    header_.set_seed(saved.seed());
    elapsed_ms_ = saved.elapsed_ms();
    // Both may be as large as the state, and so go before that is read.
    saved.clear_program();
    arguments.clear();
    reader->read_buffers();
    saved_ = decode_blocks(run_, reader->data);
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {  // A user's resource may throw anything.
    fail<InvalidInput>("{}: cannot resume from it: {}", folder_.newest().string(), error.what());
  }
  run.engine().log(LogLevel::kInfo, "resuming from " + folder_.newest().string());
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

void Checkpointer::make_saved_blocks(runtime::Worker& worker, runtime::Scope& root,
                                     std::vector<Block*>& made) {
  made.reserve(saved_.size());
  for (SavedBlock& saved : std::exchange(saved_, {})) {
    Block& block = Block::make(run_, saved.block, saved.started_at);
    for (SavedBlock::Frame& frame : saved.frames) {
      for (auto& [slot, value] : frame.values) {
        block.frame()[slot->slot] = to_word(std::move(value), slot->type);
      }
      block.stand_at(frame.position);
      if (frame.position->opcode == Opcode::kCall) block.enter_call(frame.position);
    }
    for (const bool cancels : saved.scopes) block.open_scope(cancels);
    if (saved.ms_left) times_left_[&block] = *saved.ms_left;
    OpenScope* open = saved.owner ? made[*saved.owner]->innermost_scope() : nullptr;
    for (uint32_t i = 0; open != nullptr && i < saved.owner_scope; ++i) open = open->outer.get();
    run_.enlist(worker, block, open == nullptr ? root : open->scope);
    made.push_back(&block);
  }
  has_times_left_ = !times_left_.empty();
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

runtime::Time Checkpointer::advance(runtime::Worker*& worker, runtime::Scope& root) {
  // A request comes without a wake-up, so it is looked for this often.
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
  if (!holding_since_) holding_since_ = last_step_seen_ = now;

  std::optional<SnapshotData> snapshot;
  std::string trouble;
  scheduler.stop_world(*worker, [&] {
    try {
      snapshot = capture(root);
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

std::string Checkpointer::reason_to_give_up(runtime::Scope& root, runtime::Time now) {
  // A long row of kernels will end, but one kernel may wait for ever on a pipe, or on a held block.
  constexpr double kSecondsWithoutStep = 5;
  constexpr double kSecondsInAll = 60;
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

std::optional<SnapshotData> Checkpointer::capture(runtime::Scope& root) {
  // A run that is ending has nothing to resume.
  if (run_.cancelled()) return std::nullopt;
  const std::vector<FoundBlock> found = all_blocks(root);
  if (!std::ranges::all_of(found, at_rest)) return std::nullopt;
  SnapshotData snapshot;
  snapshot.message.set_elapsed_ms(run_.now_ms());
  inputs_.save(snapshot.message);
  capture_blocks(run_, found, snapshot);
  // A resumed block may have been held before it could set its timer again.
  for (size_t i = 0; i < found.size(); ++i) {
    const auto left = times_left_.find(found[i].block);
    if (left == times_left_.end()) continue;
    snapshot.message.mutable_blocks(static_cast<int>(i))->set_ms_left(left->second);
  }
  return snapshot;
}

void Checkpointer::release(runtime::Worker& worker, runtime::Scope& root) {
  holding_ = false;
  for (const FoundBlock& found : all_blocks(root)) {
    Block& block = *found.block;
    if (block.waiting() && block.phase() == Block::Phase::kHeld && block.claim()) {
      runtime::wake(&worker, block, runtime::Outcome::kDone);
    }
  }
}

std::string Checkpointer::write(runtime::Worker*& worker, const SnapshotData& snapshot) {
  try {
    run_.engine().blocking.run(worker, run_, [&] { folder_.write(header_, snapshot); });
    return "";
  } catch (const std::exception& error) {
    return error.what();
  }
}

}  // namespace sluice
