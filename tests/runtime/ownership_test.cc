// The paths that a channel's owner takes without locks, and the changes of owner.
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "runtime/select.h"
#include "runtime/simulation.h"
#include "runtime/tasks.h"
#include "runtime/thread_transfer.h"

namespace sluice::runtime {
namespace {

class OwnershipTest : public PoolTest {
 protected:
  void as_owner_of(Channel& channel, const std::function<void(Worker&)>& action) {
    launch_on_fine_worker([&](Worker& worker) {
      channel.give_to(worker);
      action(worker);
    }).join();
  }
  // Keeps a worker inside, as the channel's owner, until `stop` is set. Returns once it owns it.
  StepTask& keep_busy_owning(
      Channel& channel, const std::atomic<bool>& stop,
      const std::function<void(Worker&)>& first = [](Worker&) {}) {
    StepTask& busy = make([&](Worker& worker, Task& self) {
      if (stop) return true;
      yield_after_fine_slice(worker, self);
      return false;
    });
    as_owner_of(channel, [&](Worker& worker) {
      first(worker);
      worker.spawn(busy);
    });
    return busy;
  }
  StepTask& make_brief_task() {
    return make([](Worker&, StepTask&) { return true; });
  }
};
INSTANTIATE_TEST_SUITE_P(Workers, OwnershipTest, testing::Values(1, 2, 7));

Waiter waiter_for(Task& task, Channel& channel, Word& word, bool sends) {
  return {{}, &task, &channel, {&word}, sends, false};
}

TEST_P(OwnershipTest, TheQuickPathsKeepOrderAndCapacityAsTheRingWraps) {
  Channel channel(1, 3);
  as_owner_of(channel, [&](Worker& worker) {
    int64_t sent = 0;
    int64_t received = 0;
    Word word{};
    for (int round = 0; round < 10; ++round) {
      while (channel.quick_send(worker, {.integer = sent})) ++sent;
      EXPECT_EQ(sent - received, 3);
      for (int i = 0; i <= round % 3; ++i) {
        EXPECT_TRUE(channel.quick_recv(worker, &word));
        EXPECT_EQ(word.integer, received++);
      }
    }
    // A closed channel takes nothing more, though it has room, and still gives what it holds.
    channel.close(&worker);
    EXPECT_FALSE(channel.quick_send(worker, {}));
    while (channel.quick_recv(worker, &word)) EXPECT_EQ(word.integer, received++);
    EXPECT_EQ(received, sent);
  });
}

TEST_P(OwnershipTest, AQuickSendServesTheFirstReceiverThatStillWaits) {
  Channel channel(1, 4);
  StepTask& cancelled = make_brief_task();
  StepTask& served = make_brief_task();
  std::array<Word, 2> words{};
  Waiter first = waiter_for(cancelled, channel, words[0], false);
  Waiter second = waiter_for(served, channel, words[1], false);
  as_owner_of(channel, [&](Worker& worker) {
    EXPECT_EQ(channel.transfer(&worker, first), Outcome::kParked);
    EXPECT_EQ(channel.transfer(&worker, second), Outcome::kParked);
    cancel(&worker, cancelled);
    EXPECT_TRUE(channel.quick_send(worker, {.integer = 7}));
  });
  cancelled.join();
  served.join();
  EXPECT_EQ(words[0].integer, 0);
  EXPECT_EQ(words[1].integer, 7);
  EXPECT_EQ(served.outcome, Outcome::kDone);
  EXPECT_EQ(channel.size(), 0);
}

TEST_P(OwnershipTest, AQuickReceiveLeavesAWaitingSenderToTheGeneralPath) {
  Channel channel(1, 1);
  StepTask& sender = make_brief_task();
  Word second{.integer = 2};
  Waiter waiting = waiter_for(sender, channel, second, true);
  as_owner_of(channel, [&](Worker& worker) {
    EXPECT_TRUE(channel.quick_send(worker, {.integer = 1}));
    EXPECT_EQ(channel.transfer(&worker, waiting), Outcome::kParked);
    Word word{};
    EXPECT_FALSE(channel.quick_recv(worker, &word));
    EXPECT_EQ(channel.attempt(&worker, {{}, nullptr, &channel, {&word}, false, false}),
              Outcome::kDone);
    EXPECT_EQ(word.integer, 1);
    EXPECT_TRUE(channel.quick_recv(worker, &word));
    EXPECT_EQ(word.integer, 2);
  });
  sender.join();
}

// How many sends and receives it takes until the worker owns the channel.
int uses_until_owned(Channel& channel, Worker& worker, Task& self, int most = 10'000) {
  Word word{};
  int uses = 0;
  for (; !channel.belongs_to(worker) && uses < most; ++uses) {
    Waiter waiter = waiter_for(self, channel, word, channel.size() == 0);
    EXPECT_EQ(channel.transfer(&worker, waiter), Outcome::kDone);
  }
  return uses;
}

TEST_P(OwnershipTest, AChannelTakesLongerToGetBackEachTimeThatItIsLost) {
  Channel channel(1, 8);
  StepTask& user = make_brief_task();
  as_owner_of(channel, [&](Worker& worker) {
    int before = 0;
    for (int loss = 0; loss < 5; ++loss) {
      channel.share(nullptr);
      Word word{};
      EXPECT_FALSE(channel.quick_send(worker, word));
      EXPECT_FALSE(channel.quick_recv(worker, &word));
      const int uses = uses_until_owned(channel, worker, user);
      EXPECT_GT(uses, std::exchange(before, uses));
      EXPECT_TRUE(channel.quick_send(worker, word));
    }
  });
}

TEST_P(OwnershipTest, AChannelThatIsKeptSharedIsNeverOwned) {
  Channel channel(1, 1);
  channel.keep_shared();
  StepTask& user = make_brief_task();
  as_owner_of(channel, [&](Worker& worker) {
    EXPECT_EQ(uses_until_owned(channel, worker, user, 3000), 3000);
  });
}

TEST(SimulatedOwnershipTest, ASimulationOwnsNoChannel) {
  Scheduler scheduler(Scheduler::kSimulated);
  Channel channel(1, 1);
  StepTask task(scheduler, [&](Worker& worker, Task& self) {
    channel.give_to(worker);
    EXPECT_EQ(uses_until_owned(channel, worker, self, 3000), 3000);
    return true;
  });
  scheduler.inject(task);
  EXPECT_TRUE(Simulation(scheduler, 0).step());
}

TEST_P(OwnershipTest, AThreadTakesOnlyTheChannelThatItUses) {
  Channel used(1, 1);
  Channel other(1, 1);
  as_owner_of(used, [&](Worker& worker) {
    other.give_to(worker);
    EXPECT_TRUE(used.quick_send(worker, {.integer = 3}));
    Word word{};
    worker.begin_long_work();
    std::thread([&] { transfer_on_thread(used, {&word}, false, {}); }).join();
    worker.end_long_work();
    EXPECT_EQ(word.integer, 3);
    EXPECT_FALSE(used.quick_send(worker, word));
    EXPECT_TRUE(other.quick_send(worker, word));
  });
}

TEST_P(OwnershipTest, AThreadServesATaskThatWaitsInTheChannelsOfABusyOwner) {
  std::array<Channel, 2> channels{Channel(1, 0), Channel(1, 0)};
  alignas(Select) std::array<std::byte, Select::bytes_for(2)> bytes{};
  Select& select = *new (bytes.data()) Select;
  StepTask& receiver = make([&](Worker& worker, Task& self) {
    EXPECT_EQ(select.finish(&worker, self), Outcome::kDone);
    return true;
  });
  Word received{};
  std::atomic<bool> stop{false};
  StepTask& busy = keep_busy_owning(channels[0], stop, [&](Worker& worker) {
    channels[1].give_to(worker);
    for (uint32_t i = 0; i < 2; ++i) select.add(&receiver, channels[i], {&received}, false, i);
    EXPECT_EQ(select.start(worker, receiver, false, Select::kNoTimeout), Outcome::kParked);
  });
  Word sent{.integer = 5};
  EXPECT_EQ(transfer_on_thread(channels[1], {&sent}, true, {}), Outcome::kDone);
  receiver.join();
  stop = true;
  busy.join();
  EXPECT_EQ(select.chosen(), 1);
  EXPECT_EQ(received.integer, 5);
}

TEST_P(OwnershipTest, AThreadCancelsATaskThatBelongsToABusyOwner) {
  Channel channel(1, 0);
  Word word{};
  Waiter waiter{};
  StepTask& receiver = make([&](Worker& worker, Task&) {
    channel.withdraw(&worker, waiter);
    return true;
  });
  waiter = waiter_for(receiver, channel, word, false);
  std::atomic<bool> stop{false};
  StepTask& busy = keep_busy_owning(channel, stop, [&](Worker& worker) {
    EXPECT_EQ(channel.transfer(&worker, waiter), Outcome::kParked);
  });
  EXPECT_FALSE(receiver.cancelled());
  cancel(nullptr, receiver);
  receiver.join();
  stop = true;
  busy.join();
  EXPECT_EQ(receiver.outcome, Outcome::kCancelled);
  EXPECT_TRUE(receiver.cancelled());
}

TEST_P(OwnershipTest, AChannelOutlivesTheSchedulerThatOwnedIt) {
  Channel channel(1, 1);
  {
    Scheduler brief(1);
    StepTask sender(brief, [&](Worker& worker, Task&) {
      channel.give_to(worker);
      EXPECT_TRUE(channel.quick_send(worker, {.integer = 9}));
      return true;
    });
    brief.inject(sender);
    sender.join();
  }
  const Scheduler heir(1);
  Word word{};
  EXPECT_EQ(transfer_on_thread(channel, {&word}, false, {}), Outcome::kDone);
  EXPECT_EQ(word.integer, 9);
}

TEST_P(OwnershipTest, AChildOfForkDoesNotWaitForItsParentsWorker) {
  Channel channel(1, 1);
  std::atomic<bool> stop{false};
  StepTask& busy = keep_busy_owning(channel, stop);
  const pid_t child = fork();
  if (child == 0) _exit(channel.close(nullptr) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  stop = true;
  busy.join();
  EXPECT_EQ(status, 0);
}

// One end of a channel, which passes 0, 1, 2 and so on. Like the interpreter, it tries the quick
// path first.
class CountingEnd {
 public:
  CountingEnd(Channel& channel, bool sends, const std::atomic<bool>& stop)
      : channel_(channel), sends_(sends), stop_(stop) {}

  bool step(Worker& worker, Task& self) {
    constexpr int64_t kFineWork = 50;
    for (;;) {
      const Outcome outcome = parked_ ? self.outcome : pass(worker, self);
      if (outcome == Outcome::kParked) return false;
      parked_ = false;
      if (outcome == Outcome::kClosed) return true;
      out_of_order += word_.integer != passed++;
      if (sends_ && stop_) return channel_.close(&worker);
      worker.count_message();
      if (worker.spend(kFineWork)) {
        worker.yield(self);
        return false;
      }
    }
  }

  int64_t passed = 0;
  std::atomic<bool> was_quick{false};
  int64_t out_of_order = 0;

 private:
  Outcome pass(Worker& worker, Task& self) {
    word_.integer = sends_ ? passed : -1;
    if (sends_ ? channel_.quick_send(worker, word_) : channel_.quick_recv(worker, &word_)) {
      was_quick.store(true, std::memory_order_relaxed);
      return Outcome::kDone;
    }
    waiter_ = waiter_for(self, channel_, word_, sends_);
    parked_ = true;  // First, since a task that has parked may be running elsewhere already.
    return channel_.transfer(&worker, waiter_);
  }

  Channel& channel_;
  const bool sends_;
  const std::atomic<bool>& stop_;
  Word word_{};
  Waiter waiter_{};
  bool parked_ = false;
};

TEST_P(OwnershipTest, NoMessageIsLostOrReorderedAsChannelsChangeHands) {
  std::atomic<bool> stop{false};
  std::deque<Channel> channels;
  std::deque<CountingEnd> ends;
  for (const uint32_t capacity : {0, 1, 5, 100'000}) {
    channels.emplace_back(1, capacity);
    for (const bool sends : {true, false}) {
      launch([&end = ends.emplace_back(channels.back(), sends, stop)](
                 Worker& worker, StepTask& self) { return end.step(worker, self); });
    }
  }
  for (int round = 0; round < 20; ++round) {
    launch_on_fine_worker([](Worker& worker) {
      worker.begin_long_work();
      std::this_thread::yield();
      worker.end_long_work();
    }).join();
    launch_on_fine_worker([](Worker& worker) { worker.spend(1000 * Worker::kSlice); }).join();
    for (Channel& channel : channels) channel.share(nullptr);
  }
  while (std::ranges::none_of(ends, [](const CountingEnd& end) { return end.was_quick.load(); })) {
    std::this_thread::yield();
  }
  stop = true;
  for (StepTask& task : tasks_) task.join();
  for (size_t i = 0; i < ends.size(); i += 2) {
    EXPECT_EQ(ends[i + 1].passed, ends[i].passed);
    EXPECT_EQ(ends[i + 1].out_of_order, 0);
  }
}

class OwnershipDeathTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!kAssertions) GTEST_SKIP() << "only the sanitized builds assert";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  static void on_worker(const std::function<void(Worker&, Task&)>& action) {
    Scheduler scheduler(2);
    StepTask task(scheduler, [&](Worker& worker, StepTask& self) {
      action(worker, self);
      return true;
    });
    scheduler.inject(task);
    task.join();
  }
};

TEST_F(OwnershipDeathTest, AnotherThreadThatUsesAWorkerIsCaught) {
  Channel channel(1, 4);
  const Word word{};
  EXPECT_DEATH(on_worker([&](Worker& worker, Task&) {
                 std::thread([&] { channel.quick_send(worker, word); }).join();
               }),
               "only by its own thread");
}

TEST_F(OwnershipDeathTest, LongWorkThatUsesAChannelIsCaught) {
  Channel channel(1, 4);
  EXPECT_DEATH(on_worker([&](Worker& worker, Task&) {
                 worker.begin_long_work();
                 channel.close(&worker);
               }),
               "long work uses nothing");
}

}  // namespace
}  // namespace sluice::runtime
