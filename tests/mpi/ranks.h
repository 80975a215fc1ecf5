// A fixture whose tests run on every rank. Under mpirun the ranks are this executable's processes,
// and it is a host that passes its own communicator. Otherwise they are threads, which the
// sanitizers can see into.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "executor/ranks/transport.h"
#include "sluice/distributed.h"
#include "sluice/executor.h"
#include "support/outcome.h"

namespace sluice {

// Set while this process is one of mpirun's.
inline std::optional<Communicator> launched_ranks;

class ThreadTransport final : public Transport {
 public:
  struct Network {
    std::mutex mutex;
    std::map<std::tuple<int, int, Lane>, std::deque<std::vector<std::byte>>> sent;
  };

  ThreadTransport(Network& network, int own, int count) : network_(network) {
    rank = own;
    rank_count = count;
  }

  Request send(int to, Lane lane, std::span<const std::byte> bytes) override {
    const std::lock_guard lock(network_.mutex);
    network_.sent[{rank, to, lane}].emplace_back(bytes.begin(), bytes.end());
    return {};
  }
  Request receive(int from, Lane lane, std::span<std::byte> bytes) override {
    posted_[Request{++requests_}] = {from, lane, bytes};
    deliver();
    return Request{requests_};
  }
  bool done(Request& request) override {
    deliver();
    return !posted_.contains(request);
  }
  std::optional<Arrival> probe(std::optional<int> from, Lane lane) override {
    const std::lock_guard lock(network_.mutex);
    for (int other = 0; other < rank_count; ++other) {
      const auto& queue = network_.sent[{other, rank, lane}];
      if (from.value_or(other) == other && !queue.empty()) return Arrival{other, queue[0].size()};
    }
    return std::nullopt;
  }

 private:
  struct Posted {
    int from;
    Lane lane;
    std::span<std::byte> bytes;
  };

  void deliver() {
    const std::lock_guard lock(network_.mutex);
    std::erase_if(posted_, [&](const auto& entry) {
      auto& queue = network_.sent[{entry.second.from, rank, entry.second.lane}];
      if (queue.empty()) return false;
      EXPECT_EQ(queue[0].size(), entry.second.bytes.size());
      std::ranges::copy(queue[0], entry.second.bytes.begin());
      queue.pop_front();
      return true;
    });
  }

  Network& network_;
  uint64_t requests_ = 0;
  std::map<Request, Posted> posted_;
};

struct OneRank {
  explicit OneRank(const Communicator& ranks)
      : ranks(ranks),
        me(ranks.rank()),
        count(ranks.rank_count()),
        executor({.workers = 2, .log_level = LogLevel::kError, .communicator = ranks}) {}

  Results run(const std::function<void(Builder&)>& build, RunOptions options = {},
              Feeds feeds = {}) {
    Builder b;
    build(b);
    return executor.run(b.build(), std::move(feeds), std::move(options));
  }
  // The message of the E that the run throws.
  template <class E>
  std::string failure(const std::function<void(Builder&)>& build, const RunOptions& options = {}) {
    return outcome_of<E>([&] { run(build, options); });
  }

  const Communicator ranks;
  const int me;
  const int count;
  Executor executor;
};

class Ranks : public testing::Test {
 protected:
  static void on_each_rank(const std::function<void(OneRank&)>& body, int fewest = 2) {
    const auto as_rank = [&](const Communicator& ranks) {
      OneRank here(ranks);
      SCOPED_TRACE("rank " + std::to_string(here.me) + " of " + std::to_string(here.count));
      EXPECT_EQ(outcome_of([&] { body(here); }), "ok");
    };
    if (launched_ranks) return as_rank(*launched_ranks);
    for (int count = fewest; count <= 3; ++count) {
      ThreadTransport::Network network;
      std::vector<std::jthread> threads(count);
      for (int own = 0; own < count; ++own) {
        threads[own] = std::jthread(
            as_rank, Transport::wrap(std::make_shared<ThreadTransport>(network, own, count)));
      }
    }
  }
};

}  // namespace sluice
