// What holds for every valid program. The address sanitizer adds the leaks that no budget counts.
#include <gtest/gtest.h>

#include "fuzz/random_program.h"
#include "fuzz/round_trip.h"
#include "fuzz/trial.h"
#include "program/body.h"
#include "sluice/explore.h"
#include "sluice/inspect.h"
#include "sluice/kernels.h"
#include "support/scratch.h"

namespace sluice::fuzz {
namespace {

// The first seed, and how many.
class RandomPrograms : public testing::TestWithParam<std::pair<uint64_t, uint64_t>> {
 protected:
  template <class Check>
  void for_random_programs(Check check, uint64_t stride = 1) {
    for (uint64_t seed = first_; seed < first_ + count_ && !HasFailure(); seed += stride) {
      SCOPED_TRACE("random_program(" + std::to_string(seed) + ")");
      EXPECT_NO_THROW(check(Program::parse(random_program(seed)), seed));
    }
  }

  const uint64_t first_ = GetParam().first;
  const uint64_t count_ = GetParam().second;
};

INSTANTIATE_TEST_SUITE_P(Quick, RandomPrograms, testing::Values(std::pair(0, 20)));
INSTANTIATE_TEST_SUITE_P(Slow, RandomPrograms, testing::Values(std::pair(20, 300)));

// Rethrows any ending that a random program cannot have.
bool ended_well(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
  } catch (const Deadlock&) {
    return false;
  } catch (const RunError& error) {
    const std::string_view message = error.what();
    if (!message.ends_with("planned") && message.find("it is closed") == message.npos) throw;
    return false;
  }
  return true;
}

TEST_P(RandomPrograms, UseEveryKindOfOp) {
  std::string all;
  for (uint64_t i = 0; i < count_; ++i) all += random_program(first_ + i);
  const auto& kinds = *proto::OpDesc::descriptor()->FindOneofByName("op");
  for (int i = 0; i < kinds.field_count(); ++i) {
    const std::string kind(kinds.field(i)->name());
    EXPECT_NE(all.find("ops { " + kind), all.npos) << kind;
  }
  for (const char* form : {"recv_any", "send_any", "error:"})
    EXPECT_NE(all.find(form), all.npos) << form;
}

TEST_P(RandomPrograms, SurviveEveryConversion) {
  using enum Program::Format;
  for_random_programs(
      [](Program program, uint64_t) {
        const std::string original = program.serialize(kBinary);
        // From text, this passes from each format to each other.
        for (const Program::Format format : {kJson, kBinary, kText, kBinary, kJson, kText}) {
          program = Program::parse(program.serialize(format), format);
          ASSERT_TRUE(program.serialize(kBinary) == original)
              << "format " << static_cast<int>(format);
        }
      },
      3);
}

TEST_P(RandomPrograms, SurviveTheSourceLanguage) {
  for_random_programs(
      [](const Program& program, uint64_t) { EXPECT_EQ(changes_through_source(program), ""); });
}

TEST_P(RandomPrograms, VerifyAndRunOnWorkers) {
  Executor executor({.workers = 2, .log_level = LogLevel::kOff});
  uint64_t good = 0;
  for_random_programs([&](const Program& program, uint64_t) {
    sluice::Run run = executor.start(program, {}, {.on_print = [](std::string_view) {}});
    try {
      good += run.wait().size() == 3;
    } catch (const Error&) {
      ended_well(std::current_exception());
    }
  });
  EXPECT_GT(good, count_ / 3);
}

TEST_P(RandomPrograms, ResumeFromASnapshotAndGiveBackAllTheirMemory) {
  uint64_t resumed = 0;
  for_random_programs([&](const Program& program, uint64_t seed) {
    const Scratch folder;
    const RunOptions options{.checkpoint = {.folder = folder.folder(), .resume = true}};
    run_trial(program, {}, options, seed, static_cast<int64_t>(seed % 20));
    resumed += folder.names().size();
    ended_well(run_trial(program, {}, options, 2 * seed));
  });
  EXPECT_GT(resumed, count_ / 4);
}

// Leaks end some runs early, and all must still unwind their stacks and give back their memory.
TEST_P(RandomPrograms, DoAllThatWithCppBlocksAmongThem) {
  Kernels kernels;
  kernels.add_block("give_numbers", [](const Sender<int64_t>& out) { out.send(1); },
                    {.restartable = true});
  kernels.add_block("take_numbers", [](const Receiver<int64_t>& in) { in.recv(); },
                    {.restartable = true});
  Executor executor({.workers = 2, .log_level = LogLevel::kOff});
  uint64_t with_cpp = 0;
  for_random_programs([&](const Program& /*all_data*/, uint64_t seed) {
    const Program program =
        Program::parse(random_program_without_partners(seed)).with_kernels(kernels);
    if (to_pseudocode(program).find("<C++") == std::string::npos) return;
    ++with_cpp;
    EXPECT_TRUE(to_dot(program).starts_with("digraph"));
    const Scratch folder;
    const RunOptions options{.checkpoint = {.folder = folder.folder(), .resume = true}};
    run_trial(program, {}, options, seed, static_cast<int64_t>(seed % 20));
    ended_well(run_trial(program, {}, options, 2 * seed));
    ended_well(
        explore(program, {}, {.schedules = 4, .leaks = true, .early_timeouts = true}).failure);
    try {
      executor.run(program, {}, {.on_print = [](std::string_view) {}});
    } catch (const Error&) {
      ended_well(std::current_exception());
    }
  });
  EXPECT_GT(with_cpp, count_ / 8);
}

}  // namespace
}  // namespace sluice::fuzz
