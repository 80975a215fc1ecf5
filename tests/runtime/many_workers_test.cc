// The runtime on 64 workers that all have a task at once, however few cores there are.
#include <gtest/gtest.h>

#include <latch>
#include <thread>

#include "runtime/scope.h"
#include "runtime/select.h"
#include "runtime/tasks.h"

namespace sluice::runtime {
namespace {

class ManyWorkersTest : public PoolTest {
 protected:
  // Calls `action` on every worker. Each holds its worker in long work until all have one.
  void on_every_worker(const std::function<void(Worker&)>& action) {
    std::latch all_here(GetParam());
    std::vector<StepTask*> started;
    started.reserve(GetParam());
    for (int i = 0; i < GetParam(); ++i) {
      started.push_back(&launch([&](Worker& worker, Task&) {
        worker.begin_long_work();
        all_here.arrive_and_wait();
        worker.end_long_work();
        action(worker);
        return true;
      }));
    }
    for (StepTask* task : started) task->join();
  }
  void wait_for(Scope& scope, bool cancel) {
    launch([&](Worker& worker, Task& self) {
      if (cancel) scope.cancel(worker);
      return scope.wait(self) == Outcome::kDone;
    }).join();
  }
};
INSTANTIATE_TEST_SUITE_P(Workers, ManyWorkersTest, testing::Values(2, 64));

TEST_P(ManyWorkersTest, OwnersThatAllVisitEachOtherLoseNoMessage) {
  const int count = GetParam();
  std::deque<Channel> channels;
  for (int i = 0; i < count; ++i) channels.emplace_back(1, count);
  on_every_worker([&](Worker& worker) { channels[worker.index()].give_to(worker); });
  on_every_worker([&](Worker& worker) {
    for (int i = 0; i < count; ++i) {
      Channel& channel = channels[(worker.index() + i) % count];
      Word word{.integer = worker.index()};
      Waiter waiter{{}, nullptr, &channel, {&word}, true, false};
      EXPECT_TRUE(channel.quick_send(worker, word) ||
                  channel.transfer(&worker, waiter) == Outcome::kDone);
    }
  });
  for (Channel& channel : channels) {
    const Channel::Exclusive exclusive(channel, nullptr);
    std::vector<int> arrivals(count);
    for (uint32_t i = 0; i < channel.size(); ++i) ++arrivals[channel.message(i)->integer];
    EXPECT_EQ(arrivals, std::vector<int>(count, 1));
  }
}

TEST_P(ManyWorkersTest, AScopeCancelsMembersThatBelongToEveryWorker) {
  constexpr int kRounds = 10;  // Enough for two workers to get lists of their own.
  struct Member {
    Channel channel{1, 0};
    Word word{};
    Waiter waiter{};
  };
  std::deque<Member> members(static_cast<size_t>(kRounds) * GetParam());
  std::atomic<size_t> joined{0};
  std::atomic<size_t> cancelled{0};
  Scope scope;
  for (int round = 0; round < kRounds; ++round) {
    on_every_worker([&](Worker& worker) {
      Member& member = members[joined++];
      StepTask& task = make([&](Worker& waker, Task& self) {
        member.channel.withdraw(&waker, member.waiter);
        cancelled += self.outcome == Outcome::kCancelled;
        scope.leave(waker, self);
        return true;
      });
      scope.join(worker, task);
      member.channel.give_to(worker);
      member.waiter = {{}, &task, &member.channel, {&member.word}, false, false};
      EXPECT_EQ(member.channel.transfer(&worker, member.waiter), Outcome::kParked);
    });
  }
  wait_for(scope, true);
  EXPECT_EQ(cancelled, members.size());
}

TEST_P(ManyWorkersTest, AScopeIsNotEmptyWhileItsMembersStartOthers) {
  constexpr int kGenerations = 30;
  Scope scope;
  std::atomic<int> ended{0};
  std::function<void(Worker&, int)> start = [&](Worker& starter, int left) {
    StepTask& task = make([&, left](Worker& worker, Task& self) {
      if (left > 1) start(worker, left - 1);
      // Lets another worker take the new one.
      worker.begin_long_work();
      std::this_thread::yield();
      worker.end_long_work();
      ++ended;
      scope.leave(worker, self);
      return true;
    });
    scope.join(starter, task);
    starter.spawn(task);
  };
  on_every_worker([&](Worker& worker) { start(worker, kGenerations); });
  wait_for(scope, false);
  EXPECT_EQ(ended, kGenerations * GetParam());
}

TEST_P(ManyWorkersTest, TheTimersOfEveryWorkerFire) {
  std::vector<Select> naps(GetParam());
  std::vector<StepTask*> sleepers;
  sleepers.reserve(naps.size());
  for (Select& nap : naps) {
    sleepers.push_back(&make([&](Worker& worker, Task& self) {
      EXPECT_EQ(nap.finish(&worker, self), Outcome::kTimedOut);
      return true;
    }));
  }
  on_every_worker([&](Worker& worker) {
    const int i = worker.index();
    EXPECT_EQ(naps[i].start(worker, *sleepers[i], true, 0.1 * (1 + i % 7)), Outcome::kParked);
  });
  for (StepTask* sleeper : sleepers) sleeper->join();
}

TEST_P(ManyWorkersTest, ABatchedCountIsExactInTotalAndCloseForEachWorker) {
  constexpr int kEach = 1000;
  BatchedCount count(GetParam());
  on_every_worker([&](Worker& worker) {
    for (int i = 0; i < kEach; ++i) count.add(worker.index(), 1);
  });
  EXPECT_EQ(count.total(), kEach * GetParam());
  EXPECT_LT(count.total() - count.as_seen_by(0), BatchedCount::kBatch * (GetParam() - 1));
}

}  // namespace
}  // namespace sluice::runtime
