#include <map>
#include <random>

#include "kernels/map/kind.h"
#include "kernels/text/support.h"
#include "support/outcome.h"
#include "support/resume.h"

namespace sluice {
namespace {

class MapUnderTest {
 public:
  MapUnderTest(DType key, const Type& value)
      : kind_(MapKind{key, value}.name()),
        map_(call_all("map_create", {},
                      {{"key", key}, {"value", value.dtype()}, {"shape", value.shape()}})[0]) {}

  Value operator()(const std::string& name, std::vector<Value> args = {}) {
    const Kernel& kernel = Registry::builtin()->kernel(name);
    std::vector<TypedOperand> operands{{"map", Type::resource(kind_)}};
    for (const Value& arg : args) operands.push_back({"arg", type_of_value(arg)});
    const ResolvedCall call = resolve_call(kernel, operands, {});
    args.insert(args.begin(), map_);
    std::vector<Value> out(call.results.size());
    InlineHost host;
    KernelContext context(host, call.context.attrs, args, out);
    kernel.compute(context);
    return out.empty() ? Value() : out[0];
  }

  std::vector<Tensor> saved() const { return static_cast<Resource*>(Access::object(map_))->save(); }
  void restore(const std::vector<Tensor>& parts) {
    map_ = Registry::builtin()->resource(kind_)(parts);
  }

