// A stream that the host reads, and can resume from a small state. The library exports this for its
// bindings, as it does builder/for_bindings.h. builder/stages/trail.h says how resuming works.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sluice/executor.h"
#include "sluice/stream.h"

#pragma GCC visibility push(default)
namespace sluice::detail {

struct Arrangement {
  bool shuffle = false;
  int64_t shard = 0;
  int64_t shards = 1;
  // Leaves out a row of the larger shards, so that all have as many.
  bool equal_shards = false;
};

// For a LoaderProgram: the stream's rows in another order, or a share of its items. If each item
// comes from one row of a rows(), the source reorders or shards the rows. Otherwise a shuffle is
// refused, and a shard picks among the finished items.
Stream arranged(const Stream& stream, const Arrangement& arrangement, Origin origin);

// A stream of one INT64, the number of items; or nothing, if only making them can tell.
std::optional<Stream> length_of(const Stream& stream, Origin origin);

// `mapped` has just been made by map(). In a LoaderProgram, that map takes the loader's workers.
Stream on_loaders_workers(const Stream& mapped);

// The kind and the numbers of each stage that has any.
using LoaderState = std::vector<std::pair<std::string, std::vector<std::vector<int64_t>>>>;

// One run of a LoaderProgram. Thread-safe.
class LoaderPass {
 public:
  // With these, the run sends the items on `items` and then closes it.
  Feeds feeds(const Value& items, int64_t epoch, int64_t workers) const;
  // The state that resumes after `taken` items of the epoch. It also frees the trails' records of
  // those items, so call it now and then.
  LoaderState state_after(int64_t taken) const;

 private:
  friend class LoaderProgram;
  struct State;
  std::shared_ptr<State> state_;
};

class LoaderProgram {
 public:
  // The builder's program so far, followed by a loop over the stream. The builder is left as it
  // was. Throws InvalidProgram.
  LoaderProgram(const Stream& stream, Origin origin);

  const Program& program() const;
  // What keeps a pass from being resumed, such as "a merge"; or nothing.
  const std::string& obstacle() const;
  // An empty state is the start of an epoch. Any other is as state_after() gave it: the caller
  // checks that it is undamaged. Throws InvalidInput for that of a stream with other stages.
  LoaderPass begin(const LoaderState& state) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace sluice::detail
#pragma GCC visibility pop
