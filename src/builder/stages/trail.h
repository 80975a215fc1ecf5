// How a loop over a stream is resumed without a snapshot, from a few integers.
//
// A stage gives the same items in the same order in every loop with one epoch, so an item is known
// by its position. To go on after k items, the last stage must give those from position k on. That
// tells which of its input it needs, and so on up to the source. A shuffle also needs the earlier
// items that its buffer held. No other item is made again, and the state holds no item.
//
// Stages that regroup items report to their Trail while they run, since they run ahead of the
// consumer and may depend on the data. Maps, zips and prefetches keep positions, and have none.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

namespace sluice {

using Numbers = std::vector<int64_t>;

// Positions among a stage's items, which are given in this order.
struct Wanted {
  // The position of the item that follows `turn` others.
  int64_t position_at(int64_t turn) const;

  Numbers picks;  // Rising, and all before `from`.
  int64_t from = 0;
};

// A stage is a block, so it reaches its trail through one kernel: Trail::answer(a, b). Each line
// says when the stage calls it, what `a` and `b` are, and after "->" what it returns.
enum class TrailKind {
  kRows,       // Once: items, rows -> the picks, then the position to resume from.
  kGenerator,  // For each item -> its position, or -1 to drop it.
  kReader,     // As kGenerator, for the items that its reader has been led to; see ReaderTrail.
  kFilter,     // For each item: whether it is kept.
  kShard,      // For each item: the shard's index and count -> whether it is kept.
  kShuffle,    // For each item given: its slot and the slots in use, negative once the input has
               // ended. Before those: a ShuffleQuestion -> its number.
  kBatch,      // Once: the size.
  kUnbatch,    // For each batch: its number of rows -> the rows to give.
  kTake,       // Once: the limit -> how many items to pass on.
};

// A resumed shuffle first receives items that it has had before, and numbers them from 0.
enum ShuffleQuestion : int8_t {
  kItemsToGiveAgain = -1,
  kItemsInSlots = -2,
  kDrawsMade = -3,
};

// The stored name, which later releases must keep.
std::string_view name_of(TrailKind kind);

// One stage in one loop. It is not thread-safe. Its functions throw Error if the stream does not do
// what the saved numbers say that it did.
class Trail {
 public:
  // `saved` is from saved(), or empty for the start of the stream.
  static std::unique_ptr<Trail> make(TrailKind kind, const std::vector<Numbers>& saved);
  virtual ~Trail() = default;

  // For the running stage.
  virtual Numbers answer(int64_t a, int64_t b) = 0;

  // Says which of its items are still needed. Those before `next.from` have been given, or lie past
  // the end of the stream.
  virtual void advance(const Wanted& next) { wanted = next; }
  // The input items that are needed to make the wanted items.
  virtual Wanted input() const { return wanted; }
  // The stage's part of a loader's state, which later releases must be able to read.
  std::vector<Numbers> saved() const;

 protected:
  // What it keeps besides `wanted`.
  virtual std::vector<Numbers> own_parts() const { return {}; }

  Wanted wanted;
};

// A file's reader can go straight to a place where it has been, which is a list of numbers.
class ReaderTrail {
 public:
  // The place of a reader of a pipe, which cannot seek.
  static constexpr int64_t kInPipe = -1;
  // For Trail::answer(): whether lead() may send the reader elsewhere.
  static constexpr int64_t kMayJump = -1;

  static ReaderTrail& of(Trail& trail) { return dynamic_cast<ReaderTrail&>(trail); }
  // Called before each read with the reader's place. Returns where to read instead, if anywhere.
  virtual Numbers lead(const Numbers& place) = 0;
  // Called after a read that gave an item.
  virtual void has_read(const Numbers& place) = 0;

 protected:
  ~ReaderTrail() = default;
};

}  // namespace sluice