 private:
  std::string kind_;
  Value map_;
};

std::string new_map(const std::string& key, const std::string& value) {
  return text::let("m", "map_create", {},
                   text::attr("key", "dtype: " + key) + text::attr("value", "dtype: " + value));
}

TEST(MapTest, RandomChangesLeaveWhatAModelHas) {
  for (const DType dtype : {DType::kString, DType::kInt64}) {
    MapUnderTest map(dtype, DType::kInt64);
    const auto as_keys = [&](const Tensor& numbers) {
      return dtype == DType::kString ? call("to_string", {numbers}) : numbers;
    };
    std::vector<int64_t> order;
    std::map<int64_t, int64_t> model;
    std::mt19937 random(1);
    for (int64_t step = 0; step < 600 && !HasFailure(); ++step) {
      std::vector<int64_t> keys(random() % 40);
      for (int64_t& key : keys) key = static_cast<int64_t>(random() % (step + 1)) - 5;
      const unsigned action = random() % 3;
      for (const int64_t key : keys) {
        if (action < 2 && !model.contains(key)) order.push_back(key);
        if (action < 2) model[key] = (action == 0 ? 0 : model[key]) + step;
        if (action < 2 || model.erase(key) == 0) continue;
        *std::ranges::find(order, key) = order.back();
        order.pop_back();
      }
      action < 2 ? map(action == 0 ? "map_set" : "map_add", {as_keys(int64s(keys)), step})
                 : map("map_erase", {as_keys(int64s(keys))});
      if (step % 50 == 0) map.restore(map.saved());
      std::vector<int64_t> values = order;
      for (int64_t& value : values) value = model[value];
      EXPECT_EQ(map("map_keys").tensor(), as_keys(int64s(order))) << "step " << step;
      EXPECT_EQ(map("map_values").tensor(), int64s(values));
      EXPECT_EQ(map("map_get", {as_keys(int64s(order))}).tensor(), int64s(values));
      EXPECT_EQ(map("map_length").item<int64_t>(), std::ssize(order));
    }
  }
}

TEST(MapTest, AMissingKeyGivesZerosAndIsNotAdded) {
  MapUnderTest names(DType::kInt64, DType::kString);
  names("map_set", {int64s({1, 2}), texts({"one", "two"})});
  names.restore(names.saved());
  EXPECT_EQ(names("map_get", {int64s({2, 3})}).tensor(), texts({"two", ""}));
  EXPECT_EQ(to_string(names("map_has", {int64s({2, 3})})), "[true, false]");
  MapUnderTest rows(DType::kString, Type(DType::kFloat32, {-1, 2}));
  EXPECT_EQ(rows("map_get", {"a"}).tensor(), Tensor::zeros(DType::kFloat32, {0, 2}));
}

TEST(MapTest, AddingToATensorChangesNoCopyOfIt) {
  MapUnderTest map(DType::kString, Type(DType::kInt64, {-1}));
  const Tensor first = int64s({1, 2});
  map("map_add", {"a", first});
  const std::vector<Tensor> saved = map.saved();
  map("map_add", {"a", first});
  EXPECT_EQ(to_string(map("map_values")), "[[2, 4]]");
  EXPECT_TRUE(says(outcome_of([&] { map("map_add", {"a", int64s({1})}); }), "shape [2]"));
  map.restore(saved);
  EXPECT_EQ(map("map_get", {"a"}).tensor(), int64s({1, 2}));
}

TEST(MapTest, WrongKeysValuesAndSavedStatesAreRefused) {
  MapUnderTest map(DType::kString, DType::kInt64);
  const auto fault = [&](const char* name, const std::vector<Value>& args) {
    return outcome_of([&] { map(name, args); });
  };
  EXPECT_TRUE(says(fault("map_get", {int64_t{1}}), "keys are STRING, not INT64"));
  EXPECT_TRUE(says(fault("map_set", {"a", 0.5}), "share one dtype"));
  EXPECT_TRUE(says(fault("map_set", {texts({"a"}), int64s({1, 2})}), "keys' shape [1]"));
  EXPECT_THROW(map.restore({texts({"a", "a"}), int64s({1, 2})}), Error);
  EXPECT_THROW(map.restore({texts({"a"}), texts({"b"})}), Error);
  EXPECT_THROW(map.restore({}), Error);
}

TEST(MapTest, AKindHasExactlyOneSpelling) {
  for (const char* kind : {"map<STRING, INT64>", "map<INT64, FLOAT32[-1, 3]>"}) {
    EXPECT_TRUE(Registry::builtin()->resource(kind)) << kind;
  }
  for (const char* kind : {"map<STRING,INT64>", "map<INT32, BOOL>", "map<INT64, BOOL[]>", "map<",
                           "map<INT64, BOOL[-2]>", "map<K, V>"}) {
    EXPECT_THROW(Registry::builtin()->resource(kind), Error) << kind;
  }
}

TEST(MapTest, LiteralsTakeTheMapsDTypes) {
  using namespace text;
  const Program adds = program(
      new_map("INT64", "FLOAT64") + text::apply("map_set", {"m", "7", "1"}) +
      repeat("3", text::apply("map_add", {"m", "7", "0.1"})) + let("x", "map_get", {"m", "7"}) +
      let("y", "map_has", {"m", "8"}) + print({"x", "y"}));
  for (const bool native : {false, true}) {
    EXPECT_EQ(printed_by(adds, {.native_code = native}), "1.3000000000000003 false\n");
  }
}

// A program takes the shortcuts for these calls, and MapUnderTest never does.
TEST(MapTest, ShortcutsForOneKeyGiveWhatTheKernelsDo) {
  using namespace text;
  for (const DType key : {DType::kString, DType::kInt64}) {
    for (const DType dtype : {DType::kInt8, DType::kInt64, DType::kBFloat16, DType::kFloat32}) {
      const char* as_key = key == DType::kString ? "to_string" : "assign";
      MapUnderTest map(key, dtype);
      std::string expected;
      for (int64_t i = 0; i < 200; ++i) {
        const Tensor k = call(as_key, {i % 37}), v = call("cast", {i}, {{"to", dtype}});
        expected += to_string(map("map_has", {k})) + " " + to_string(map("map_get", {k})) + "\n";
        map(i < 50 ? "map_set" : "map_add", {k, v});
      }
      const std::string value(to_string(dtype));
      const std::string turn = let("n", "mod", {"i", "37"}) + let("k", as_key, {"n"}) +
                               let("v", "cast", {"i"}, attr("to", "dtype: " + value)) +
                               let("a", "map_has", {"m", "k"}) + let("b", "map_get", {"m", "k"}) +
                               print({"a", "b"}) + let("sets", "less", {"i", "50"}) +
                               if_else("sets", text::apply("map_set", {"m", "k", "v"}),
                                       text::apply("map_add", {"m", "k", "v"}));
      EXPECT_EQ(
          printed_by(program(new_map(std::string(to_string(key)), value) + repeat("200", turn))),
          expected);
    }
  }
}

TEST(MapTest, ItCrossesChannelsAndResumesFromEveryStep) {
  using namespace text;
  const std::string kind = "resource: 'map<INT64, INT64>'";
  expect_same_when_resumed_from_every_step(
      program(new_map("INT64", "INT64") + create("c", 1, kind) +
              repeat("5", let("k", "mod", {"i", "3"}) + text::apply("map_add", {"m", "k", "i"}) +
                              send("c", {"m"}) + recv("c", {"m"})) +
              let("v", "map_values", {"m"}) + print({"v"})));
}

TEST(MapTest, ItCountsTowardsTheMemoryLimit) {
  using namespace text;
  const auto fill = [](const std::string& then) {
    printed_by(program(new_map("INT64", "INT64") +
                       repeat("100000", text::apply("map_set", {"m", "i", "i"}) + then)),
               {.memory_limit = 1 << 20});
  };
  EXPECT_TRUE(throws<RunError>([&] { fill(""); }, {"map_set", "memory limit"}));
  fill(text::apply("map_erase", {"m", "i"}));
}

}  // namespace
}  // namespace sluice
