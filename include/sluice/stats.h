#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace sluice {

using Seconds = std::chrono::duration<double>;

/// Where a run's time went. Each row sums all the instances of one block, channel_create op, fed
/// channel or kernel op. A call's time belongs to its caller.
struct Stats {
  struct Block {
    std::string name;
    int64_t instances = 0;
    int64_t most_at_once = 0;
    Seconds computing{};
    Seconds sending{};    ///< Waiting to send.
    Seconds receiving{};  ///< Waiting to receive.
    Seconds idle{};       ///< In a sleep, scope or two-way select, or waiting for a worker.
    int64_t live = 0;     ///< Instances that have not ended.
  };

  struct Channel {
    std::string name;
    std::string where;  ///< "the host" for one that was fed.
    int64_t instances = 0;
    int64_t capacity = 0;  ///< The largest.
    int64_t messages = 0;
    int64_t bytes = 0;
    double mean_fill = 0;  ///< Messages held by one instance, averaged over its life.
    int64_t length = 0;    ///< Messages that all its instances hold now.
  };

  struct Kernel {
    std::string name;   ///< As "conv+relu", for ops that the optimizer fused.
    std::string where;  ///< The source location; for a fused op, several with commas between.
    int64_t calls = 0;
    Seconds time{};
  };

  /// The kernels of one nn::Module and of those inside it, forward and backward.
  struct Layer {
    std::string name;  ///< As "model.blocks.0.conv".
    int64_t calls = 0;
    Seconds time{};
  };

  Seconds elapsed{};
  std::vector<Block> blocks;
  std::vector<Channel> channels;
  /// The costliest first. Arithmetic on scalars is not counted here.
  std::vector<Kernel> kernels;
  /// Tensors sent with is_copy that the sender went on to use; any other copy is a move.
  int64_t copying_sends = 0;
  /// How many of those made a kernel take a new buffer where it could have written in place.
  int64_t real_copies = 0;
  /// The block with the greatest `computing` / `most_at_once`.
  std::string bottleneck;
  /// The rows of `kernels` summed by name, without a `where`; the costliest first.
  std::vector<Kernel> kernel_totals;
  /// Failures that scopes have contained.
  int64_t contained_failures = 0;
  /// The costliest first. A fused op is attributed to the first of its layers.
  std::vector<Layer> layers;
};

/// Tables, and a last line that names the bottleneck.
std::string to_string(const Stats& stats);

}  // namespace sluice
#pragma GCC visibility pop
