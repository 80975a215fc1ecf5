// The inside of a Stream, and what all stages share.
//
// A message between stages is an INT64 id followed by the item's values. The id is given by the
// source and stays with the item, so random ops can be keyed by it whatever order items arrive in.
// A stage closes its output only after its last item. One that fails or is cancelled leaves it
// open, which is why neither can be mistaken for the end of the data.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "builder/stages/loader.h"
#include "builder/stages/trail.h"
#include "sluice/stream.h"

namespace sluice {

// A variable that several stages share. Its address is its identity.
using SharedVar = std::shared_ptr<const Var>;

// The variables that a loader's loop gives its stages, and the trails that they register.
struct LoaderPlan {
  static constexpr int kHost = -1;
  struct Stage {
    TrailKind kind;
    int reader;  // The next stage with a trail, or kHost.
  };

  Var pass;
  Var workers;
  std::vector<Stage> stages;
  std::string obstacle;
};

struct RowArrangement : detail::Arrangement {
  std::vector<Operand> epoch;  // The loader's, whatever an at_epoch() on the way says.
};

// One loop over a stream.
struct Pass {
  // The keys that tell this loop's randomness from another's.
  std::vector<Operand> epoch;
  // For each of the stream's tallies, the channel that takes a signal per skipped item.
  std::map<SharedVar, Var> skips;
  // Whether a later stage splits the items by id, in which case an id must mean the same rows in
  // every loop.
  bool is_split = false;

  // The rest is set only in a loader's loop.
  LoaderPlan* loader = nullptr;
  // The nearest stage from here on that has a trail, unless the loop cannot be resumed.
  std::optional<int> trail;
  std::optional<RowArrangement> arrangement;  // For the source.
  bool map_takes_workers = false;             // For the nearest map.

  // For the stage with this Builder::unique_key().
  std::vector<Operand> keys(int64_t stage) const;
  // The pass for a stage with a trail, and for those before it.
  Pass through(TrailKind kind) const;
  // Likewise for a stage whose order depends on the schedule or the host.
  Pass unresumable(std::string_view stage) const;
  // The capacity of a stage's output channel. It is smaller in a loader, whose host queues batches
  // too.
  int room_after(const detail::StreamBody& stage) const;
  // Emits a call of Trail::answer() on the stage's trail. Requires `trail`.
  Var ask(const Operand& a = 0, const Operand& b = 0) const;
};

// What is the same in every loop over a stream. Each value implies the one before.
enum class Repeats {
  kNothing,
  kIds,    // An id stands for the same rows.
  kOrder,  // And the same ids come in the same order.
};

// What the stages so far have done to the items' ids and positions.
struct Lineage {
  // After a stage that may give other items in each loop, or give them in another order.
  Lineage unordered() const { return {std::min(repeats, Repeats::kIds), splits, gaps}; }
  // After a stage that combines several items by position, as batch and zip do.
  Lineage grouped() const {
    return {repeats == Repeats::kOrder ? repeats : Repeats::kNothing, splits, gaps};
  }

  Repeats repeats = Repeats::kOrder;
  int splits = 0;
  // The maps that may skip items, which shifts later positions. Each is identified by its tally.
  std::set<SharedVar> gaps;
};

namespace detail {

struct StreamBody {
  // How many items wait between two stages. Samples are small, and queueing many avoids most
  // switches between blocks; batches are large, so few are queued.
  static constexpr int kSampleSlack = 16;
  static constexpr int kBatchSlack = 2;

  using Open = std::function<Var(const Pass&)>;
  using Work = std::function<void(const Pass&, const Var& input, const Var& output)>;

  static const StreamBody& of(const Stream& stream) { return *stream.body_; }
  static Stream wrap(StreamBody body) {
    return Stream(std::make_shared<const StreamBody>(std::move(body)));
  }

  // Emits a block that runs `work` and then closes the channel that it fills, which is returned.
  Var start(std::string_view name, const Operand& capacity, Origin origin,
            FunctionRef<void(const Var& output)> work) const;
  // Emits `work`, then stops the stages that it has opened of this stream.
  void within_scope(Origin origin, FunctionRef<void()> work) const;
  // As within_scope(), for a new pass whose skipped items it counts.
  void run(Origin origin, FunctionRef<void(const Pass&)> work) const;
  // The body of a stage whose only input is this stream. The caller sets its `open`.
  StreamBody with_types(std::vector<Type> item_types) const {
    return {builder, std::move(item_types), slack, nullptr, tallies, taps, lineage, is_of_rows,
            length};
  }
  // Adds the tallies and taps of a stream that this one reads.
  void inherit(const StreamBody& source);

  Builder* builder;
  std::vector<Type> types;
  int slack = kSampleSlack;
  // Emits the stages, and returns the last one's output.
  Open open;
  // The user's counts of skipped items, in order of first use.
  std::vector<SharedVar> tallies;
  // Channels from a broadcast, to be closed when their reader stops.
  std::vector<SharedVar> taps;
  Lineage lineage;
  // Each item comes from one row of a rows(), whatever their order.
  bool is_of_rows = false;
  // Emits the number of items, if that is known without making them.
  std::function<Var()> length;
};

}  // namespace detail

using detail::StreamBody;

// The stream that one block makes of `source` by running `work`.
Stream add_stage(const Stream& source, std::string name, TrailKind kind, std::vector<Type> types,
                 int slack, Origin origin, StreamBody::Work work);

// As Stream::generate(). `kind` is kGenerator or kReader.
Stream generated(Builder& builder, std::vector<Type> types, TrailKind kind,
                 std::function<void(const Pass&, const Stream::Yield&)> body, std::string name,
                 Origin origin);

// Tells a filter's trail, if it has one, whether an item is kept.
void note_verdict(const Pass& pass, const Var& is_kept);

// The number of batches that this many items make.
Var batch_count(const Var& items, const Operand& size, LastBatch last);

Stream with_lineage(const Stream& stream, Lineage lineage);

// `types` after the id's.
std::vector<Type> message_types(const std::vector<Type>& types);

void send_item(const Var& channel, const Operand& id, const std::vector<Var>& values,
               Origin origin);
void for_each_item(const Var& channel, Origin origin,
                   FunctionRef<void(const Var& id, const std::vector<Var>& values)> body);
// Sends on a whole message.
void forward(const Var& channel, const std::vector<Var>& message, Origin origin);

}  // namespace sluice
