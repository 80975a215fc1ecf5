#pragma once

#include <memory>

#include "sluice/builder.h"
#include "sluice/distributed.h"
#include "sluice/sparse_accessor.h"

#pragma GCC visibility push(default)
namespace sluice {

struct ParameterServerOptions {
  /// The number of blocks that own rows: an integer of at least 1, which may be a feed.
  Operand shards = 1;
  /// How many of a rank's requests may be under way at once; further ones wait. A block that is
  /// cancelled in the middle of one permanently uses up one of these slots.
  Operand requests = 32;
  /// Across ranks, they all share one table: shard i is on rank i modulo their number.
  Placement placement = Placement::kLocal;
};

struct PullOptions {
  /// Whether an unknown key gets a row, or is only answered with zeros.
  bool create = true;
};

/// FLOAT32 values for each key, in the shape of the keys.
struct PulledRows {
  Var shows;
  Var clicks;
  Var w;
  /// With one more axis, of the accessor's width.
  Var embeddings;
};

/// What to add for each key. Each operand is cast to FLOAT32, and broadcasts to the shape that it
/// has in PulledRows.
struct PushedRows {
  Operand shows = 1;
  Operand clicks = 0;
  Operand w_gradients = 0;
  Operand embedding_gradients = 0;
  /// Stored with the row, to tell which feature it belongs to.
  Operand slots = 0;
};

/// A sparse table from 64-bit keys to rows, spread over blocks by the key modulo their number.
/// Like everything on a Builder it only emits ordinary ops, and misuse throws InvalidProgram with
/// the caller's line. Any number of go bodies may use it. Each request has taken effect on every
/// shard when the call returns, and no result depends on the number of shards.
class ParameterServer {
 public:
  /// Starts the shards. They serve until stop(), or until their scope is cancelled, as at the end
  /// of "main".
  ParameterServer(Builder& builder, const SparseAccessor& accessor,
                  const ParameterServerOptions& options = {}, Origin origin = {});

  /// `keys` are integers of any shape, and may repeat. Gradients can be taken with respect to the
  /// results.
  PulledRows pull(const Var& keys, PullOptions options = {}, Origin origin = {}) const;
  /// Adds up what is given for equal keys, then updates each row once.
  void push(const Var& keys, const PushedRows& rows, Origin origin = {}) const;

  /// The INT64 number of rows.
  Var size(Origin origin = {}) const;
  /// Decays the shows and clicks, deletes the rows that are rare or stale, and gives their number.
  Var shrink(Origin origin = {}) const;

  /// Replaces the text file at `path`, a STRING scalar, and gives the number of rows written.
  Var save(const Var& path, SparseSaveMode mode = SparseSaveMode::kAll, Origin origin = {}) const;
  /// Adds the rows of a file that a table with this width and these kinds of rule saved. They
  /// replace rows with the same keys.
  void load(const Var& path, Origin origin = {}) const;

  /// Ends the shards. No request may be under way, and one after it fails the run. Across ranks,
  /// each must call it once its own clients are done, and serves the others until they all have.
  void stop(Origin origin = {}) const;

 private:
  class Wiring;
  std::shared_ptr<const Wiring> wiring_;
};

}  // namespace sluice
#pragma GCC visibility pop
