#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "executor/ranks/collectives.h"
#include "executor/ranks/greeting.h"
#include "executor/ranks/links.h"

namespace sluice {

class RunState;

// One run's dealings with the other ranks. Its thread makes every MPI call, since MPI moves
// messages only while it is being called, and workers may be in long kernels.
//
// A rank whose blocks have ended sends kReturned and keeps serving, since another rank may still
// fail or need its slice of an all-reduce. It sends kEnd once all ranks have returned or any has
// failed, and the run is over when it has received kEnd from all. So every rank fails if any does,
// and nothing is left in the transport for the next run.
class Exchange {
 public:
  Exchange(RunState& run, Transport& transport, std::unique_ptr<TransportTurn> turn);
  // Call only after the exchange has announced the end of the run.
  ~Exchange();

  // For the run, from any thread.
  void start();
  void cancel();
  void blocks_ended(runtime::Time deadline);

  // For its blocks.
  Ref<TypedChannel> open_link(const LinkEnd& end, int peer,
                              const std::shared_ptr<const ChannelOrigin>& origin,
                              uint32_t capacity);
  // Returns the channel on which the results will come.
  Ref<TypedChannel> join(const CollectiveCall& call, SiteId site, int root,
                         std::vector<Value> values);

 private:
  void serve();
  bool exchange_once();
  void read(Letter& letter);
  void read(int from, Frame& frame);
  void attempt(FunctionRef<void()> step);
  void check_own_ending(runtime::Time now);
  bool is_over(runtime::Time now) const;
  void rest(runtime::Time now, runtime::Time idle);

  RunState& run_;
  Transport& transport_;
  std::unique_ptr<TransportTurn> turn_;
  const std::shared_ptr<Mailbox> mailbox_;
  std::atomic<bool> cancelled_{false};
  runtime::Time deadline_ = runtime::kNever;  // The run's; read only once its blocks end.

  std::mutex opening_mutex_;
  std::map<RemoteEnd::Key, int64_t> openings_;  // Counts, keyed with `turn` set to 0.

  // The rest belongs to the thread.
  std::optional<Wire> wire_;
  std::optional<Links> links_;
  std::optional<Collectives> collectives_;
  std::vector<Letter> letters_;
  bool blocks_ended_ = false;
  bool peer_failed_ = false;
  bool broken_ = false;  // Nothing more can be received.
  bool said_end_ = false;
  int ends_heard_ = 0;
  runtime::Time give_up_at_ = runtime::kNever;
  runtime::Time no_spin_until_ = 0;
  std::thread thread_;
};

}  // namespace sluice
