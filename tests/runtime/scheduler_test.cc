#include <gtest/gtest.h>

#include <latch>
#include <random>
#include <thread>

#include "base/machine.h"
#include "runtime/blocking_pool.h"
#include "runtime/select.h"
#include "runtime/tasks.h"

namespace sluice::runtime {
namespace {

class SchedulerTest : public PoolTest {};
INSTANTIATE_TEST_SUITE_P(Workers, SchedulerTest, testing::Values(1, 2, 7));

class TwoWorkersTest : public PoolTest {};
INSTANTIATE_TEST_SUITE_P(Workers, TwoWorkersTest, testing::Values(2, 7));

TEST_P(SchedulerTest, AFineWorkerStillRunsWhatIsInjected) {
  std::atomic<bool> arrived{false};
  Event fine;
  bool has_yielded = false;
  StepTask& busy = launch([&](Worker& worker, StepTask& self) {
    if (arrived) return true;
    if (yield_until_fine(worker, self, has_yielded)) return false;
    fine.set();
    yield_after_fine_slice(worker, self);
    return false;
  });
  fine.wait_until(kNever);
  launch([&](Worker&, StepTask&) { return arrived = true; }).join();
  busy.join();
  EXPECT_TRUE(arrived);
}

TEST_P(TwoWorkersTest, WhatAFineWorkerReadiedRunsElsewhereDuringItsLongWork) {
  int ran_on = -1;
  int worked_on = -1;
  StepTask& ready = make([&](Worker& worker, StepTask&) { return (ran_on = worker.index()) >= 0; });
  launch_on_fine_worker([&](Worker& worker) {
    worked_on = worker.index();
    worker.wake(ready);
    worker.begin_long_work();
    ready.join();
    worker.end_long_work();
  }).join();
  EXPECT_NE(ran_on, worked_on);
}

TEST_P(TwoWorkersTest, ATimerFiresDuringLongWorkOnTheWorkerThatSetIt) {
  Select nap;
  StepTask& sleeper = make([&](Worker& worker, StepTask& self) {
    EXPECT_EQ(nap.finish(&worker, self), Outcome::kTimedOut);
    return true;
  });
  launch_on_fine_worker([&](Worker& worker) {
    EXPECT_EQ(nap.start(worker, sleeper, true, 2), Outcome::kParked);
    worker.begin_long_work();
    sleeper.join();
    worker.end_long_work();
  }).join();
}

TEST_P(TwoWorkersTest, ABusyWorkerFiresTheTimerOfOneInLongWork) {
  Select nap;
  StepTask& sleeper = make([&](Worker& worker, StepTask& self) {
    EXPECT_EQ(nap.finish(&worker, self), Outcome::kTimedOut);
    return true;
  });
  StepTask& busy = make([&](Worker& worker, StepTask& self) {
    if (sleeper.ended.is_set()) return true;
    yield_after_fine_slice(worker, self);
    return false;
  });
  launch_on_fine_worker([&](Worker& worker) {
    EXPECT_EQ(nap.start(worker, sleeper, true, 2), Outcome::kParked);
    worker.wake(busy);
    worker.begin_long_work();
    busy.join();
    worker.end_long_work();
  }).join();
}

TEST_P(TwoWorkersTest, FineTasksThatNeverMeetSpreadOverTheWorkers) {
  if (usable_cores() < 2) GTEST_SKIP() << "a split needs a second core";
  std::array<std::atomic<int>, 2> worker_of{-1, -1};
  std::atomic<bool> apart{false};
  for (std::atomic<int>& place : worker_of) {
    make([&](Worker& worker, StepTask& self) {
      place = worker.index();
      if (std::min(worker_of[0].load(), worker_of[1].load()) >= 0 && worker_of[0] != worker_of[1]) {
        apart = true;
      }
      if (apart) return true;
      yield_after_fine_slice(worker, self);
      return false;
    });
  }
  std::array both{&tasks_[0], &tasks_[1]};
  launch_on_fine_worker([&](Worker& worker) {
    for (StepTask* task : both) worker.spawn(*task);
  }).join();
  for (StepTask* task : both) task->join();
  EXPECT_TRUE(apart);
}

TEST_P(SchedulerTest, ParallelForRunsEachPieceOnceAndRethrows) {
  launch([](Worker& first, StepTask& self) {
    Worker* worker = &first;
    for (int round = 0; round < 40; ++round) {
      std::vector<int> runs(17);
      Worker::parallel_for(worker, self, 17, [&](int64_t piece, Worker& runner) {
        // A slow helper makes the owner wait with its fiber, and maybe move to another thread.
        if (&runner != worker) std::this_thread::sleep_for(std::chrono::microseconds(500));
        std::this_thread::yield();
        ++runs[piece];
      });
      EXPECT_EQ(runs, std::vector<int>(17, 1));
    }
    const auto failing = [](int64_t piece, Worker&) {
      if (piece == 5) throw std::range_error("piece");
    };
    EXPECT_THROW(Worker::parallel_for(worker, self, 9, failing), std::range_error);
    worker->end_long_work();
    return true;
  }).join();
}

TEST_P(SchedulerTest, BlockingCallsWaitTogetherWithoutHoldingWorkers) {
  constexpr int kCalls = 12;
  BlockingPool pool;
  std::latch all_inside(kCalls);
  for (int i = 0; i < kCalls; ++i) {
    launch([&, i](Worker& first, StepTask& self) {
      Worker* worker = &first;
      int kept_on_the_stack = i;
      pool.run(worker, self, [&] {
        all_inside.arrive_and_wait();
        ++kept_on_the_stack;
      });
      EXPECT_EQ(kept_on_the_stack, i + 1);
      EXPECT_THROW(pool.run(worker, self, [] { throw std::range_error("call"); }),
                   std::range_error);
      return true;
    });
  }
  for (StepTask& task : tasks_) task.join();
}

TEST_P(SchedulerTest, NoTaskRunsWhileTheWorldIsStopped) {
  std::array<int64_t, 3> turns{};
  std::atomic<bool> done{false};
  for (int64_t& count : turns) {
    launch([&](Worker& worker, StepTask& self) {
      ++count;
      if (done) return true;
      worker.spend(Worker::kSlice);
      worker.yield(self);
      return false;
    });
  }
  launch([&, stops = 0](Worker& worker, StepTask& self) mutable {
    EXPECT_TRUE(scheduler_.stop_world(worker, [&] {
      const auto before = turns;
      std::this_thread::yield();
      EXPECT_EQ(turns, before);
    }));
    if (++stops == 30) return done = true;
    worker.spend(Worker::kSlice);
    worker.yield(self);
    return false;
  });
  for (StepTask& task : tasks_) task.join();
}

TEST(TimersTest, TimersComeDueInOrderWhateverWasRemoved) {
  std::mt19937 random(1);
  Scheduler scheduler(1);
  Timers timers;
  std::deque<StepTask> tasks;
  std::map<Time, Task*> expected;
  for (int i = 0; i < 300; ++i) {
    const Time deadline = static_cast<Time>(random() % 1000) * 1000 + i;
    expected[deadline] = &tasks.emplace_back(scheduler, nullptr);
    tasks.back().begin_wait();
    timers.add(tasks.back(), deadline);
    if (i % 3 != 2) continue;
    const auto removed = std::next(expected.begin(), random() % expected.size());
    timers.remove(*removed->second);
    expected.erase(removed);
  }
  for (const auto& [deadline, task] : expected) {
    EXPECT_EQ(timers.claim_due(deadline - 1), nullptr);
    EXPECT_EQ(timers.claim_due(deadline), task);
  }
  EXPECT_EQ(timers.earliest(), kNever);
}

}  // namespace
}  // namespace sluice::runtime
