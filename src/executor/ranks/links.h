#pragma once

#include <deque>
#include <map>
#include <optional>

#include "executor/ranks/remote.h"
#include "executor/ranks/wire.h"

namespace sluice {

// This rank's ends of links to other ranks. It belongs to the exchange's thread.
//
// A sending end keeps each message until the receiver's credit for it comes back, so the receiving
// end always has room for what arrives.
class Links {
 public:
  explicit Links(Wire& wire) : wire_(wire) {}

  void read(Letter& letter);
  void read(int from, Frame& frame);
  void rank_returned(int rank);

  void send_credits();
  // Tells the other end of each link that no block here holds any more.
  void sweep();

 private:
  using Key = RemoteEnd::Key;

  struct Link {
    Ref<TypedChannel> channel;  // Null until it is opened here.
    std::deque<std::vector<Value>> undelivered;
    std::optional<int64_t> peer_capacity;
    bool peer_closed = false;
    bool peer_dropped = false;
  };
  using Entry = std::map<Key, Link>::iterator;

  void send(const Key& key, Frame frame);
  // Acts on the frames received so far, and forgets the link if no more will come.
  void settle(Entry entry);

  Wire& wire_;
  std::map<Key, Link> links_;
  // Counts, keyed with `turn` set to 0. An opened link that is not in `links_` has been forgotten.
  std::map<Key, int64_t> openings_;
  std::map<Key, int64_t> credits_;
};

}  // namespace sluice
