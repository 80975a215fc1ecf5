// What each stage gives, and what it refuses.
#include "sluice/channel.h"
#include "support/streams.h"

namespace sluice::streams {
namespace {

TEST(BatchesTest, TheLastBatchIsShortOrDroppedButNeverEmptyOrPadded) {
  for (const bool from_rows : {false, true}) {
    for (const LastBatch last : {LastBatch::kKeep, LastBatch::kDrop}) {
      Builder b;
      const Var data = ids(b, b.param("rows", 0));
      const Program program =
          collecting(b, from_rows ? rows({data}).batch(16, last)
                                  : batches({data}, {.size = 16, .last = last}));
      const bool kept = last == LastBatch::kKeep;
      const Value odd = run(program, {{"rows", 42}})["items"];
      EXPECT_EQ(sizes_of(odd), (kept ? Ints{16, 16, 10} : Ints{16, 16}));
      EXPECT_EQ(flattened(odd), ints_from(0, kept ? 42 : 32));
      EXPECT_EQ(sizes_of(run(program, {{"rows", 32}})["items"]), (Ints{16, 16}));
      EXPECT_EQ(sizes_of(run(program, {{"rows", 0}})["items"]), Ints{});
    }
  }
}

TEST(BatchesTest, AMeanWeightedByRowsIsTheMeanOfTheData) {
  Builder b;
  const Var data = apply("cast", {ids(b, 42)}, {{"to", DType::kFloat64}});
  const Var total = b.var(0, DType::kFloat64);
  const Var seen = b.var(0, DType::kFloat64);
  b.for_each(batches({data}, {.size = 16, .shuffle = true}), [&](Var x) {
    const Var count = apply("cast", {apply("row_count", {x})}, {{"to", DType::kFloat64}});
    total.assign(total + apply("reduce_mean", {x}) * count);
    seen.assign(seen + count);
  });
  b.result("mean", total / seen);
  EXPECT_NEAR(run(b.build())["mean"].item<double>(), 20.5, 1e-12);
}

TEST(BatchesTest, AShuffleKeepsTheRowsOfSeveralTensorsTogether) {
  Builder b;
  const Var x = ids(b, 50);
  const Stream pairs = batches({x, x * 3}, {.size = 8, .shuffle = true});
  EXPECT_EQ(collected(b, pairs.map([](Var x, Var y) { return y - 3 * x; })), Ints(50, 0));
}

TEST(BatchesTest, ShardsThatShuffleOnTheirOwnStillGiveEachRowOnce) {
  Builder b;
  const Var data = ids(b, 23);
  const Var shards = b.param("shards", 1);
  const Record record(b, Type(DType::kInt64, {-1}));
  b.repeat(shards, [&](Var shard) {
    record.add_all(batches({data}, {.size = 4, .shuffle = true, .shard = {shard, shards}}));
  });
  record.finish();
  const Program program = b.build();
  for (const int count : {1, 3, 30}) {
    EXPECT_EQ(sorted(flattened(run(program, {{"shards", count}})["items"])), ints_from(0, 23));
  }
}

TEST(BatchesTest, TensorsWithDifferentRowCountsFailTheRun) {
  Builder b;
  const Program program = collecting(b, batches({ids(b, 5), ids(b, b.param("n", 4))}, {.size = 2}));
  EXPECT_THROWS_WITH(RunError, run(program), "one tensor has 5 rows but another has 4");
}

TEST(BatchesTest, EachBatchThatTheReceiverKeepsHasTheValueItWasSentWith) {
  Builder b;
  const Type type(DType::kInt64, {100});
  const Stream reusing = Stream::generate(b, {type}, [&](const Stream::Yield& yield) {
    const Var buffer = b.var(ids(b, 100));
    b.repeat(20, [&] {
      yield({buffer});
      buffer.assign(buffer + 100);
    });
  });
  EXPECT_EQ(collected(b, reusing.prefetch(4)), ints_from(0, 2000));
}

TEST(StagesTest, MapKeepsOrderOnAnyNumberOfWorkersAndUnorderedLosesNothing) {
  for (const bool ordered : {true, false}) {
    Builder b;
    const Var offset = b.constant(1000);
    const MapOptions options{.workers = b.param("workers", 1), .ordered = ordered};
    const Program program =
        collecting(b, rows({ids(b, 301)}).map([&](Var x) { return x + offset; }, options));
    for (const int workers : {1, 2, 7, 400}) {
      const Ints items = flattened(run(program, {{"workers", workers}})["items"]);
      EXPECT_EQ(ordered ? items : sorted(items), ints_from(1000, 1301)) << workers;
    }
  }
}

TEST(StagesTest, AnUnorderedMapLetsItemsPassOneThatIsStuck) {
  Builder b;
  const Var gate = b.channel({});
  const auto hold_first = [&](Var x) {
    b.if_else(x == 0, [&] { b.try_recv(gate); });
    return x;
  };
  const Record record(b, DType::kInt64);
  b.for_each(rows({ids(b, 5)}).map(hold_first, {.workers = 2, .ordered = false}), [&](Var x) {
    record.add(x);
    b.if_else(x == 4, [&] { b.close(gate); });
  });
  record.finish();
  EXPECT_EQ(flattened(run(b.build())["items"]), (Ints{1, 2, 3, 4, 0}));
}

TEST(StagesTest, TheWorkersOfAnOrderedMapRunAtOnce) {
  Builder b;
  const Var meeting = b.channel({});
  const auto meet = [&](Var x) {
    b.if_else(x % 2 == 0, [&] { b.recv(meeting); }, [&] { b.send(meeting); });
    return x;
  };
  EXPECT_EQ(collected(b, rows({ids(b, 6)}).map(meet, {.workers = 2})), ints_from(0, 6));
}

TEST(StagesTest, FilterKeepsWhatItsFunctionAccepts) {
  Builder b;
  EXPECT_EQ(collected(b, rows({ids(b, 10)}).filter([](Var x) { return x % 3 == 0; })),
            (Ints{0, 3, 6, 9}));
}

TEST(StagesTest, UnbatchUndoesBatch) {
  Builder b;
  const Value items =
      run(collecting(b, rows({ids(b, 11)}).batch(2).batch(5, LastBatch::kDrop).unbatch()))["items"];
  EXPECT_EQ(sizes_of(items), Ints(5, 2));
  EXPECT_EQ(flattened(items), ints_from(0, 10));
}

TEST(StagesTest, ItemsOfDifferentShapesDoNotBatch) {
  Builder b;
  const Stream ragged = rows({ids(b, 4)}).map([&](Var n) { return ids(b, n); });
  EXPECT_THROWS_WITH(RunError, collected(b, ragged.batch(2)), "\"batch\"");
}

TEST(StagesTest, AShuffleBufferGivesEachItemOnceAndNoneEarlierThanItsSizeAllows) {
  Builder b;
  const Program program = collecting(b, rows({ids(b, 100)}).shuffle(b.param("size", 1)));
  for (const int size : {1, 10, 100, 1000}) {
    const Ints items = flattened(run(program, {{"size", size}})["items"]);
    EXPECT_EQ(sorted(items), ints_from(0, 100));
    EXPECT_EQ(items == sorted(items), size == 1);
    for (int64_t i = 0; i < 100; ++i) EXPECT_LT(items[i], i + size);
  }
}

TEST(StagesTest, TakeEndsAtItsCountOrWithItsSource) {
  Builder b;
  const Program program = collecting(b, endless(b).take(5).take(b.param("count", 0)), 2);
  EXPECT_EQ(flattened(run(program)["items"]), Ints{});
  EXPECT_EQ(flattened(run(program, {{"count", 2}})["items"]), (Ints{0, 1, 0, 1}));
  EXPECT_EQ(flattened(run(program, {{"count", 9}})["items"]).size(), 10);
}

TEST(StagesTest, PrefetchLetsTheSourceRunAhead) {
  Builder b;
  const Var finished = b.channel({});
  const Stream source = Stream::generate(b, {DType::kInt64}, [&](const Stream::Yield& yield) {
    b.repeat(500, [&](Var turn) { yield({turn}); });
    b.close(finished);
  });
  const Record record(b, DType::kInt64);
  b.for_each(source.prefetch(b.param("ahead", 500)), [&](Var x) {
    b.try_recv(finished);
    record.add(x);
  });
  record.finish();
  const Program program = b.build();
  EXPECT_EQ(flattened(run(program)["items"]), ints_from(0, 500));
  EXPECT_THROW(run(program, {{"ahead", 1}}), Deadlock);
}

TEST(StagesTest, ZipPairsItemsAndEndsWithTheShortest) {
  Builder b;
  const Stream sums =
      zip({endless(b), rows({ids(b, 4) * 10, ids(b, 4) * 100})}).map([](Var x, Var y, Var z) {
        return x + y + z;
      });
  EXPECT_EQ(collected(b, sums), (Ints{0, 111, 222, 333}));
}

TEST(StagesTest, ThreeMergedReadersGiveEachIdOnceAndEndAfterTheLast) {
  Builder b;
  const Var data = ids(b, 100);
  const auto reader = [&](int index) { return rows({data}, {.shard = {index, 3}}); };
  const Ints all = collected(b, merge({reader(0), reader(1), reader(2)}), 2);
  ASSERT_EQ(all.size(), 200);
  for (const Ints& epoch : by_epoch(all, 2)) EXPECT_EQ(sorted(epoch), ints_from(0, 100));
}

TEST(StagesTest, AGeneratorEndsAfterTheBlocksThatItStartsEvenIfItReturnsEarly) {
  Builder b;
  const Stream readers = Stream::generate(b, {DType::kInt64}, [&](const Stream::Yield& yield) {
    b.repeat(4, [&](Var reader) {
      b.go([&] { b.repeat(25, [&](Var turn) { yield({turn * 4 + reader}); }); });
    });
    b.return_now();
  });
  EXPECT_EQ(sorted(collected(b, readers)), ints_from(0, 100));
}

TEST(StagesTest, AStreamTakesWhatTheHostSends) {
  Builder b;
  const Channel input({DType::kInt64});
  const Program program = collecting(b, Stream::from(b.param("input", input.type())).batch(2));
  Executor executor;
  sluice::Run running = executor.start(program, {{"input", input}});
  for (int64_t i = 0; i < 5; ++i) ASSERT_EQ(input.send({i}), Channel::Status::kOk);
  input.close();
  const Value items = running.wait()["items"];
  EXPECT_EQ(sizes_of(items), (Ints{2, 2, 1}));
  EXPECT_EQ(flattened(items), ints_from(0, 5));
}

TEST(BroadcastTest, EachCopyGetsEveryItemAndOneThatStopsHoldsNobodyUp) {
  Builder b;
  const Record record(b, DType::kInt64);
  b.repeat(2, [&] {
    rows({ids(b, 200)}).broadcast(4, [&](const std::vector<Stream>& copies) {
      b.go([&] { b.for_each(copies[0], [&] { b.break_loop(); }); });
      const Stream sums = zip({copies[1], copies[2]}).map([](Var x, Var y) { return x + y; });
      record.add_all(merge({sums, copies[3].take(3)}));
    });
  });
  record.finish();
  Ints wanted{0, 1, 2};
  for (int64_t i = 0; i < 200; ++i) wanted.push_back(2 * i);
  for (const Ints& epoch : by_epoch(flattened(run(b.build())["items"]), 2)) {
    EXPECT_EQ(sorted(epoch), sorted(wanted));
  }
}

TEST(BroadcastTest, ACopyThatIsUnusedOrUsedTwiceIsAnError) {
  const auto broadcast_with = [](int copies, int loops) {
    Builder b;
    rows({ids(b, 3)}).broadcast(copies, [&](const std::vector<Stream>& streams) {
      b.repeat(loops, [&] { b.for_each(streams[0], [] {}); });
    });
    run(b.build());
  };
  EXPECT_THROWS_WITH(InvalidProgram, broadcast_with(2, 1), "nothing loops over copy 1");
  EXPECT_THROWS_WITH(RunError, broadcast_with(1, 2), "only once");
}

using MakeStream = std::function<Stream(const Var& data, const Var& n)>;

TEST(StagesTest, ASizeOutOfRangeFailsTheRunByNameAtTheUsersLine) {
  const auto same = [](Var x) { return x; };
  const std::vector<std::pair<MakeStream, std::string>> cases{
      {[](Var x, Var n) { return batches({x}, {.size = n + 1}); }, "the batch size is 0"},
      {[](Var x, Var n) { return rows({x}).batch(n + 1); }, "the batch size is 0"},
      {[](Var x, Var n) { return rows({x}).shuffle(n + 1); }, "shuffle buffer is 0"},
      {[](Var x, Var n) { return rows({x}).take(n); }, "to take is -1, but must be at least 0"},
      {[](Var x, Var n) { return rows({x}).prefetch(n); }, "to prefetch is -1"},
      {[](Var x, Var n) { return rows({x}, {.shard = {0, n + 1}}); }, "number of shards is 0"},
      {[](Var x, Var n) { return rows({x}, {.shard = {n + 3, 2}}); },
       "is 2, but must be from 0 to 1"},
      {[&](Var x, Var n) { return rows({x}).map(same, {.workers = n + 1}); }, "workers is 0"},
      {[&](Var x, Var n) { return rows({x}).map(same, {.workers = n * -1e9}); }, "workers is 1000"},
  };
  for (const auto& [make, cause] : cases) {
    Builder b;
    const Program program = collecting(b, make(ids(b, 5), b.param("n", -1)));
    const std::string message = outcome_of<RunError>([&] { run(program); });
    EXPECT_THAT(message, testing::HasSubstr(cause));
    EXPECT_THAT(message, testing::HasSubstr("stages_test.cc:"));
  }
}

TEST(StagesTest, MisuseIsRefusedAtTheUsersLine) {
  const std::vector<std::pair<MakeStream, std::string>> cases{
      {[](Var, Var) { return rows({}); }, "at least one tensor"},
      {[](Var, Var n) { return rows({n}); }, "INT64 has no rows"},
      {[](Var x, Var) { return rows({x}).unbatch(); }, "INT64 has no rows"},
      {[](Var x, Var) { return Stream::from(x); }, "cannot come from INT64["},
      {[](Var x, Var) { return rows({x}).map([](Var) {}); }, "at least one Var"},
      {[](Var x, Var) { return rows({x}).map([](Var y, Var) { return y; }); }, "takes 2 Vars"},
      {[](Var x, Var) { return rows({x}).filter([](Var y) { return y; }); }, "one BOOL scalar"},
      {[](Var x, Var) { return merge({rows({x}), rows({x, x})}); }, "cannot be merged"},
      {[](Var, Var) { return zip({}); }, "at least one stream"},
  };
  for (const auto& entry : cases) {
    Builder b;
    const std::string message =
        outcome_of<InvalidProgram>([&] { entry.first(ids(b, 5), b.constant(1)); });
    EXPECT_THAT(message, testing::HasSubstr(entry.second));
    EXPECT_THAT(message, testing::HasSubstr("stages_test.cc:"));
  }
}

}  // namespace
}  // namespace sluice::streams
