// Items stay in their part of a split, and beside their partner in a zip.
#include <set>

#include "sluice/file_ops.h"
#include "sluice/ops.h"
#include "support/scratch.h"
#include "support/streams.h"

namespace sluice::streams {
namespace {

using StreamMaker = std::function<Stream(Builder&)>;

// The sorted items of a stream, which must be the same in three epochs and under two seeds.
Ints settled_items(const StreamMaker& make) {
  Builder b;
  const Program program = collecting(b, make(b), 3);
  std::set<Ints> seen;
  for (const uint64_t seed : {1, 2}) {
    for (const Ints& epoch : by_epoch(flattened(run(program, {}, 2, seed)["items"]), 3)) {
      seen.insert(sorted(epoch));
    }
  }
  EXPECT_EQ(seen.size(), 1);
  return *seen.begin();
}

// `whole` has the items from 0 to 199. Returns those that are held out.
Ints expect_a_fifth_held_out(const StreamMaker& whole) {
  Ints held_out = settled_items([&](Builder& b) { return whole(b).split(0.2).held_out; });
  Ints all = settled_items([&](Builder& b) { return whole(b).split(0.2).kept; });
  all.insert(all.end(), held_out.begin(), held_out.end());
  EXPECT_EQ(sorted(all), ints_from(0, 200));
  EXPECT_NEAR(held_out.size(), 40, 4);
  return held_out;
}

TEST(SplitTest, ARowsPartDependsOnNeitherEpochNorShuffleNorSeed) {
  const Ints plain = expect_a_fifth_held_out([](Builder& b) { return rows({ids(b, 200)}); });
  EXPECT_EQ(plain, expect_a_fifth_held_out([](Builder& b) {
              return rows({ids(b, 200)}, {.shuffle = true})
                  .map([](Var x) { return x + 0; }, {.workers = 3, .ordered = false})
                  .shuffle(32);
            }));
  EXPECT_EQ(plain, expect_a_fifth_held_out([](Builder& b) { return endless(b).take(200); }));
}

TEST(SplitTest, TheRowsOfAFileCanBeSplit) {
  const Scratch folder;
  std::string table = "n\n";
  for (const int64_t n : ints_from(0, 200)) table += std::to_string(n) + "\n";
  const std::string file = folder.write("table.csv", table);
  expect_a_fifth_held_out([&](Builder& b) {
    return csv_batches(b.constant(file), {{b.constant("n"), DType::kInt64}}, 64).unbatch();
  });
}

TEST(SplitTest, TheRowsThatAreHeldOutNeverChange) {
  EXPECT_EQ(settled_items([](Builder& b) { return rows({ids(b, 20)}).split(0.25).held_out; }),
            (Ints{1, 6, 9, 14, 17, 19}));
}

TEST(SplitTest, APartCanBeSplitAgain) {
  Builder b;
  const Stream validation = rows({ids(b, 1000)}).split(0.2).held_out.split(0.5).held_out;
  EXPECT_NEAR(collected(b, validation).size(), 100, 10);
}

TEST(SplitTest, TheShareMayBeFedAndMustBeFromZeroToOne) {
  Builder b;
  const Program program = collecting(b, rows({ids(b, 50)}).split(b.param("share", 0.0)).held_out);
  EXPECT_EQ(flattened(run(program)["items"]), Ints{});
  EXPECT_EQ(flattened(run(program, {{"share", 1.0F}})["items"]), ints_from(0, 50));
  for (const float share : {-0.1F, 20.0F, NAN}) {
    EXPECT_THROWS_WITH(RunError, run(program, {{"share", share}}), "from 0 to 1");
  }
}

TEST(SplitTest, IsRefusedWhereItemsDifferFromLoopToLoop) {
  Builder b;
  const Var data = ids(b, 20);
  const Stream shuffled = rows({data}, {.shuffle = true});
  for (const Stream& stream :
       {shuffled.batch(4), batches({data}, {.size = 4, .shuffle = true}).unbatch(),
        zip({rows({data}), shuffled}), Stream::from(b.channel({DType::kInt64}))}) {
    EXPECT_THROWS_WITH(InvalidProgram, stream.split(0.5), "both parts");
  }
}

TEST(SplitTest, AGeneratorThatShufflesIsRefusedUnlessItsEpochIsFixed) {
  const auto shuffling = [](Builder& b) {
    return Stream::generate(b, {DType::kInt64}, [&b](const Stream::Yield& yield) {
      const Var order = random_permutation(b, 20);
      b.repeat(20, [&](Var i) { yield({gather(order, i)}); });
    });
  };
  Builder refused, b;
  EXPECT_THROWS_WITH(InvalidProgram, collecting(refused, shuffling(refused).split(0.5).kept),
                     "both parts");
  const std::vector<Ints> epochs =
      by_epoch(collected(b, shuffling(b).at_epoch(0).split(0.5).kept, 2), 2);
  EXPECT_EQ(epochs[0], epochs[1]);
}

class SkippingZipTest : public testing::Test {
 protected:
  // Leaves out the item whose first value is 3.
  Stream skipping(const Stream& stream) {
    const auto check = [this](std::vector<Var> values) {
      values[0] = b.apply("reject", {values[0], 3});
      return values;
    };
    return stream.map(check, {.skipped = b.var(0)});
  }
  Ints sums_of(const Stream& pairs) {
    return collected(b, pairs.map([](Var x, Var y) { return x + y; }));
  }

  Builder b{rejecting()};
  const Stream samples = rows({ids(b, 6)}), labels = rows({ids(b, 6) * 10});
};

TEST_F(SkippingZipTest, IsRefusedWhereThePairsCouldSlip) {
  const Stream skips = skipping(samples);
  const auto expect_refused = [](const std::vector<Stream>& streams) {
    EXPECT_THROWS_WITH(InvalidProgram, zip(streams), "zip first and map the pairs");
  };
  expect_refused({skips, labels});
  expect_refused({labels, skips.map([](Var x) { return x * 2; }).prefetch(2).take(4)});
  expect_refused({skips.batch(2), labels.batch(2)});
  expect_refused({skips, skipping(labels)});
  samples.broadcast(2, [&](const std::vector<Stream>& copies) {
    expect_refused({skipping(copies[0]), copies[1]});
    for (const Stream& copy : copies) b.go([&] { b.for_each(copy, [] {}); });
  });
}

TEST_F(SkippingZipTest, ZippingFirstKeepsThePairs) {
  EXPECT_EQ(sums_of(skipping(zip({samples, labels}))), (Ints{0, 11, 22, 44, 55}));
}

TEST_F(SkippingZipTest, StreamsThatLackTheSameItemsMayBeZipped) {
  const Stream skips = skipping(samples);
  EXPECT_EQ(sums_of(zip({skips, skips.map([](Var x) { return x * 10; })})),
            (Ints{0, 11, 22, 44, 55}));
}

TEST_F(SkippingZipTest, AShuffledStreamMayBeZippedWithAnything) {
  EXPECT_EQ(sums_of(zip({skipping(samples).shuffle(4), labels})).size(), 5);
}

}  // namespace
}  // namespace sluice::streams
