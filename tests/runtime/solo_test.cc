// The paths that a solo worker takes without locks, and the changes into and out of solo.
#include <gtest/gtest.h>

#include <thread>

#include "runtime/tasks.h"
#include "runtime/thread_transfer.h"

namespace sluice::runtime {
namespace {

class SoloTest : public PoolTest {
 protected:
  void when_solo(const std::function<void(Worker&)>& action) {
    launch([&](Worker& worker, StepTask& self) {
      if (yield_until_solo(worker, self)) return false;
      action(worker);
      return true;
    }).join();
  }
  StepTask& make_brief_task() {
    return make([](Worker&, StepTask&) { return true; });
  }
};
INSTANTIATE_TEST_SUITE_P(Workers, SoloTest, testing::Values(1, 2, 7));

Waiter waiter_for(Task& task, Channel& channel, Word& word, bool sends) {
  return {{}, &task, &channel, {&word}, sends, false};
}

TEST_P(SoloTest, TheQuickPathsKeepOrderAndCapacityAsTheRingWraps) {
  Channel channel(1, {}, 3);
  when_solo([&](Worker& worker) {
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

TEST_P(SoloTest, AQuickSendServesTheFirstReceiverThatStillWaits) {
  Channel channel(1, {}, 4);
  StepTask& cancelled = make_brief_task();
  StepTask& served = make_brief_task();
  std::array<Word, 2> words{};
  Waiter first = waiter_for(cancelled, channel, words[0], false);
  Waiter second = waiter_for(served, channel, words[1], false);
  when_solo([&](Worker& worker) {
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

TEST_P(SoloTest, AQuickReceiveLeavesAWaitingSenderToTheGeneralPath) {
  Channel channel(1, {}, 1);
  StepTask& sender = make_brief_task();
  Word second{.integer = 2};
  Waiter waiting = waiter_for(sender, channel, second, true);
  when_solo([&](Worker& worker) {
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

TEST_P(SoloTest, TheQuickPathsCloseAsSoonAsSoloEnds) {
  Channel channel(1, {}, 8);
  const auto expect_closed_by = [&](const std::function<void(Worker&)>& leave) {
    when_solo([&](Worker& worker) {
      Word word{};
      EXPECT_TRUE(channel.quick_send(worker, word));
      leave(worker);
      EXPECT_FALSE(channel.quick_send(worker, word));
      EXPECT_FALSE(channel.quick_recv(worker, &word));
    });
  };
  expect_closed_by([](Worker& worker) {
    worker.begin_long_work();
    worker.end_long_work();
  });
  expect_closed_by([&](Worker& worker) { scheduler_.forbid_solo(worker); });
  launch([turns = 0](Worker& worker, StepTask& self) mutable {
    EXPECT_FALSE(worker.solo()) << "although that is forbidden";
    if (++turns == 50) return true;
    yield_after_fine_slice(worker, self);
    return false;
  }).join();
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
  int64_t quick = 0;
  int64_t out_of_order = 0;

 private:
  Outcome pass(Worker& worker, Task& self) {
    word_.integer = sends_ ? passed : -1;
    if (sends_ ? channel_.quick_send(worker, word_) : channel_.quick_recv(worker, &word_)) {
      ++quick;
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

TEST_P(SoloTest, NoMessageIsLostOrReorderedAsWorkersGoInAndOutOfSolo) {
  std::atomic<bool> stop{false};
  std::deque<Channel> channels;
  std::deque<CountingEnd> ends;
  for (const uint32_t capacity : {0, 1, 5, 100'000}) {
    channels.emplace_back(1, std::span<const uint32_t>(), capacity);
    for (const bool sends : {true, false}) {
      launch([&end = ends.emplace_back(channels.back(), sends, stop)](
                 Worker& worker, StepTask& self) { return end.step(worker, self); });
    }
  }
  Channel with_thread(1, {}, 0);
  for (int round = 0; round < 20; ++round) {
    when_solo([](Worker& worker) {
      worker.begin_long_work();
      std::this_thread::yield();
      worker.end_long_work();
    });
    when_solo([](Worker& worker) { worker.spend(1000 * Worker::kSlice); });
    // This thread joins in while solo is forbidden, as a host does.
    when_solo([&](Worker& worker) { scheduler_.forbid_solo(worker); });
    Word sent{.integer = round};
    Word received{.integer = -1};
    Waiter waiter{};
    StepTask& receiver = launch([&](Worker& worker, StepTask& self) {
      if (waiter.task != nullptr) return true;
      waiter = waiter_for(self, with_thread, received, false);
      return with_thread.transfer(&worker, waiter) != Outcome::kParked;
    });
    EXPECT_EQ(transfer_on_thread(with_thread, {&sent}, true, {}), Outcome::kDone);
    receiver.join();
    EXPECT_EQ(received.integer, round);
    scheduler_.allow_solo();
  }
  stop = true;
  for (StepTask& task : tasks_) task.join();
  int64_t quick = 0;
  for (size_t i = 0; i < ends.size(); i += 2) {
    EXPECT_EQ(ends[i + 1].passed, ends[i].passed);
    EXPECT_EQ(ends[i + 1].out_of_order, 0);
    quick += ends[i].quick + ends[i + 1].quick;
  }
  EXPECT_GT(quick, 0);
}

class SoloDeathTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!kAssertions) GTEST_SKIP() << "only the sanitized builds assert";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  static void when_solo(const std::function<void(Worker&, Task&)>& action) {
    Scheduler scheduler(2);
    StepTask task(scheduler, [&](Worker& worker, StepTask& self) {
      if (yield_until_solo(worker, self)) return false;
      action(worker, self);
      return true;
    });
    scheduler.inject(task);
    task.join();
  }
};

TEST_F(SoloDeathTest, AnotherThreadThatEntersASoloRunIsCaught) {
  Channel channel(1, {}, 4);
  Word word{};
  const auto send_from_thread = [&] {
    std::thread([&] { transfer_on_thread(channel, {&word}, true, {}); }).join();
  };
  EXPECT_DEATH(when_solo([&](Worker& worker, Task&) {
                 send_from_thread();
                 channel.quick_recv(worker, &word);
               }),
               "shares no channel with another thread");
  EXPECT_DEATH(when_solo([&](Worker& worker, Task& self) {
                 Waiter waiter = waiter_for(self, channel, word, false);
                 channel.transfer(&worker, waiter);
                 send_from_thread();
               }),
               "only where solo is forbidden");
  EXPECT_DEATH(when_solo([&](Worker& worker, Task&) {
                 std::thread([&] { channel.quick_send(worker, word); }).join();
               }),
               "only by its own thread");
}

TEST_F(SoloDeathTest, LongWorkThatUsesAChannelIsCaught) {
  Channel channel(1, {}, 4);
  EXPECT_DEATH(when_solo([&](Worker& worker, Task&) {
                 worker.begin_long_work();
                 channel.close(&worker);
               }),
               "long work uses nothing");
}

}  // namespace
}  // namespace sluice::runtime
