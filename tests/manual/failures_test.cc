#include <string>
#include <string_view>
#include <vector>

#include "manual/example.h"

namespace sluice {
namespace {

TEST_F(Example, FailuresTryScopeRepliesWithTheValueOrTheError) {
  Builder b;
  const Var request = b.param("request", "21");
  const Var replies = b.channel({DType::kBool, DType::kString, DType::kFloat64}, 1);
#include "failures/try_scope.inc"
  const std::vector<Var> reply = b.recv_all(replies);
  b.result("ok", reply[0]);
  b.result("error", reply[1]);
  b.result("value", reply[2]);
  const Program program = b.build();

  Executor executor({.log_level = LogLevel::kError});
  const Results good = executor.run(program);
  EXPECT_TRUE(good["ok"].item<bool>());
  EXPECT_EQ(good["value"].item<double>(), 42);

  const Results bad = executor.run(program, {{"request", "many"}});
  EXPECT_FALSE(bad["ok"].item<bool>());
  EXPECT_THAT(bad["error"].item<std::string>(), testing::HasSubstr("is not a number"));
  EXPECT_EQ(bad["value"].item<double>(), 0);
}

TEST_F(Example, FailuresSuperviseRestartsUntilTheBodySucceeds) {
  Builder b;
#include "failures/supervise.inc"
  std::string printed;
  Executor({.log_level = LogLevel::kError})
      .run(b.build(), {}, {.on_print = [&](std::string_view line) { printed += line; }});
  EXPECT_EQ(printed, "connected after restarts: 2");
}

}  // namespace
}  // namespace sluice
