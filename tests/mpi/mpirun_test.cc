// The command, and a host, under the real mpirun.
#include "support/mpirun.h"

#include <filesystem>

#include "mpi/ranks.h"
#include "sluice/mpi.h"
#include "support/programs.h"

namespace sluice {
namespace {

// Under mpirun this executable is a host. Its communicator has the ranks in reverse, and a message
// of its own stays pending there while sluice runs.
class MpiHost : public testing::Environment {
  void SetUp() override {
    if (std::getenv("OMPI_COMM_WORLD_RANK") == nullptr) return;
    EXPECT_TRUE(
        says(outcome_of<InvalidInput>([] { from_mpi(MPI_COMM_WORLD); }), "not been initialised"));
    int level = 0;
    int rank = 0;
    const bool single = std::getenv("HOST_IS_SINGLE_THREADED") != nullptr;
    MPI_Init_thread(nullptr, nullptr, single ? MPI_THREAD_SINGLE : MPI_THREAD_SERIALIZED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed_);
    launched_ranks = from_mpi(reversed_);
    EXPECT_EQ(launched_ranks->rank(), launched_ranks->rank_count() - 1 - rank);
    MPI_Irecv(&received_, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, reversed_, &pending_);
  }

  void TearDown() override {
    if (!launched_ranks) return;
    const int own = 7;
    MPI_Send(&own, 1, MPI_INT, launched_ranks->rank(), 0, reversed_);
    launched_ranks.reset();
    MPI_Wait(&pending_, MPI_STATUS_IGNORE);
    EXPECT_EQ(received_, own);
    MPI_Finalize();
  }

  MPI_Comm reversed_ = MPI_COMM_NULL;
  MPI_Request pending_ = MPI_REQUEST_NULL;
  int received_ = 0;
};
[[maybe_unused]] const auto* const kMpiHost = testing::AddGlobalTestEnvironment(new MpiHost);

class SlowMpirun : public CommandTest {
 protected:
  static std::string host() { return std::filesystem::read_symlink("/proc/self/exe"); }
  static std::string own_rank() { return text::let("r", "rank", {}); }

