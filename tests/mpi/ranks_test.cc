#include "mpi/ranks.h"

#include <array>
#include <cmath>
#include <numeric>

#include "sluice/channel.h"
#include "sluice/ops.h"
#include "sluice/stream.h"

namespace sluice {
namespace {

const std::vector<Type> kOneNumber{DType::kInt64};

// Links from each rank to the next, and from the last to the first.
struct Ring {
  Ring(Builder& b, const std::vector<Type>& elements, const Operand& capacity = 4)
      : out(link_to(b, "ring", (rank(b) + 1) % rank_count(b), elements, capacity)),
        in(link_from(b, "ring", (rank(b) + rank_count(b) - 1) % rank_count(b), elements,
                     capacity)) {}

  Var out;
  Var in;
};

void on_rank(Builder& b, int which, const Function& body) { b.if_else(rank(b) == which, body); }

TEST_F(Ranks, LinkKeepsOrderAndCloseTravelsInEachOfItsOpenings) {
  on_each_rank(
      [](OneRank& here) {
        const Results results = here.run([](Builder& b) {
          Var in_order = b.var(0);
          b.repeat(3, [&](Var epoch) {
            const Ring ring(b, kOneNumber, 8);
            b.go([&] {
              b.repeat(50, [&](Var i) { b.send(ring.out, {epoch * 100 + i}); });
              b.close(ring.out);
            });
            b.for_each_indexed(
                ring.in, [&](Var i, Var x) { in_order += cast<int64_t>(x == epoch * 100 + i); });
          });
          // Returning would cancel a sender that has not finished.
          barrier(b, "all received");
          b.result("in_order", in_order);
        });
        EXPECT_EQ(results["in_order"].item<int64_t>(), 150);
      },
      1);
}

TEST_F(Ranks, ANarrowReductionIsRoundedOnce) {
  on_each_rank([](OneRank& here) {
    const Results results = here.run([](Builder& b) {
      // 256 + 1 is 256 again.
      b.result("sum", all_reduce("sum", cast(where(rank(b) == 0, 256, 1), DType::kBFloat16)));
    });
    EXPECT_EQ(results["sum"].tensor(), Tensor(BFloat16(255 + here.count)));
  });
}

TEST_F(Ranks, EveryKindOfValueCrossesALink) {
  const std::vector<Tensor> sent{true,
                                 uint8_t{200},
                                 -0.5F,
                                 int8_t{-3},
                                 Float16(0.1),
                                 Tensor({2}, {BFloat16(0.1), BFloat16(-7)}),
                                 std::string("a\0b", 3),
                                 Tensor({2}, std::vector<std::string>{"", std::string(5000, 'x')}),
                                 Tensor::zeros(DType::kFloat64, {0, 3})};
  on_each_rank(
      [&](OneRank& here) {
        const Results results = here.run([&](Builder& b) {
          const Var large = range(b, 0, 100'000);
          std::vector<Operand> message{large,
                                       b.apply("sequence_construct", {large, range(b, 0, 2)})};
          for (const Tensor& value : sent) message.emplace_back(b.constant(value));
          std::vector<Type> types(message.size(), DType::kBool);
          std::ranges::transform(message, types.begin(),
                                 [](const Operand& x) { return x.var().type(); });
          const Ring ring(b, types);
          b.send(ring.out, message, {.is_copy = true});
          b.result("changed", large + 1);
          b.results("got", b.recv_all(ring.in));
        });
        const auto large = results["got.0"].tensor().values<int64_t>();
        std::vector<int64_t> expected(100'000);
        std::iota(expected.begin(), expected.end(), 0);
        EXPECT_TRUE(std::ranges::equal(large, expected));
        EXPECT_EQ(results["got.1"].items()[0].tensor(), results["got.0"].tensor());
        EXPECT_EQ(to_string(results["got.1"].items()[1]), "[0, 1]");
        for (size_t i = 0; i < sent.size(); ++i) {
          EXPECT_EQ(results["got." + std::to_string(i + 2)].tensor(), sent[i]);
        }
      },
      1);
}

TEST_F(Ranks, LinkHoldsExactlyItsCapacity) {
  on_each_rank(
      [](OneRank& here) {
        const Results results = here.run([](Builder& b) {
          const Ring ring(b, kOneNumber, 3);
          Var accepted = b.var(0);
          const auto offer_ten = [&] {
            b.repeat(10, [&] {
              b.select({Case::send(ring.out, {1}, [&] { accepted += 1; }), Case::otherwise()});
              barrier(b, "arrived");
            });
          };
          offer_ten();
          b.result("unread", accepted);
          b.recv(ring.in);
          b.send(ring.out, {1});
          offer_ten();
          b.result("after_one", accepted);
          b.recv(ring.in);
        });
        EXPECT_EQ(results["unread"].item<int64_t>(), 3);
        EXPECT_EQ(results["after_one"].item<int64_t>(), 3);
      },
      1);
}

TEST_F(Ranks, RoomThatAReceiverMadeJustBeforeReturningCanBeUsed) {
  on_each_rank([](OneRank& here) {
    const auto send_nine_receive_one = [](Builder& b) {
      on_rank(b, 0, [&] {
        const Var out = link_to(b, "x", 1, {}, 8);
        b.repeat(9, [&] { b.send(out); });
      });
      on_rank(b, 1, [&] { b.recv(link_from(b, "x", 0, {}, 8)); });
    };
    EXPECT_EQ(here.failure<RunError>(send_nine_receive_one), "ok");
  });
}

TEST_F(Ranks, ReceiverThatClosesStopsTheSenderAndLosesNothing) {
  on_each_rank(
      [](OneRank& here) {
        const Results results = here.run([](Builder& b) {
          const Ring ring(b, kOneNumber, 16);
          Var sent = b.var(0);
          const Var counted = b.channel(kOneNumber);
          b.go([&] {
            Var received = b.var(0);
            b.for_each(ring.in, [&] {
              received += 1;
              b.if_else(received == 20, [&] { b.close(ring.in); });
            });
            b.send(counted, {received});
          });
          b.while_loop([&] { return b.try_send(ring.out, {1}); }, [&] { sent += 1; });
          b.results("total", all_reduce("total", {sent, b.recv(counted)}));
        });
        EXPECT_EQ(results["total.0"].item<int64_t>(), results["total.1"].item<int64_t>());
        EXPECT_GE(results["total.0"].item<int64_t>(), 20 * here.count);
      },
      1);
}

TEST_F(Ranks, SelectAndStagesWorkOnLinksWhoseSendersHaveReturned) {
  on_each_rank(
      [](OneRank& here) {
        const Results results = here.run([](Builder& b) {
          const Var out = link_to(b, "in", 0, kOneNumber);
          b.repeat(4, [&] { b.send(out, {rank(b) + 1}); });
          b.close(out);
          Var total = b.var(0);
          on_rank(b, 0, [&] {
            b.repeat(rank_count(b), [&](Var peer) {
              const Var in = link_from(b, "in", peer, kOneNumber);
              b.select({Case::recv(in, [&](Var x) { total += x; }), Case::recv(b.channel({}))});
              b.for_each(Stream::from(in).map([](Var x) { return x * 10; }, {.workers = 2}),
                         [&](Var x) { total += x; });
            });
          });
          b.result("total", total);
        });
        EXPECT_EQ(results["total"].item<int64_t>(),
                  here.me == 0 ? 31 * here.count * (here.count + 1) / 2 : 0);
      },
      1);
}

TEST_F(Ranks, CollectivesGiveEveryRankTheSameBits) {
  on_each_rank(
      [](OneRank& here) {
        const Results results = here.run([](Builder& b) {
          const Var own = rank(b) + 2;
          const Var rounded = cast<float>(range(b, 0, 40'001)) / cast<float>(own);
          b.results("sum", all_reduce("sum", {own, rounded}));
          b.result("prod", all_reduce("other", own, ReduceOp::kProd));
          b.result("min", all_reduce("other", own, ReduceOp::kMin));
          b.result("max", all_reduce("other", cast<float>(own - 2) / cast<float>(own - 2),
                                     ReduceOp::kMax));
          b.result("last", broadcast("last", range(b, 0, own), rank_count(b) - 1));
          b.results("all", all_gather("all", {own, fill(b, own, {rank(b), 2})}));
        });
        std::vector<float> sum(40'001);
        for (int i = 0; i < std::ssize(sum); ++i) {
          for (int rank = 0; rank < here.count; ++rank)
            sum[i] += static_cast<float>(i) / static_cast<float>(rank + 2);
        }
        EXPECT_EQ(results["sum.1"].tensor(), Tensor({40'001}, sum));
        std::string rest;
        for (const auto& [name, value] : results)
          rest += name == "sum.1" ? "" : to_string(value) + ";";
        EXPECT_TRUE(std::isnan(results["max"].item<float>()));
        const std::array<std::string, 3> before{"2;2;2;", "5;6;2;", "9;24;2;"};
        const std::array<std::string, 3> after{";[0, 1];[2];[];", ";[0, 1, 2];[2, 3];[[3, 3]];",
                                               ";[0, 1, 2, 3];[2, 3, 4];[[3, 3], [4, 4], [4, 4]];"};
        EXPECT_EQ(rest, before[here.count - 1] + to_string(results["max"]) + after[here.count - 1]);
      },
      1);
}

TEST_F(Ranks, CollectivesAreMatchedByNameInAnyOrder) {
  on_each_rank([](OneRank& here) {
    const Results results = here.run([](Builder& b) {
      // The other ranks reach "a" only once "b" is over, and rank 0 reaches "b" only after "a".
      const Var gate = b.channel({});
      const Var reduced = b.channel(kOneNumber, 1);
      b.go([&] {
        b.if_else(rank(b) == 0, [&] { b.send(gate); }, [&] { b.recv(gate); });
        b.send(reduced, {all_reduce("a", b.constant(1))});
      });
      on_rank(b, 0, [&] { b.recv(gate); });
      b.result("b", all_reduce("b", b.constant(100)));
      b.if_else(rank(b) != 0, [&] { b.send(gate); });
      b.result("a", b.recv(reduced));
    });
    EXPECT_EQ(results["a"].item<int64_t>(), here.count);
    EXPECT_EQ(results["b"].item<int64_t>(), 100 * here.count);
  });
}

TEST_F(Ranks, CollectiveGoesOnForTheOthersWhenItsBlockIsCancelled) {
  on_each_rank([](OneRank& here) {
    Builder b;
    const Var stop = b.param("stop", Type::channel({}));
    const Var ones = fill(b, 1, {20'000});
    b.result("sum", 0);
    on_rank(b, 0, [&] {
      b.scope(
          [&] {
            b.go([&] { all_reduce("late", ones); });
            b.recv(stop);
          },
          {.cancel = true});
    });
    barrier(b, "cancelled");
    b.if_else(rank(b) != 0, [&] { b.result("sum", reduce_sum(all_reduce("late", ones))); });
    const Channel signal({}, 1);
    auto run = here.executor.start(b.build(), {{"stop", signal}});
    while (here.me == 0 && !says(run.describe(), "waiting in all_reduce \"late\" for rank 1")) {
      ASSERT_FALSE(run.wait_for(Seconds(0.001)));
    }
    signal.send({});
    EXPECT_EQ(run.wait()["sum"].item<int64_t>(), here.me == 0 ? 0 : 20'000 * here.count);
  });
}

TEST_F(Ranks, MistakesFailEveryRankWithTheirCause) {
  const std::vector<std::pair<std::string, std::function<void(Builder&)>>> cases{
      {"all_reduce SUM of INT64[1]",
       [](Builder& b) { all_reduce("x", range(b, 0, cast<int64_t>(rank(b) > 0))); }},
      {"broadcast from rank 1 of INT64",
       [](Builder& b) { broadcast("x", rank(b), cast<int64_t>(rank(b) > 0)); }},
      {"has barrier",
       [](Builder& b) {
         b.if_else(rank(b) == 0, [&] { barrier(b, "x"); }, [&] { all_gather("x", rank(b)); });
       }},
      {"the ends of link \"ring\" disagree: its capacity",
       [](Builder& b) { b.recv(Ring(b, {}, rank(b) + 1).in); }},
      {"cannot open link \"x\": there is no rank 3", [](Builder& b) { link_to(b, "x", 3, {}); }},
      {"a link is always buffered", [](Builder& b) { link_to(b, "x", 0, {}, rank(b) * 0); }},
      {"cannot receive from the sending end of link \"ring\"",
       [](Builder& b) { b.recv(Ring(b, {}).out); }},
      {"cannot send on the receiving end",
       [](Builder& b) { b.select({Case::send(Ring(b, {}).in, {})}); }},
      {"waits in vain for link \"x\" from rank 1, which has ended",
       [](Builder& b) { on_rank(b, 0, [&] { b.recv(link_from(b, "x", 1, {})); }); }},
      {"waits in vain for rank 1, which has ended",
       [](Builder& b) { b.if_else(rank(b) != 1, [&] { barrier(b, "x"); }); }},
  };
  on_each_rank([&](OneRank& here) {
    for (const auto& [cause, build] : cases)
      EXPECT_TRUE(says(here.failure<RunError>(build), cause));
  });
}

TEST_F(Ranks, FailureOrLocalDeadlockOnOneRankEndsBusyAndReturnedOnes) {
  on_each_rank([](OneRank& here) {
    const std::string prefix =
        "rank " + std::to_string(here.me) + (here.me == 1 ? ": " : ": error: stopped by rank 1: ");
    const std::string failure = here.failure<RunError>([](Builder& b) {
      on_rank(b, 1, [&] { b.fail("broken"); });
      on_rank(b, 0, [&] { b.loop([] {}); });
    });
    EXPECT_TRUE(failure.starts_with(prefix) && failure.ends_with("broken")) << failure;
    const std::string deadlock = here.failure<Deadlock>([](Builder& b) {
      on_rank(b, 1, [&] { b.recv(b.channel({})); });
      barrier(b, "never");
    });
    EXPECT_TRUE(deadlock.starts_with(prefix) && says(deadlock, "can never end")) << deadlock;
  });
}

TEST_F(Ranks, LocalDeadlockIsNotBlamedOnARankThatAnotherBlockWaitsFor) {
  on_each_rank([](OneRank& here) {
    const std::string deadlock = here.failure<Deadlock>([](Builder& b) {
      on_rank(b, 0, [&] {
        b.go([&] { b.recv(link_from(b, "x", 1, {})); });
        b.recv(b.channel({}));
      });
    });
    EXPECT_TRUE(says(deadlock, "can never end"));
  });
}

TEST_F(Ranks, CancellingARankThatHasReturnedEndsTheOthers) {
  on_each_rank([](OneRank& here) {
    Builder b;
    on_rank(b, 0, [&] { b.sleep(1e9); });
    auto run = here.executor.start(b.build());
    if (here.me == 1) {
      // Only here is the first run sure not to have ended.
      EXPECT_TRUE(says(outcome_of([&] { here.executor.run(b.build()); }), "one run at a time"));
      while (run.describe() != "no block is running") std::this_thread::yield();
      run.cancel();
    }
    EXPECT_TRUE(says(outcome_of<Cancelled>([&] { run.wait(); }), "rank 1"));
  });
}

TEST_F(Ranks, TimeoutOnOneRankSaysOnEachWhomItWaitsFor) {
  on_each_rank([](OneRank& here) {
    const auto wait_for_previous = [](Builder& b) {
      const Ring ring(b, {});
      b.recv(ring.in);
      b.send(ring.out);
    };
    const std::string awaited =
        "(link \"ring\" from rank " + std::to_string((here.me + here.count - 1) % here.count);
    // On a loaded machine a short timeout may pass before the blocks have come to wait.
    for (Seconds limit(0.05);; limit *= 2) {
      const std::string report = here.failure<TimedOut>(
          wait_for_previous, {.timeout = here.me == 0 ? std::optional(limit) : std::nullopt});
      const bool shown = says(report, awaited);
      const Results missing = here.run(
          [&](Builder& b) { b.result("any", all_reduce("x", b.param("own", 0), ReduceOp::kMax)); },
          {}, {{"own", int64_t{!shown}}});
      if (missing["any"].item<int64_t>() == 0) break;
      ASSERT_LT(limit.count(), 10) << report;
    }
  });
}

TEST_F(Ranks, NothingRunsUnlessAllRanksAgreeToStart) {
  on_each_rank([](OneRank& here) {
    const auto refused = [](Builder& b) { b.fail("it ran"); };
    EXPECT_TRUE(
        says(here.failure<InvalidProgram>([&](Builder& b) { b.fail(here.me == 1 ? "a" : "b"); }),
             "rank 0 and rank 1 were given different programs"));
    EXPECT_TRUE(says(here.failure<InvalidInput>(refused, {.seed = here.me == 1 ? 5U : 0U}),
                     "different seeds"));
    EXPECT_TRUE(says(here.failure<InvalidInput>(refused, {.checkpoint = {.folder = "unused"}}),
                     "ranks cannot be checkpointed"));
    EXPECT_TRUE(
        says(here.failure<InvalidInput>(refused, {.replay = "s1"}), "ranks cannot be replayed"));
    const std::string message = outcome_of<InvalidInput>([&] {
      if (here.me == 1) here.ranks.refuse_run(std::make_exception_ptr(InvalidInput("no data")));
      here.run(refused);
    });
    EXPECT_TRUE(says(message, "rank 1: no data"));
  });
}

using SlowRanks = Ranks;

TEST_F(SlowRanks, WaitOnAnEndThatACancelledScopeHeldFailsTheRun) {
  on_each_rank(
      [](OneRank& here) {
        const std::string failure = here.failure<RunError>([](Builder& b) {
          on_rank(b, 1, [&] {
            b.scope(
                [&] {
                  const Var out = link_to(b, "x", 0, {});
                  b.go([&] { b.loop([&] { b.send(out); }); });
                },
                {.cancel = true});
          });
          on_rank(b, 0, [&] { b.for_each(link_from(b, "x", 1, {}), [] {}); });
          barrier(b, "end");
        });
        EXPECT_TRUE(says(failure, "from rank 1, which let go of its end without closing it"));
      },
      3);
}

}  // namespace
}  // namespace sluice
