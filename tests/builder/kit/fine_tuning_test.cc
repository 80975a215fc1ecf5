// Loading in part, picking, freezing, tying, groups and averages.
#include <gmock/gmock.h>

#include "sluice/nn/attention.h"
#include "sluice/parallel.h"
#include "sluice/tensor_files.h"
#include "support/scratch.h"
#include "support/training.h"

namespace sluice::built {
namespace {

using testing::HasSubstr;

std::string listed(const nn::Weights& weights) {
  std::string names;
  for (const auto& [name, var] : weights) names += (names.empty() ? "" : " ") + name;
  return names;
}

nn::Weights scalars_named(Builder& b, const std::vector<std::string>& names) {
  nn::Weights weights;
  for (const std::string& name : names) weights.emplace_back(name, b.var(1.0));
  return weights;
}

TEST(FineTuningTest, LoadingInPartSaysWhatWasLeftOut) {
  const Scratch folder;
  save_group(folder / "w.safetensors",
             {{"same", Tensor(2.0)}, {"other", floats({3, 4})}, {"extra", Tensor(5.0F)}});
  EXPECT_EQ(outcome([&](Builder& b) {
              const nn::Weights weights = scalars_named(b, {"same", "other", "absent"});
              const nn::LoadReport report =
                  weights.load_matching(b.constant(folder / "w.safetensors"));
              b.print("left", {report.missing, report.unexpected, report.mismatched});
              b.result("all", stack(weights));
            }),
            R"(left ["absent"] ["extra"] ["other"]; all = [2, 1, 1])");
}

TEST(FineTuningTest, ATiedWeightLoadsByAnyOfItsNamesIfTheyAgree) {
  const Scratch folder;
  const auto load = [&](const NamedTensors& tensors) {
    save_group(folder / "w.npz", tensors);
    return outcome([&](Builder& b) {
      nn::Weights weights = scalars_named(b, {"first"});
      weights.emplace_back("second", Var(weights[0].second));
      const nn::LoadReport report = weights.load_matching(b.constant(folder / "w.npz"));
      b.result("left", size(concat({report.missing, report.unexpected})));
      b.result("w", weights[0].second);
    });
  };
  EXPECT_EQ(load({{"second", Tensor(2.0F)}}), "left = 0; w = 2");
  EXPECT_EQ(load({{"first", Tensor(3.0F)}, {"second", Tensor(3.0F)}}), "left = 0; w = 3");
  EXPECT_EQ(load({{"third", Tensor(3.0F)}}), "left = 2; w = 1");
  EXPECT_THAT([&] { load({{"first", Tensor(3.0F)}, {"second", Tensor(4.0F)}}); },
              testing::ThrowsMessage<RunError>(HasSubstr("are tied")));
}

TEST(FineTuningTest, APrefixIsWholePartsOfAName) {
  Builder b;
  const nn::Weights all = scalars_named(b, {"blocks.1.w", "blocks.10.w", "head"});
  EXPECT_EQ(listed(all.with_prefix("blocks.1")), "blocks.1.w");
  EXPECT_EQ(listed(all.with_prefix("blocks.")), "blocks.1.w blocks.10.w");
  EXPECT_EQ(listed(all.except_prefix("head")), "blocks.1.w blocks.10.w");
  EXPECT_EQ(listed(all.renamed("blocks", "")), "1.w 10.w head");
  EXPECT_EQ(listed(all.renamed("head", "fc")), "blocks.1.w blocks.10.w fc");
  EXPECT_EQ(listed(all.with_prefix("head").renamed("", "net.")), "net.head");
  EXPECT_THAT([&] { all.except_prefix("block"); },
              testing::ThrowsMessage<InvalidProgram>(
                  HasSubstr(R"(no weight has the prefix "block"; did you mean "blocks"?)")));
}

TEST(FineTuningTest, AFrozenWeightNeitherMovesNorDecaysWhereverItsGradientComesFrom) {
  Builder b;
  const Gain frozen(b, 2), trained(b, 3);
  const optim::Sgd sgd(nn::Sequential{frozen, trained}, {.rate = 0.1, .weight_decay = 1});
  frozen.parameters().freeze();
  sgd.minimize(trained(frozen(b.constant(1.0))));
  sgd.apply({b.constant(1.0), b.constant(1.0)});
  EXPECT_TRUE(end_near({frozen.weight, trained.weight}, {2, 2.15}));
}

TEST(FineTuningTest, NoGradientIsComputedForAFrozenLayer) {
  Builder b;
  const nn::Mlp model(b, {2, 2, 2});
  model.parameters().with_prefix("0").freeze();
  optim::Adam(model).minimize(reduce_sum(model(fill(b, 1.0, {1, 2}))));
  const std::string text = b.build().serialize(Program::Format::kText);
  EXPECT_NE(text.find("\"linear_grad\""), std::string::npos);
  EXPECT_EQ(text.find("\"linear_grad\""), text.rfind("\"linear_grad\""));
}

TEST(FineTuningTest, AHeadIsTiedToItsEmbedding) {
  Builder b;
  const nn::Embedding words(b.constant(Tensor({2, 1}, std::vector<float>{1, 2})));
  const nn::Sequential model{words, nn::Linear(words.weight)};
  EXPECT_EQ(listed(model.parameters()), "0.weight");
  EXPECT_EQ(listed(model.state()), "0.weight 1.weight");
  // The loss is w0 * (w0 + w1).
  optim::Sgd(model, {.rate = 0.1}).minimize(reduce_sum(model(fill(b, 0, {1}))));
  EXPECT_TRUE(end_near({words.weight}, {0.6, 1.9}));
}

TEST(FineTuningTest, AGroupHasARateOfItsOwnThatIsPartOfTheState) {
  Builder b;
  const Gain first(b, 1), second(b, 1);
  const optim::Sgd sgd(
      nn::Sequential{first, second},
      {.rate = 0.1, .groups = {{second, 0.2}}, .schedule = optim::step_decay(1, 0.5)});
  EXPECT_EQ(listed(sgd.state()), "rate step groups.0.rate");
  sgd.minimize(first.weight + second.weight);
  sgd.set_group_rate(0, sgd.group_rate(0) * 3);
  sgd.minimize(first.weight + second.weight);
  EXPECT_TRUE(
      end_near({first.weight, second.weight, cast<float>(sgd.rate_factor())}, {0.85, 0.5, 0.25}));
}

TEST(FineTuningTest, APipelineFollowsGroupsSchedulesAndFreezing) {
  Builder b;
  const Gain first(b, 1), second(b, 1), third(b, 1);
  const nn::Sequential model{first, second, third};
  const optim::Sgd sgd(model,
                       {.rate = 0.1, .groups = {{second, 0.4}}, .schedule = optim::warm_up(2)});
  third.parameters().freeze();
  const Var x = fill(b, 1.0, {4});
  const PipelineParallel pipeline(model, [](Var y) { return reduce_mean(y); }, {x.type()});
  pipeline.minimize(sgd, {x});
  pipeline.stop();
  EXPECT_TRUE(end_near({first.weight, second.weight, third.weight}, {0.95, 0.8, 1}));
}

TEST(FineTuningTest, GroupsThatMakeNoSenseAreRefused) {
  const auto refused = [](const std::function<void(const Gain&, const Gain&)>& write) {
    return refusal([&](Builder& b) { write(Gain(b, 1), Gain(b, 2)); });
  };
  EXPECT_THAT(refused([](auto& one, auto& two) { optim::Sgd(one, {.groups = {{two, 0.1}}}); }),
              HasSubstr(R"("weight" of group 0 is not among the optimizer's parameters)"));
  EXPECT_THAT(
      refused([](auto& one, auto&) { optim::Sgd(one, {.groups = {{one, 0.1}, {one, 0.2}}}); }),
      HasSubstr(R"(two groups give "weight" a rate)"));
  EXPECT_THAT(refused([](auto& one, auto&) { optim::Sgd(one, {}).group_rate(0); }),
              HasSubstr("no group 0 with a rate"));
  EXPECT_THAT(refused([](auto& one, auto&) {
                one.parameters().freeze();
                optim::Sgd(one, {}).minimize(one.weight);
              }),
              HasSubstr("every parameter of the optimizer is frozen"));
}

TEST(FineTuningTest, AnAverageKeepsInfinitiesAndWhatSixteenBitsCannotHold) {
  Builder b;
  const Var w = b.var(cast(b.constant(1.0), DType::kBFloat16)), mask = b.var(-INFINITY);
  const optim::MovingAverage average({w, mask}, 0.999);
  b.repeat(2, [&] {
    average.update();
    w.assign(w + 1);
  });
  average.exchange();
  average.exchange();
  const std::vector<Var> averages = average.weights();
  EXPECT_TRUE(
      end_near({averages[0], cast<float>(is_inf(averages[1])), cast<float>(w)}, {1.001, 1, 3}));
}

TEST(FineTuningTest, AnAverageSwapsATiedWeightOnceAndCopiesIntegers) {
  Builder b;
  nn::Weights weights = scalars_named(b, {"w"});
  const Var w = weights[0].second, count = b.var(0);
  weights.insert(weights.end(), {{"tied", w}, {"count", count}});
  const optim::MovingAverage average(weights, 0.75);
  EXPECT_EQ(listed(average.state()), "w tied count n_averaged");
  b.repeat(2, [&] {
    w.assign(w + 4);
    count.assign(count + 1);
    average.update();
  });
  average.exchange();
  const Var swapped = b.var(w), counted = cast<float>(count);
  average.exchange();
  EXPECT_TRUE(end_near({swapped, counted, w}, {6, 2, 9}));
}

}  // namespace
}  // namespace sluice::built