  // Once every rank has said that it is up.
  void signal_rank_1(int signal, int ranks, Fabric fabric, const std::string& expected) const {
    write_main(own_rank() + text::op("barrier", "name: 'up'") + text::print({"r"}) +
               text::op("link_open", "out: 'in' name: 'x' from: '1'") + text::sleep("1e9") +
               text::recv("in", {}));
    Mpirun job(
        scratch_, ranks,
        {"sh", "-c", "echo $$ > pid$OMPI_COMM_WORLD_RANK; exec \"$0\" run p.pbtxt", SLUICE_COMMAND},
        fabric);
    for (int i = 0; i < ranks; ++i) ASSERT_NE(job.process.read_line(), "");
    ::kill(std::stoi(file_bytes(scratch_ / "pid1")), signal);
    const Ended ended = job.process.wait();
    // Over TCP, Open MPI 5 may abort a survivor for the closed socket before mpirun sees the death.
    if (fabric != Fabric::kSharedMemory && signal == SIGKILL &&
        says(ended.err, "An error occurred in Socket closed")) {
      EXPECT_NE(ended.status, 0);
      return;
    }
    EXPECT_EQ(ended.status, 128 + signal) << ended.err;
    EXPECT_TRUE(says(ended.err, expected));
  }
};

TEST_F(SlowMpirun, ASecondRunInOneScriptWorksOrIsRefusedWithTheCure) {
  write_main(text::op("barrier", "name: 'all'"));
  const std::string twice = R"("$0" run p.pbtxt && "$0" run p.pbtxt; echo $?)";
  const Ended ended = Mpirun(scratch_, 2, {"sh", "-c", twice, SLUICE_COMMAND}).process.wait();
#if OMPI_MAJOR_VERSION < 5
  EXPECT_EQ(ended.out, "2\n2\n");
  EXPECT_TRUE(says(ended.err, "give each run an mpirun of its own"));
#else
  EXPECT_EQ(ended.out, "0\n0\n") << ended.err;
#endif
}

class SlowMpirunFabrics : public SlowMpirun,
                          public testing::WithParamInterface<std::tuple<int, Fabric>> {};
INSTANTIATE_TEST_SUITE_P(, SlowMpirunFabrics,
                         testing::Combine(testing::Values(2, 3),
                                          testing::Values(Fabric::kSharedMemory,
                                                          Fabric::kLoopbackTcp)));

TEST_P(SlowMpirunFabrics, HostPassesItsCommunicatorAndEveryTestOfRanksHolds) {
  const auto [ranks, fabric] = GetParam();
  const Ended ended =
      Mpirun(scratch_, ranks, {host(), "--gtest_filter=Ranks.*", "--gtest_color=no"}, fabric)
          .process.wait();
  EXPECT_EQ(ended.status, 0) << ended.out << ended.err;
  EXPECT_TRUE(says(ended.out, "OK ] Ranks.LinkHoldsExactlyItsCapacity"));
}

TEST_P(SlowMpirunFabrics, KilledRankEndsAllAndIsNamed) {
  signal_rank_1(SIGKILL, std::get<0>(GetParam()), std::get<1>(GetParam()), "rank 1 with PID");
}

TEST_F(SlowMpirun, InterruptedRankEndsAllAndIsNamed) {
  signal_rank_1(SIGINT, 3, Fabric::kSharedMemory, "rank 0: the run was cancelled on rank 1");
}

TEST_F(SlowMpirun, HostWithoutThreadSupportIsRefused) {
  const Ended ended =
      Mpirun(scratch_, 2, {"-x", "HOST_IS_SINGLE_THREADED=1", host(), "--gtest_filter=Ranks.Link*"})
          .process.wait();
  EXPECT_NE(ended.status, 0);
  EXPECT_TRUE(says(ended.out + ended.err, "MPI_THREAD_SERIALIZED or higher"));
}

TEST_F(SlowMpirun, OnlyRank0GivesResultsAndEachRankItsOwnReports) {
  const Ended ended = sluice_on_ranks(
      scratch_, 3,
      {"run", example("ring"), "--fetch", "total=total.csv", "--stats", "--trace", "t.json"});
  EXPECT_EQ(ended.status, 0) << ended.err;
  EXPECT_EQ(ended.out, "from_previous = 2\ntotal = 3\n");
  EXPECT_TRUE(says(file_bytes(scratch_ / "total.csv"), "3"));
  for (const char* trace : {"t.json", "t.rank1.json", "t.rank2.json"}) {
    EXPECT_TRUE(says(file_bytes(scratch_ / trace), "traceEvents")) << trace;
  }
  EXPECT_TRUE(says(ended.err, "rank 2:\n"));
}

TEST_F(SlowMpirun, FeedThatOneRankLacksStopsAllBeforeAnythingRuns) {
  write_main(text::param("x") + text::print({"x"}));
  scratch_.write("x0.csv", "1\n");
  const Ended ended =
      Mpirun(scratch_, 2,
             {"sh", "-c", "exec \"$0\" run p.pbtxt --feed x=@x$OMPI_COMM_WORLD_RANK.csv",
              SLUICE_COMMAND})
          .process.wait();
  EXPECT_EQ(ended.status, 2);
  EXPECT_EQ(ended.out, "");
  EXPECT_TRUE(says(ended.err, "rank 0: error: stopped by rank 1: "));
  EXPECT_TRUE(says(ended.err, "x1.csv"));
}

TEST_F(SlowMpirun, FailureEndsARankThatIsStuckInAKernel) {
  ASSERT_EQ(shell("mkfifo never").status, 0);
  // Opening the pipe for writing returns only once rank 0 has begun to read it.
  write_main(own_rank() + text::let("first", "equal", {"r", "0"}) +
             text::op("constant", "out: 'path' value { dtype: STRING strings: 'never' }") +
             text::op("constant", "out: 'go' value { dtype: STRING strings: 'go' }") +
             text::if_else("first", text::let("all", "read_file", {"path"}),
                           text::let("all", "read_file", {"go"})) +
             text::op("fail", "message: 'broken'"));
  ASSERT_EQ(shell("mkfifo go").status, 0);
  Mpirun job(scratch_, 2, {SLUICE_COMMAND, "run", "p.pbtxt"});
  const std::ofstream held_open(scratch_ / "never");
  std::ofstream(scratch_ / "go") << "now";
  const Ended ended = job.process.wait();
  EXPECT_EQ(ended.status, 1);
  EXPECT_TRUE(says(ended.err, "rank 1: p.pbtxt:"));
}

TEST_F(SlowMpirun, ExploreRefusesSeveralRanks) {
  const Ended ended = sluice_on_ranks(scratch_, 2, {"explore", example("ring")});
  EXPECT_EQ(ended.status, 2);
  EXPECT_TRUE(says(ended.err, "explore cannot run on 2 ranks"));
}

TEST_F(SlowMpirun, LauncherOfAnotherMpiIsRefused) {
  const Ended ended =
      Mpirun(scratch_, 1, {"env", "OMPI_COMM_WORLD_SIZE=2", SLUICE_COMMAND, "run", example("ring")})
          .process.wait();
  EXPECT_EQ(ended.status, 2);
  EXPECT_TRUE(says(ended.err, "the launcher started 2 ranks, but MPI joined 1"));
}

using WithoutMpi = CommandTest;

TEST_F(WithoutMpi, OneRankRunsAndSeveralAreRefused) {
  EXPECT_FALSE(says(shell("ldd " SLUICE_COMMAND).out, "libmpi"));
  // The component is looked for beside the main library, which here has only its core.
  const std::string alone =
      "main=$(ldd " SLUICE_COMMAND
      " | awk '/libsluice/ { print $3 }'); "
      "ln -sf $main ${main%/*}/libsluice_core* .; export LD_PRELOAD=$PWD/${main##*/}; ";
  const std::string run = "; sluice run " + example("ring");
  EXPECT_EQ(shell(alone + "export SLURM_NTASKS=2" + run).out, "from_previous = 0\ntotal = 0\n");
  const Ended ended = shell(alone + "export SLURM_STEP_NUM_TASKS=2" + run);
  EXPECT_EQ(ended.status, 2);
  EXPECT_TRUE(says(ended.err, "started as one of several ranks"));
}

TEST_F(SlowMpirun, TensorOver2GiBCrossesALink) {
  using text::op;
  const std::string ends = "name: 'x' elements { dtype: INT64 shape: -1 } out: 'end' ";
  const std::string count = "270000000";
  write_main(
      text::result("sum") + own_rank() + text::set("sum", "0") +
      text::let("sends", "equal", {"r", "1"}) +
      text::if_else("sends",
                    text::scope(op("link_open", ends + "to: '0'") +
                                text::let("x", "range", {"0", count}) + text::send("end", {"x"})),
                    text::scope(op("link_open", ends + "from: '1'") + text::recv("end", {"x"}) +
                                text::let("sum", "reduce_sum", {"x"}))));
  const Ended ended = sluice_on_ranks(scratch_, 2, {"run", "p.pbtxt"});
  EXPECT_EQ(ended.out,
            "sum = " + std::to_string(std::stoll(count) * (std::stoll(count) - 1) / 2) + "\n")
      << ended.err;
}

}  // namespace
}  // namespace sluice
