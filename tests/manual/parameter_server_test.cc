// The examples of docs/parameter-server.md.
#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, ParameterServerSavesATrainedRowForEachKey) {
  Builder b;
  const Var keys = range(b, 0, 12) % 3;
  const Stream train = batches({keys, keys % 2}, {.size = 4});
  const nn::Linear model(b, 16, 2);
#include "parameter-server/train.inc"
  Executor().run(b.build());
  const std::string table = file_bytes("table.txt");
  EXPECT_EQ(std::ranges::count(table, '\n'), 3);
  // The key, the slot, the unseen days, the delta score and the shows.
  EXPECT_THAT(table, testing::ContainsRegex("^0 0 0 0.4[0-9]* 4 "));
}

// Without mpirun, this runs as rank 0 of 1.
TEST_F(Example, ParameterServerAcrossRanksIsSavedByTheFirst) {
  Builder b;
  const SparseAccessor accessor;
  const Var keys = range(b, 0, 12) % 3;
  const Stream own_batches = batches({keys, keys % 2}, {.size = 4});
  const auto train_step = [](const ParameterServer& server, Var ids, Var labels) {
    server.push(ids, {.clicks = labels});
  };
#include "parameter-server/across_ranks.inc"
  Executor().run(b.build());
  EXPECT_EQ(std::ranges::count(file_bytes("table.txt"), '\n'), 3);
}

}  // namespace
}  // namespace sluice
