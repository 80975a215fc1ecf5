// Which of the host's channels a failure closes, and which it leaves alone.
#include "executor/fixture.h"
#include "sluice/channel.h"
#include "support/source.h"

namespace sluice::text {
namespace {

class LeftUnservedTest : public OnWorkers {
 protected:
  static bool stays_open(const Channel& channel) {
    return channel.send({0}, Seconds(0)) == Channel::Status::kOk;
  }

  const Channel numbers_{{DType::kInt64}, 8};
  const Channel asks_{{Type::channel({DType::kInt64})}, 8};
};
INSTANTIATE_TEST_SUITE_P(Workers, LeftUnservedTest, testing::Values(1, 2, 4));

TEST_P(LeftUnservedTest, AChannelIsClosedWhateverComesBetweenTheBranchAndItsFailure) {
  for (const std::string ending :
       {"sleep(1 ms); fail()", "reject()", "if len(keep) == 0 { sleep(1 ms) }; fail()"}) {
    const Channel out({DType::kInt64}, 2);
    const Channel keep({DType::kInt64});
    sluice::Run run = executor_.start(from_source(R"(
        func reject() { sleep(1 ms); fail() }
        func main(out, keep channel<INT64>, bad BOOL = true) {
          go { _ = scope { out <- 1; if bad { )" + ending +
                                                  R"( }; close(out) } }
          <-keep
        })"),
                                      {{"out", out}, {"keep", keep}});
    EXPECT_TRUE(out.recv());
    EXPECT_EQ(out.recv().status, Channel::Status::kClosed) << ending;
  }
}

TEST_P(LeftUnservedTest, AReplyThatWasAcknowledgedAndQueuedIsClosedWithTheRun) {
  asks_.send({numbers_});
  EXPECT_THROW(executor_.run(from_source(R"(
      func main(asks channel<channel<INT64>>, bad BOOL = true) {
        queue = make(channel<channel<INT64>>, 1)
        reply = <-asks; reply <- 1; queue <- reply
        if bad { fail() }
        (<-queue) <- 2
      })"),
                             {{"asks", asks_}}),
               RunError);
  EXPECT_FALSE(stays_open(numbers_));
}

TEST_P(LeftUnservedTest, AChannelThatTheScopesOwnerKeepsStaysOpen) {
  numbers_.send({-1});
  executor_.run(from_source(R"(func main(in channel<INT64>) {
    for range 1 { x = <-in; _ = scope { if x < 0 { fail() } } }
    sleep(20 ms)
  })"),
                {{"in", numbers_}});
  EXPECT_TRUE(stays_open(numbers_));
}

TEST_P(LeftUnservedTest, ARunThatEndsWellLeavesOpenWhatItReturnsOrHasAnsweredLast) {
  for (const char* body :
       {"(c channel<INT64>) { c = <-asks; <-asks }", "{ <-asks; reply = <-asks; reply <- 1 }"}) {
    asks_.send({numbers_});
    asks_.send({numbers_});
    executor_.run(from_source("func main(asks channel<channel<INT64>>) " + std::string(body)),
                  {{"asks", asks_}});
    EXPECT_TRUE(stays_open(numbers_)) << body;
  }
}

}  // namespace
}  // namespace sluice::text
