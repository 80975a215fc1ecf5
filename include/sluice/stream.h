// Pipelines. Each stage is emitted as ordinary blocks and bounded channels. Misuse throws
// InvalidProgram with the caller's line. Sizes and counts are integer operands, read as a loop
// starts; one that is out of range fails the run. docs/pipelines.md has examples.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sluice/builder.h"

#pragma GCC visibility push(default)
namespace sluice {

namespace detail {
struct StreamBody;
}

struct StreamParts;

/// What becomes of a last batch that is short. No batch is ever empty or padded.
enum class LastBatch { kKeep, kDrop };

/// Rows index, index + count, index + 2 * count, and so on. A shard has the same rows in every
/// epoch, so shards never overlap, however each is shuffled.
struct Shard {
  Operand index = 0;
  Operand count = 1;
};

struct RowOptions {
  /// In a new order for each loop over the stream.
  bool shuffle = false;
  Shard shard;
};

struct BatchOptions {
  Operand size = 1;
  /// In a new order for each loop over the stream.
  bool shuffle = false;
  LastBatch last = LastBatch::kKeep;
  Shard shard;
};

struct MapOptions {
  /// Blocks that apply the function at once.
  Operand workers = 1;
  /// If false, each result is passed on as soon as it is ready.
  bool ordered = true;
  /// An INT64 from Builder::var(). If it is given, an item on which a kernel fails is left out with
  /// a warning, and the number of skipped items is added to this variable as each loop ends.
  Var skipped;
  /// Identifies the stage in messages.
  std::string name = "map";
};

/// A recipe for a sequence of items, each of one or more values other than resources. Nothing runs
/// until a loop over it, and every loop starts its stages afresh and stops them when it ends.
/// Copies are cheap.
///
/// A stream keeps the functions that it is given and calls them at each for_each(), so what they
/// capture by reference must live until then, as must the builder. A random op in one of them
/// differs for each item and each loop, and does not depend on the schedule or the worker count.
class Stream {
 public:
  /// Sends a copy of one item to the next stage.
  using Yield = std::function<void(const std::vector<Operand>&)>;

  /// The items that `body` yields. It runs in a block of its own, and may start others that yield
  /// too; the stream ends when they all have. `name` identifies it in messages.
  static Stream generate(Builder& builder, std::vector<Type> types,
                         std::function<void(const Yield&)> body, std::string name = "generate",
                         Origin origin = {});
  /// A channel's messages until it is closed. Stages read ahead, so a loop that ends early may
  /// take more of them than it used.
  static Stream from(const Var& channel, Origin origin = {});

  /// The types of an item's values.
  const std::vector<Type>& types() const;

  /// `function` takes an item's values and returns the new ones.
  Stream map(const Function& function, const MapOptions& options = {}, Origin origin = {}) const;
  /// `keep` takes an item's values and returns a BOOL scalar.
  Stream filter(const Function& keep, Origin origin = {}) const;
  /// Shuffles through a buffer of `size` items, in a new order for each loop over the stream.
  Stream shuffle(const Operand& size, Origin origin = {}) const;
  /// Stacks `size` items along a new first axis. Items whose shapes differ fail the run.
  Stream batch(const Operand& size, LastBatch last = LastBatch::kKeep, Origin origin = {}) const;
  /// Splits each item along its first axis.
  Stream unbatch(Origin origin = {}) const;
  /// Lets the stages before it run `count` items further ahead.
  Stream prefetch(const Operand& count, Origin origin = {}) const;
  /// Ends after at most `count` items, and stops the stages before it.
  Stream take(const Operand& count, Origin origin = {}) const;
  /// Holds out about `share` of the items, from 0 to 1. An item's part depends only on its place in
  /// the source: not on the epoch, a shuffle or the seed. Each part reads the whole of this stream.
  /// It is refused where items differ from loop to loop, as batches of shuffled rows do, or those
  /// of a generator that draws random numbers.
  StreamParts split(const Operand& share, Origin origin = {}) const;
  /// Makes the randomness of the stages before it a function of the seed and `epoch` alone. Without
  /// it, each for_each() and each iteration of the loops around it is a new epoch.
  Stream at_epoch(const Operand& epoch, Origin origin = {}) const;

  /// Runs `body`, in the current block, on each item's values; Builder::for_each() is the same. It
  /// may break out of the loop. The loop waits for blocks that `body` starts.
  void for_each(const Function& body, Origin origin = {}) const;
  /// Runs the stream once and gives `body` that many copies of it, each to be looped over once and
  /// at the same time as the others: in go blocks, or zipped. The slowest loop sets the pace, but a
  /// loop that has ended does not hold up the others. It waits for blocks that `body` starts.
  void broadcast(int copies, const std::function<void(const std::vector<Stream>&)>& body,
                 Origin origin = {}) const;

 private:
  friend struct detail::StreamBody;
  explicit Stream(std::shared_ptr<const detail::StreamBody> body) : body_(std::move(body)) {}

  std::shared_ptr<const detail::StreamBody> body_;
};

/// Every item of the stream that was split is in just one of them.
struct StreamParts {
  Stream kept;
  Stream held_out;
};

/// Each row of `tensors` once: item i holds tensor[i] of each. All must have the same number of
/// rows.
Stream rows(const std::vector<Var>& tensors, const RowOptions& options = {}, Origin origin = {});
/// As rows().batch(), but much faster.
Stream batches(const std::vector<Var>& tensors, const BatchOptions& options, Origin origin = {});

/// Applies `function` to each row of `tensors`, which must have at least one, and stacks what it
/// returns. A random op in it differs for each row. For small samples, this in a map over batches
/// is much faster than a map over rows, because a worker takes a whole batch at a time.
std::vector<Var> map_rows(const std::vector<Var>& tensors, const Function& function,
                          Origin origin = {});

/// Item i holds the values of item i of each stream. It ends with the shortest. It is refused if
/// a map may skip items of one stream and not of another, since the pairs would no longer match.
Stream zip(const std::vector<Stream>& streams, Origin origin = {});
/// The items of streams of one type, as they come. It ends when all of them have.
Stream merge(const std::vector<Stream>& streams, Origin origin = {});

}  // namespace sluice
#pragma GCC visibility pop
