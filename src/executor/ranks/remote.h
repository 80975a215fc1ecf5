// Channels that lead to another rank, and how blocks tell the exchange what they did.
#pragma once

#include <atomic>
#include <compare>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "executor/typed_channel.h"
#include "runtime/timers.h"

namespace sluice {

struct Letter {
  enum class Kind : uint8_t { kOpened, kSent, kReceived, kClosed, kJoined, kBlocksEnded };

  Kind kind;
  Ref<TypedChannel> channel;  // A link's end, or a collective's reply.
  std::vector<Value> values;
};

// Thread-safe. Channels keep it alive, since they may outlive the run.
class Mailbox {
 public:
  explicit Mailbox(int rank_count) : returned(rank_count) {}

  // A letter that is not `urgent` waits until the exchange wakes for another reason.
  void post(Letter letter, bool urgent = true);
  void nudge();

  // For the exchange. Returns whether there were letters or a nudge.
  bool take(std::vector<Letter>& letters);
  void wait(runtime::Time limit);
  void shut();

  // By rank: whether its blocks have all ended.
  std::vector<std::atomic<bool>> returned;

 private:
  std::mutex mutex_;
  std::condition_variable nudged_;
  std::vector<Letter> letters_;
  bool has_nudge_ = false;
  bool shut_ = false;
};

// The probe on a channel that leads to another rank. The exchange holds the channel for as long as
// that rank may still serve it. The search for stuck blocks trusts any outside reference, so it
// finds only the blocks that will never be served.
class Remote : public runtime::Probe {
 public:
  // Null for an ordinary channel.
  template <class Kind = Remote>
  static Kind* of(const runtime::Channel& channel) {
    return dynamic_cast<Kind*>(channel.probe());
  }

  // Names the ranks.
  virtual std::string describe() const = 0;
  // For a channel that will never be served: whether the responsible rank is still running.
  virtual bool peer_runs() const = 0;
};

class RemoteEnd final : public Remote {
 public:
  struct Key {
    auto operator<=>(const Key&) const = default;

    int peer;
    bool sends;
    std::string name;
    int64_t turn;
  };

  RemoteEnd(Key key, std::shared_ptr<Mailbox> mailbox, std::unique_ptr<runtime::Probe> recorder)
      : key(std::move(key)), mailbox_(std::move(mailbox)), recorder_(std::move(recorder)) {}

  void sent(const runtime::Waiter& sender, const Word* message, uint32_t held) override;
  void received(const runtime::Waiter& receiver, uint32_t held) override;
  // A receiving end stays open until the sender confirms, so that no message in flight is lost.
  bool close(runtime::Worker* worker, TypedChannel& channel);

  std::string describe() const override;
  bool peer_runs() const override { return !mailbox_->returned[key.peer]; }

  const Key key;
  std::atomic<bool> closing{false};
  std::atomic<bool> peer_dropped{false};

 private:
  const std::shared_ptr<Mailbox> mailbox_;
  const std::unique_ptr<runtime::Probe> recorder_;
  uint32_t receives_ = 0;
};

// Throws Error if the channel is the end of a link that goes the other way.
void check_link_direction(const runtime::Channel& channel, bool sends);

// The probe on the channel on which a block awaits a collective's results.
class RemoteCollective final : public Remote {
 public:
  RemoteCollective(const CollectiveCall& call, SiteId site, int root,
                   std::shared_ptr<Mailbox> mailbox)
      : call(call),
        site(site),
        root(root),
        heard(mailbox->returned.size()),
        mailbox_(std::move(mailbox)) {}

  void sent(const runtime::Waiter& /*sender*/, const Word* /*message*/,
            uint32_t /*held*/) override {}
  void received(const runtime::Waiter& /*receiver*/, uint32_t /*held*/) override {}
  std::string describe() const override;
  bool peer_runs() const override { return false; }

  const CollectiveCall& call;
  const SiteId site;
  const int root;
  std::vector<std::atomic<bool>> heard;  // By rank.

 private:
  const std::shared_ptr<Mailbox> mailbox_;
};

}  // namespace sluice
