#include "executor/ranks/exchange.h"

#include <pthread.h>
#include <sys/prctl.h>

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "executor/ranks/fault.h"
#include "executor/run_state.h"

namespace sluice {

Exchange::Exchange(RunState& run, Transport& transport, std::unique_ptr<TransportTurn> turn)
    : run_(run),
      transport_(transport),
      turn_(std::move(turn)),
      mailbox_(std::make_shared<Mailbox>(transport.rank_count)) {
  BufferPool* pool = run.engine().pool.get();
  wire_.emplace(transport, Transport::Lane::kFrames, pool);
  links_.emplace(*wire_);
  collectives_.emplace(run.plan(), *wire_, *mailbox_, pool);
}

Exchange::~Exchange() {
  if (thread_.joinable()) thread_.join();
}

void Exchange::start() {
  thread_ = std::thread([this, cores = Cores::of_process()] {
    cores.run_this_thread_on();
    serve();
  });
}

void Exchange::cancel() {
  cancelled_ = true;
  mailbox_->nudge();
}

void Exchange::blocks_ended(runtime::Time deadline) {
  deadline_ = deadline;
  // The letter may lead to the end of this object before post() returns.
  std::shared_ptr(mailbox_)->post({Letter::Kind::kBlocksEnded});
}

Ref<TypedChannel> Exchange::open_link(const LinkEnd& end, int peer,
                                      const std::shared_ptr<const ChannelOrigin>& origin,
                                      uint32_t capacity) {
  auto channel = Ref<TypedChannel>::make(origin, capacity);
  Recorder* recorder = run_.recorder();
  // Held until the letter is posted, so that openings are read in the order of Key::turn.
  const std::lock_guard lock(opening_mutex_);
  RemoteEnd::Key key{peer, end.sends, end.name, 0};
  key.turn = openings_[key]++;
  channel->set_probe(std::make_unique<RemoteEnd>(
      std::move(key), mailbox_, recorder ? recorder->probe(*origin, capacity) : nullptr));
  channel->keep_shared();
  mailbox_->post({Letter::Kind::kOpened, channel});
  return channel;
}

Ref<TypedChannel> Exchange::join(const CollectiveCall& call, SiteId site, int root,
                                 std::vector<Value> values) {
  auto reply = Ref<TypedChannel>::make(call.reply, 1);
  reply->set_probe(std::make_unique<RemoteCollective>(call, site, root, mailbox_));
  reply->keep_shared();
  mailbox_->post({Letter::Kind::kJoined, reply, std::move(values)});
  return reply;
}

void Exchange::serve() {
  constexpr runtime::Time kBetweenSweeps = 100'000'000;
  pthread_setname_np(pthread_self(), "sluice-exchange");
  prctl(PR_SET_TIMERSLACK, 1000);
  const UnderBudget counted(run_.scheduler->memory());
  run_.scheduler->on_core_freed([this] { mailbox_->nudge(); });
  runtime::Time last_activity = runtime::steady_time();
  runtime::Time next_sweep = 0;
  for (;;) {
    const bool moved = exchange_once();
    const runtime::Time now = runtime::steady_time();
    attempt([&] { check_own_ending(now); });
    if (is_over(now)) break;
    if (now >= next_sweep && !said_end_) {
      attempt([&] { links_->sweep(); });
      next_sweep = now + kBetweenSweeps;
    }
    if (moved) last_activity = now;
    if (!moved) rest(now, now - last_activity);
  }
  run_.scheduler->on_core_freed(nullptr);
  if (broken_ || ends_heard_ < transport_.rank_count - 1) transport_.lost = true;
  mailbox_->shut();
  letters_.clear();
  collectives_.reset();
  links_.reset();
  wire_.reset();
  turn_.reset();
  RunEnding& ending = run_.ending();
  ending.reword_failure(Fault::of(ending.failure()).on_rank(transport_.rank).exception());
  ending.announce();
}

void Exchange::attempt(FunctionRef<void()> step) {
  try {
    step();
  } catch (const std::exception&) {
    run_.ending().abort(nullptr, std::current_exception());
  }
}

bool Exchange::exchange_once() {
  bool moved = mailbox_->take(letters_);
  for (Letter& letter : letters_) attempt([&] { read(letter); });
  letters_.clear();
  attempt([&] {
    if (!said_end_) links_->send_credits();
    moved |= wire_->flush();
    if (std::exchange(broken_, true)) return;
    moved |= wire_->accept(std::nullopt);
    moved |= wire_->collect([&](int from, Frame& frame) { attempt([&] { read(from, frame); }); });
    broken_ = false;
  });
  return moved;
}

void Exchange::read(Letter& letter) {
  blocks_ended_ |= letter.kind == Letter::Kind::kBlocksEnded;
  if (said_end_ || run_.aborted()) return;
  // Flush credits first: a sender must learn of freed room before it learns of this rank's next
  // step.
  if (letter.kind == Letter::Kind::kBlocksEnded || letter.kind == Letter::Kind::kJoined) {
    links_->send_credits();
  }
  if (letter.kind == Letter::Kind::kBlocksEnded) {
    mailbox_->returned[transport_.rank] = true;
    wire_->send_to_all({Frame::Kind::kReturned});
  } else if (letter.kind == Letter::Kind::kJoined) {
    collectives_->read(letter);
  } else {
    links_->read(letter);
  }
}

void Exchange::read(int from, Frame& frame) {
  if (frame.kind == Frame::Kind::kEnd) {
    ++ends_heard_;
    if (frame.number == Fault::kNone || run_.aborted() || std::exchange(peer_failed_, true)) return;
    const Fault fault = Fault{static_cast<Fault::Kind>(frame.number), frame.text}.heard_from(from);
    if (fault.kind == Fault::kTimedOut) return run_.ending().time_out_from_outside(fault.message);
    return run_.ending().abort(nullptr, fault.exception());
  }
  if (said_end_ || run_.aborted()) return;
  if (frame.kind == Frame::Kind::kReturned) {
    mailbox_->returned[from] = true;
    links_->rank_returned(from);
    collectives_->rank_returned();
  } else if (frame.kind == Frame::Kind::kPart || frame.kind == Frame::Kind::kReduced) {
    collectives_->read(from, frame);
  } else {
    links_->read(from, frame);
  }
}

void Exchange::check_own_ending(runtime::Time now) {
  const bool all_returned =
      std::ranges::all_of(mailbox_->returned, [](bool returned) { return returned; });
  if (!said_end_ && !all_returned && cancelled_) {
    run_.ending().abort(nullptr, std::make_exception_ptr(Cancelled("the run was cancelled")));
  }
  if (!said_end_ && !all_returned && blocks_ended_ && now >= deadline_) {
    std::vector<std::string> ranks;
    for (int rank = 0; rank < transport_.rank_count; ++rank) {
      if (!mailbox_->returned[rank]) ranks.push_back(fmt::format("rank {}", rank));
    }
    run_.ending().abort(
        nullptr, std::make_exception_ptr(TimedOut(
                     "error: timed out\nnote: its blocks have ended, and it is waiting for " +
                     sluice::join(ranks, " and "))));
  }
  const bool failed = peer_failed_ || run_.aborted();
  if (failed && give_up_at_ == runtime::kNever) {
    give_up_at_ = now + std::chrono::nanoseconds(kPatienceAfterFault).count();
  }
  if ((!failed && !all_returned) || std::exchange(said_end_, true)) return;
  const Fault fault = failed && !peer_failed_ ? Fault::of(run_.ending().failure()) : Fault{};
  wire_->send_to_all({.kind = Frame::Kind::kEnd, .number = fault.kind, .text = fault.message});
  wire_->flush();
}

bool Exchange::is_over(runtime::Time now) const {
  if (!blocks_ended_ || !said_end_) return false;
  return now >= give_up_at_ || (ends_heard_ == transport_.rank_count - 1 && !wire_->sending());
}

// MPI cannot sleep until a message arrives, so this polls. It spins just after activity, if a core
// is free. Otherwise it sleeps for a fraction of the idle time so far, which bounds the added
// latency to that fraction of the wait.
void Exchange::rest(runtime::Time now, runtime::Time idle) {
  constexpr runtime::Time kSpinTime = 200'000;
  constexpr runtime::Time kShortestNap = 20'000;
  constexpr runtime::Time kNapWhileWorkersCompute = 500'000;
  constexpr runtime::Time kLongestNap = 1'000'000;
  const bool core_free = run_.scheduler->has_free_core();
  if (core_free && idle < kSpinTime && now >= no_spin_until_) {
    std::this_thread::yield();
    // On a busy machine a yield can lose a whole time slice, whereas a sleep ends on time.
    const runtime::Time away = runtime::steady_time() - now;
    if (away > kLongestNap) no_spin_until_ = now + 16 * away;
    return;
  }
  const bool under_way = wire_->under_way();
  const runtime::Time least = core_free || under_way ? kShortestNap : kNapWhileWorkersCompute;
  mailbox_->wait(std::clamp(idle / (under_way && core_free ? 64 : 8), least, kLongestNap));
}

}  // namespace sluice
