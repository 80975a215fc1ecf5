// What holds for every pipeline: its randomness, its failures, its memory and how it stops.

#include <atomic>
#include <filesystem>
#include <set>

#include "support/streams.h"
#include "support/usage.h"

namespace sluice::streams {
namespace {

size_t distinct(const Ints& values) { return std::set(values.begin(), values.end()).size(); }

// Uses every stage that keeps order.
Stream through_ordered_stages(const Stream& source, const Operand& workers) {
  const auto same = [](Var x) { return x; };
  const Stream regrouped = source.map(same, {.workers = workers})
                               .filter([](Var x) { return x >= 0; })
                               .shuffle(8)
                               .batch(4)
                               .prefetch(2)
                               .unbatch();
  return regrouped.take(INT64_MAX);
}

TEST(RandomnessTest, EachEpochHasEverySampleOnceInANewOrder) {
  for (const int source : {0, 1, 2}) {
    Builder b;
    const Var data = ids(b, 50);
    const Stream stream = source == 0   ? batches({data}, {.size = 8, .shuffle = true})
                          : source == 1 ? rows({data}, {.shuffle = true})
                                        : through_ordered_stages(rows({data}), 3);
    const Record record(b, stream.types()[0]);
    record.add_all(stream);
    record.add_all(stream);
    b.repeat(2, [&] { b.repeat(2, [&] { record.add_all(stream); }); });
    record.finish();
    const std::vector<Ints> epochs = by_epoch(flattened(run(b.build())["items"]), 6);
    for (const Ints& epoch : epochs) EXPECT_EQ(sorted(epoch), ints_from(0, 50));
    EXPECT_EQ(std::set(epochs.begin(), epochs.end()).size(), 6);
  }
}

TEST(RandomnessTest, AnExplicitEpochRepeatsItsOrderAndItsNoiseAnywhere) {
  Builder b;
  const Stream stream =
      rows({ids(b, 20)}, {.shuffle = true}).shuffle(4).map([&](Var x) { return x + noise(b); });
  const Record record(b, DType::kInt64);
  b.repeat(2, [&](Var epoch) { record.add_all(stream.at_epoch(epoch)); });
  record.add_all(stream.at_epoch(1));
  record.finish();
  const std::vector<Ints> epochs = by_epoch(flattened(run(b.build())["items"]), 3);
  EXPECT_NE(epochs[0], epochs[1]);
  EXPECT_EQ(epochs[1], epochs[2]);
}

TEST(RandomnessTest, FourWorkersGiveSixtyFourZerosNewNoiseEachEpochAndTheSameOnARerun) {
  const auto noisy = [](int workers, uint64_t seed) {
    Builder b;
    const Stream stream =
        rows({ids(b, 64) * 0}).map([&](Var x) { return x + noise(b); }, {.workers = workers});
    return flattened(run(collecting(b, stream, 2), {}, 2, seed)["items"]);
  };
  const Ints first = noisy(4, 7);
  EXPECT_EQ(distinct(first), 128);
  EXPECT_EQ(noisy(4, 7), first);
  EXPECT_EQ(noisy(1, 7), first);
  EXPECT_NE(noisy(4, 8), first);
}

TEST(RandomnessTest, NoiseFollowsTheSampleThroughStagesThatChangeTheOrder) {
  Builder b;
  const MapOptions unordered{.workers = b.param("workers", 1), .ordered = false};
  const Stream half = batches({ids(b, 100)}, {.size = 7}).unbatch();
  const Stream stream = merge({half, half})
                            .map([](Var x) { return x; }, unordered)
                            .map([&](Var x) { return x + noise(b); }, unordered);
  const Program program = collecting(b, stream);
  const Ints alone = sorted(flattened(run(program, {}, 1)["items"]));
  EXPECT_EQ(distinct(alone), 200);
  EXPECT_EQ(sorted(flattened(run(program, {{"workers", 5}})["items"])), alone);
}

TEST(RandomnessTest, EachRandomOpOfAStageAndEachTurnOfItsLoopsDrawsAnew) {
  Builder b;
  const Stream source = Stream::generate(b, {DType::kInt64}, [&](const Stream::Yield& yield) {
    b.repeat(5, [&] { yield({noise(b)}); });
  });
  const auto draw_more = [&](Var x) {
    const Var all = b.var(apply("sequence_construct", {x, noise(b), noise(b)}));
    b.repeat(2, [&] { apply_to({all}, "sequence_insert", {all, noise(b)}); });
    return apply("concat_from_sequence", {all}, {{"new_axis", 1}});
  };
  EXPECT_EQ(distinct(collected(b, source.map(draw_more), 2)), 50);
}

TEST(RandomnessTest, MapRowsKeepsRowsInPlaceAndGivesEachItsOwnNoiseOnAnyWorkers) {
  Builder b;
  const auto with_noise = [&](Var x, Var y) { return apply("concat", {x + y, x * 0 + noise(b)}); };
  const Var column = apply("unsqueeze", {ids(b, 20)}, {{"axes", 1}});
  const Stream stream = batches({column, column * 2}, {.size = 8})
                            .map([&](Var x, Var y) { return map_rows({x, y}, with_noise); },
                                 {.workers = b.param("workers", 1)});
  const Program program = collecting(b, stream, 2);
  const Ints pairs = flattened(run(program)["items"]);
  ASSERT_EQ(pairs.size(), 80);
  for (int64_t i = 0; i < 40; ++i) EXPECT_EQ(pairs[2 * i], i % 20 * 3);
  EXPECT_EQ(distinct(pairs), 20 + 40);
  EXPECT_EQ(flattened(run(program, {{"workers", 3}})["items"]), pairs);
}

TEST(RandomnessTest, ACalledBlockThatWouldDrawTheSameForEveryItemIsRefused) {
  Builder b;
  b.block("draw", [&] { b.result("x", noise(b)); });
  b.block("outer", [&] { b.result("x", b.call("draw")[0]); });
  const Stream stream = rows({ids(b, 3)}).map([&](Var) { return b.call("outer"); });
  EXPECT_THROWS_WITH(InvalidProgram, collecting(b, stream), "the same numbers for every item");
}

TEST(RandomnessTest, ShufflingAugmentingAndTrainingGiveTheSameBitsOnAnyWorkers) {
  Builder b;
  const auto as_float = [](const Var& x) { return apply("cast", {x}, {{"to", DType::kFloat32}}); };
  const auto augment = [&](Var x) { return as_float(x) / 90 + as_float(noise(b)) * 0x1p-56; };
  const Stream stream = rows({ids(b, 90)}, {.shuffle = true})
                            .map(augment, {.workers = b.param("workers", 1)})
                            .shuffle(10)
                            .batch(16);
  const Var weight = b.var(0.0);
  const Record record(b, stream.types()[0]);
  b.repeat(3, [&] {
    b.for_each(stream, [&](Var x) {
      const Var error = weight * x - 2 * x;
      weight.assign(weight - 0.1 * gradients(apply("reduce_mean", {error * error}), {weight})[0]);
      record.add(x);
    });
  });
  record.finish();
  b.result("weight", weight);
  const Program program = Program::parse(b.build().serialize());
  const Results alone = run(program, {}, 1);
  EXPECT_GT(alone["weight"].item<float>(), 1);
  for (const int workers : {2, 7}) {
    const Results many = run(program, {{"workers", workers}}, workers);
    EXPECT_EQ(many["weight"].tensor(), alone["weight"].tensor());
    EXPECT_TRUE(std::ranges::equal(
        many["items"].items(), alone["items"].items(),
        [](const Value& x, const Value& y) { return x.tensor() == y.tensor(); }));
  }
}

TEST(StageFailureTest, AFailureOnItemFiveNamesStageAndCauseAndIsNeverTheEndOfTheData) {
  std::atomic<int> ends = 0;
  Builder b(rejecting().add("note_end", [&] { ++ends; }));
  const MapOptions options{.workers = b.param("workers", 1), .name = "decode"};
  const Stream decoded =
      rows({ids(b, 10)}).map([](Var x) { return apply("reject", {x, 5}); }, options);
  b.for_each(merge({zip({through_ordered_stages(decoded, 2)})}), [] {});
  b.apply_all("note_end");
  const Program program = b.build();
  for (int round = 0; round < 30; ++round) {
    const std::string message =
        outcome_of<RunError>([&] { run(program, {{"workers", 1 + round % 3}}); });
    EXPECT_THAT(message, testing::HasSubstr("\"decode\""));
    EXPECT_THAT(message, testing::HasSubstr("item 5 is damaged"));
  }
  EXPECT_EQ(ends, 0);
}

TEST(StageFailureTest, DamagedItemsAreSkippedAndCountedWhereverTheFunctionFails) {
  Builder library(rejecting());
  library.result("y", apply("reject", {library.param("x", DType::kInt64), 7}));
  const Program included = library.build();

  Builder b;
  b.include("included", included);
  b.block("check", [&] { b.result("y", apply("reject", {b.param("x", DType::kInt64), 5})); });
  b.block("pair", [&] { b.param("x", Type(DType::kInt64, {2})); });
  const auto decode = [&](Var x) {
    b.repeat(3, [&](Var turn) { apply("reject", {x, turn}); });
    b.if_else(x == 4, [&] { b.fail("four is damaged"); });
    b.if_else(x == 8, [&] { b.call("pair", {ids(b, x)}); });
    b.if_else(x == 9, [&] { b.var(0, Type(DType::kInt64, {2})).assign(ids(b, x)); });
    return b.call("included", {b.call("check", {x})[0]})[0];
  };
  const Var skipped = b.var(0);
  const Stream stream =
      rows({ids(b, 12)}).map(decode, {.workers = b.param("workers", 1), .skipped = skipped});
  collecting(b, stream.batch(3), 2);
  b.result("skipped", skipped);
  const Program program = b.build();
  for (const int workers : {1, 3}) {
    const Results results = run(program, {{"workers", workers}});
    EXPECT_EQ(flattened(results["items"]), (Ints{3, 6, 10, 11, 3, 6, 10, 11}));
    EXPECT_EQ(results["skipped"].item<int64_t>(), 16);
  }
}

TEST(StageFailureTest, EachMapCountsItsOwnSkipsAlsoWhenTheLoopEndsEarly) {
  Builder b(rejecting());
  const Var odd = b.var(0);
  const Var two = b.var(0);
  const Stream stream =
      rows({ids(b, 8)})
          .map([](Var x) { return x + apply("reject", {x % 2, 1}); }, {.skipped = odd})
          .map([](Var x) { return apply("reject", {x, 2}); }, {.skipped = two});
  b.for_each(stream, [&](Var x) { b.if_else(x == 6, [&] { b.break_loop(); }); });
  b.results("skipped", {odd, two});
  const Results results = run(b.build());
  // Whether item 7 was reached depends on how far the stages had read ahead.
  EXPECT_THAT(results["skipped.0"].item<int64_t>(), testing::AnyOf(3, 4));
  EXPECT_EQ(results["skipped.1"].item<int64_t>(), 1);
}

// A deadlock is reported only once every block waits, so it shows that all the stages filled up.
TEST(StageLifeTest, AnEndlessSourceWaitsForAConsumerThatDoes) {
  std::atomic<int> made = 0;
  Builder b(Kernels().add("count", [&] { return int64_t{++made}; }));
  const Stream source = endless(b).map([&](Var) { return b.apply("count"); });
  merge({zip({through_ordered_stages(source, 3)})}).broadcast(1, [&](const auto& copies) {
    b.for_each(copies[0], [&] { b.recv(b.channel({})); });
  });
  EXPECT_THROW(run(b.build()), Deadlock);
  EXPECT_GT(made, 0);
  EXPECT_LT(made, 1000);
}

TEST(StageLifeTest, ALoopWaitsForTheBlocksThatItsBodyStarts) {
  Builder b;
  const Var done = b.channel({DType::kInt64}, 10);
  b.for_each(rows({ids(b, 10)}), [&](Var x) {
    b.go([&] {
      b.repeat(10000, [] {});
      b.send(done, {x});
    });
  });
  b.close(done);
  EXPECT_EQ(sorted(collected(b, Stream::from(done))), ints_from(0, 10));
}

TEST(StageLifeTest, StoppingAfterThreeBatchesAThousandTimesLeavesNothingBehind) {
  std::atomic<int64_t> live = 0;
  std::atomic<int64_t> left_alive = 0;
  std::vector<ProcessUsage> usage;
  static const int64_t kSample = 1;
  const auto sample = [&] {
    ++live;
    return Tensor::borrow(DType::kInt64, {1}, &kSample, [&] { --live; });
  };
  const auto measure = [&](int64_t turn) {
    left_alive += live;
    if (turn != 99 && turn != 999) return;
    usage.push_back(ProcessUsage::now());
  };
  Builder b(Kernels()
                .add("sample", sample, {.results = {Type(DType::kInt64, {1})}})
                .add("measure", measure));
  const Stream stream =
      endless(b).map([&](Var) { return b.apply("sample"); }, {.workers = 2}).batch(2).prefetch(2);
  b.repeat(1000, [&](Var turn) {
    const Var seen = b.var(0);
    b.if_else(
        turn % 2 == 0, [&] { b.for_each(stream.take(3), [] {}); },
        [&] {
          b.for_each(stream, [&] {
            seen.assign(seen + 1);
            b.if_else(seen == 3, [&] { b.break_loop(); });
          });
        });
    apply_all("measure", {turn});
  });
  run(b.build());
  EXPECT_EQ(left_alive, 0);
  ASSERT_EQ(usage.size(), 2);
  EXPECT_LE(usage[1].threads, usage[0].threads);
  EXPECT_EQ(usage[1].descriptors, usage[0].descriptors);
  EXPECT_LT(usage[1].heap_bytes - usage[0].heap_bytes, 200'000);
}

}  // namespace
}  // namespace sluice::streams
