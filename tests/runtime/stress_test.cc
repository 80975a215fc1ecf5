// Many senders, receivers, selects, timeouts, closes and cancellations at once.
#include <gtest/gtest.h>

#include <array>
#include <random>
#include <thread>

#include "runtime/scope.h"
#include "runtime/select.h"
#include "runtime/tasks.h"
#include "runtime/thread_transfer.h"

namespace sluice::runtime {
namespace {

constexpr int kChannels = 4;
constexpr int kSenders = 8;
constexpr int kAgents = 16;

// A message is its sender, and how many that sender had put on the channel before.
using Pair = std::array<Word, 2>;

struct Ledger {
  std::array<int64_t, kChannels> sent{};
  std::array<std::vector<Pair>, kChannels> received;
};

struct World {
  std::deque<Channel> channels;
  std::array<Ledger, kAgents + 1> ledgers;  // The last is the outside thread's.
  std::array<Scope, 2> scopes;
  std::atomic<int64_t> transfers{0};
};

// Sends or receives at random, alone or in selects, until it is cancelled.
class Agent final : public Task {
 public:
  Agent(Scheduler& scheduler, World& world, int id, unsigned seed)
      : Task(&scheduler), world_(world), id_(id), random_(seed * 100 + id) {}

  void run(Worker& worker) noexcept override {
    Outcome result = !parked_   ? Outcome::kTimedOut
                     : selects_ ? select_->finish(&worker, *this)
                                : outcome;
    if (parked_ && !selects_) waiter_.channel->withdraw(&worker, waiter_);
    for (;; result = next_transfer(worker)) {
      if (result == Outcome::kParked) return;
      parked_ = false;
      if (result == Outcome::kDone)
        record(selects_ ? select_->cases()[select_->chosen()].id : channel_);
      if (cancelled()) return scope->leave(worker, *this);
      worker.count_message();
      // Stretches of fine and of coarse work make the workers merge and part, and take
      // channels and lose them.
      const bool coarse = world_.transfers.load(std::memory_order_relaxed) / 2000 % 2 == 1;
      if (worker.spend(coarse ? 2000 : 100)) return worker.yield(*this);
    }
  }

 private:
  bool sends() const { return id_ < kSenders; }

  Message message(uint32_t channel) {
    pairs_[channel] = {Word{.integer = id_}, Word{.integer = world_.ledgers[id_].sent[channel]}};
    return {pairs_[channel].data()};
  }

  void record(uint32_t channel) {
    world_.transfers.fetch_add(1, std::memory_order_relaxed);
    if (sends()) {
      ++world_.ledgers[id_].sent[channel];
    } else {
      world_.ledgers[id_].received[channel].push_back(pairs_[channel]);
    }
  }

  Outcome next_transfer(Worker& worker) {
    parked_ = true;
    // Some agents only ever select, so that the others cannot all wait on the wrong channels.
    selects_ = id_ % 2 == 0 || random_() % 2 == 0;
    if (!selects_) {
      channel_ = random_() % kChannels;
      waiter_ = {{}, this, &world_.channels[channel_], message(channel_), sends(), false};
      return waiter_.channel->transfer(&worker, waiter_);
    }
    select_ = new (select_bytes_.data()) Select;
    for (uint32_t cases = 1 + random_() % kChannels; cases > 0; --cases) {
      const uint32_t channel = random_() % kChannels;
      select_->add(this, world_.channels[channel], message(channel), sends(), channel);
    }
    const std::array timeouts{Select::kDoNotWait, 0.001, 0.05, id_ % 2 ? Select::kNoTimeout : 0.2};
    return select_->start(worker, *this, random_() % 4 == 0, timeouts[random_() % 4]);
  }

  World& world_;
  const int id_;
  std::minstd_rand random_;
  std::array<Pair, kChannels> pairs_{};
  bool parked_ = false;
  bool selects_ = false;
  uint32_t channel_ = 0;
  Waiter waiter_{};
  Select* select_ = nullptr;
  alignas(Select) std::array<std::byte, Select::bytes_for(kChannels)> select_bytes_{};
};

void receive_on_thread(World& world, uint32_t channel, double timeout_ms, Outcome& outcome) {
  Pair pair{};
  outcome = transfer_on_thread(world.channels[channel], {pair.data()}, false, timeout_ms);
  if (outcome == Outcome::kDone) world.ledgers[kAgents].received[channel].push_back(pair);
}

void expect_each_message_once_and_in_order(const World& world) {
  for (int channel = 0; channel < kChannels; ++channel) {
    std::array<std::vector<int>, kSenders> arrivals;
    for (int sender = 0; sender < kSenders; ++sender) {
      arrivals[sender].resize(world.ledgers[sender].sent[channel]);
    }
    for (const Ledger& ledger : world.ledgers) {
      std::array<int64_t, kSenders> least{};
      for (const auto& [sender, number] : ledger.received[channel]) {
        ASSERT_GE(number.integer, least[sender.integer]);
        least[sender.integer] = number.integer + 1;
        ++arrivals[sender.integer].at(number.integer);
      }
    }
    for (const std::vector<int>& counts : arrivals) {
      ASSERT_EQ(counts, std::vector<int>(counts.size(), 1));
    }
  }
}

class StressTest : public PoolTest {
 protected:
  // Starts the agents, then by turns cancels half, closes a channel, and cancels the rest.
  StepTask& direct(World& world, std::deque<Agent>& agents, Event& started) {
    return launch([&, stage = 0, nap = Select()](Worker& worker, StepTask& self) mutable {
      if (stage == 0) {
        for (int i = 0; i < kAgents; ++i) {
          world.scopes[i / 2 % 2].join(worker, agents[i]);
          worker.spawn(agents[i]);
        }
        started.set();
        ++stage;
      } else if (stage < 4) {
        nap.finish(&worker, self);
      }
      for (; stage < 4 && world.transfers > stage * 3000; ++stage) {
        if (stage == 1) world.scopes[0].cancel(worker);
        if (stage == 2) world.channels[1].close(&worker);
        if (stage == 3) world.scopes[1].cancel(worker);
      }
      if (stage < 4) return nap.start(worker, self, true, 0.1) != Outcome::kParked;
      return world.scopes[0].wait(self) == Outcome::kDone &&
             world.scopes[1].wait(self) == Outcome::kDone;
    });
  }
};
INSTANTIATE_TEST_SUITE_P(Workers, StressTest, testing::Values(1, 2, 7, 64));

TEST_P(StressTest, EveryMessageArrivesExactlyOnceAndInItsSendersOrder) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    World world;
    for (const uint32_t capacity : {0U, seed % 3, 1U, 5U}) {
      world.channels.emplace_back(2, capacity);
    }
    std::deque<Agent> agents;
    for (int i = 0; i < kAgents; ++i) agents.emplace_back(scheduler_, world, i, seed);
    const bool with_thread = seed % 2 == 1;
    Event started;
    StepTask& director = direct(world, agents, started);
    started.wait_until(kNever);
    Outcome outcome{};
    for (uint32_t turn = 0; with_thread && !director.ended.wait_until(0); ++turn) {
      receive_on_thread(world, turn % kChannels, 0.02, outcome);
    }
    director.join();
    for (uint32_t channel = 0; channel < kChannels; ++channel) {
      do {
        receive_on_thread(world, channel, 0, outcome);
      } while (outcome == Outcome::kDone);
    }
    expect_each_message_once_and_in_order(world);
  }
}

}  // namespace
}  // namespace sluice::runtime
