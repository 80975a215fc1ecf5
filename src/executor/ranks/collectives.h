#pragma once

#include <map>
#include <optional>

#include "executor/ranks/remote.h"
#include "executor/ranks/wire.h"

namespace sluice {

// The collectives that some rank has reached and this rank has not finished. Only the exchange's
// thread uses this class, so a collective continues even if its block is cancelled.
//
// MPI's own collectives are matched by their order on a communicator, which blocks do not keep.
// Here each rank sends every other a part under the collective's name. Among three or more ranks,
// each reduces only its own slice of a large tensor, and shares that in a second round.
class Collectives {
 public:
  Collectives(const Plan& plan, Wire& wire, Mailbox& mailbox, BufferPool* pool)
      : plan_(plan), wire_(wire), mailbox_(mailbox), pool_(pool) {}

  void read(Letter& letter);
  void read(int from, Frame& frame);
  void rank_returned();

 private:
  using Key = std::pair<std::string, int64_t>;      // The name and the sequence number.
  using Round = std::vector<std::optional<Frame>>;  // By rank.

  struct Meeting {
    Ref<TypedChannel> reply;  // Null before this rank joins, or if it can never complete.
    Round parts;
    Round slices;
    std::vector<std::optional<Shape>> sliced;  // The whole shape of each sliced value.
    std::vector<Value> results;
  };
  using Entry = std::map<Key, Meeting>::iterator;

  Entry entry_for(const Key& key);
  void send_parts(Entry entry, const std::vector<Value>& values);
  bool has_all_parts(Meeting& meeting) const;
  void combine_parts(Entry entry);
  void advance(Entry entry);
  // Errors from `step` point at the op.
  void at_op(const RemoteCollective& joined, FunctionRef<void()> step) const;

  const Plan& plan_;
  Wire& wire_;
  Mailbox& mailbox_;
  BufferPool* const pool_;
  std::map<Key, Meeting> meetings_;
  std::map<std::string, int64_t> turns_;
};

}  // namespace sluice
