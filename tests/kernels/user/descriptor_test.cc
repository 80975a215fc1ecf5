// Users' kernels that are given as a whole Kernel.
#include "kernels/map/kind.h"
#include "kernels/user/guard.h"
#include "sluice/autodiff.h"
#include "sluice/inspect.h"
#include "sluice/ops.h"
#include "support/kernel_call.h"
#include "support/streams.h"

namespace sluice::streams {
namespace {

using Types = std::vector<Type>;

Kernel scale_kernel() {
  return {
      .name = "f",
      .doc = "x times `factor`.",
      .args = {{"x", Role::kFloat}},
      .attrs = {{"factor", AttributeKind::kFloat, 2}},
      .dtypes = {DType::kFloat32},
      .infer = [](const InferContext& call) { return call.args; },
      .compute =
          [](KernelContext& call) {
            const auto factor = static_cast<float>(call.attrs().real("factor"));
            Tensor x = call.take_writable(0);
            for (float& value : x.mutable_values<float>()) value *= factor;
            call.set(0, std::move(x));
          },
      .gradient = [](Gradient& g) { g.set(0, g.grad() * g.attrs().real("factor")); },
      .effects = Effects::kNone,
  };
}

Tensor floats_as(DType dtype, const std::vector<float>& values) {
  return call("cast", {Tensor({std::ssize(values)}, values)}, {{"to", dtype}});
}

Value result_of(const Kernel& kernel, const Tensor& x, const Attributes& attributes = {}) {
  Builder b(Kernels().add(kernel));
  b.result("y", b.apply("f", {b.param("x", Type(x.dtype(), x.shape()))}, attributes));
  return run(b.build(), {{"x", x}})["y"];
}

const Tensor& one_two() {
  static const Tensor kValues({2}, {1.0F, 2.0F});
  return kValues;
}

TEST(DescriptorTest, AnAttributeHasItsDefaultUnlessTheOpGivesIt) {
  EXPECT_EQ(result_of(scale_kernel(), one_two()).tensor(), Tensor({2}, {2.0F, 4.0F}));
  EXPECT_EQ(result_of(scale_kernel(), one_two(), {{"factor", 5}}).tensor(),
            Tensor({2}, {5.0F, 10.0F}));
  const auto refusal = [](const Attributes& attributes) {
    return outcome_of<InvalidProgram>([&] { result_of(scale_kernel(), one_two(), attributes); });
  };
  EXPECT_TRUE(says(refusal({{"factr", 5}}), "unknown attribute \"factr\""));
  EXPECT_TRUE(says(refusal({{"factor", "5"}}), "must be one number"));
}

TEST(DescriptorTest, TheGradientSeesTheAttributes) {
  Builder b(Kernels().add(scale_kernel()));
  const Var x = b.param("x", Type(DType::kFloat32, {2}));
  b.result("dx", gradients(reduce_sum(apply("f", {x}, {{"factor", 3}})), {x})[0]);
  EXPECT_EQ(run(b.build(), {{"x", one_two()}})["dx"].tensor(), Tensor({2}, {3.0F, 3.0F}));
}

TEST(DescriptorTest, AGradientThatAsksForAResultThatIsNotThereIsRefused) {
  Kernel kernel = scale_kernel();
  kernel.gradient = [](Gradient& g) { g.set(0, g.grad(1) + g.result(-1)); };
  Builder b(Kernels().add(kernel));
  const Var x = b.param("x", Type(DType::kFloat32, {2}));
  const Var loss = reduce_sum(apply("f", {x}));
  EXPECT_TRUE(says(outcome_of<InvalidProgram>([&] { gradients(loss, {x}); }), "asks for result"));
}

TEST(DescriptorTest, ADTypeWithoutCodeIsComputedThroughCastsOrRefused) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    EXPECT_EQ(result_of(scale_kernel(), floats_as(dtype, {1, 2})).tensor(),
              floats_as(dtype, {2, 4}));
  }
  EXPECT_TRUE(says(outcome_of<InvalidProgram>(
                       [] { result_of(scale_kernel(), floats_as(DType::kFloat64, {1})); }),
                   "is FLOAT64[1], but the kernel computes only in FLOAT32"));
}

TEST(DescriptorTest, AKernelMeetsTheSmallestListedDTypeThatHoldsTheArgument) {
  using enum DType;
  const auto met = [](const std::vector<DType>& listed, DType given) {
    DType seen = kBool;
    const Kernel kernel{
        .name = "f",
        .args = {{"x", Role::kNumber}},
        .dtypes = listed,
        .infer = [](const InferContext& call) { return Types{Type::list(call.args[0])}; },
        .compute =
            [&](KernelContext& call) {
              seen = call.arg(0).dtype();
              call.set(0, Value::list({call.take(0)}));
            },
    };
    const Tensor x = floats_as(given, {1, 2});
    EXPECT_EQ(result_of(kernel, x).items()[0].tensor(), x);
    return seen;
  };
  EXPECT_EQ(met({}, kFloat16), kFloat32);
  EXPECT_EQ(met({}, kUint8), kUint8);
  EXPECT_EQ(met({kFloat32, kFloat16}, kFloat16), kFloat16);
  EXPECT_EQ(met({kFloat64, kFloat16, kFloat32}, kBFloat16), kFloat32);
  EXPECT_EQ(met({kFloat64}, kFloat32), kFloat64);
  EXPECT_EQ(met({kFloat32, kInt8, kInt64}, kUint8), kInt64);
}

TEST(DescriptorTest, TheCastsAroundAUsersKernelStayOnItsThread) {
  const Kernels kernels = Kernels().add(scale_kernel());
  const Kernel& kernel = KernelsBody::registry_of(kernels)->kernel("f");
  Value x = Tensor::zeros(DType::kFloat16, {1 << 20});
  Value y;
  const TypedOperand operand{"x", type_of_value(x)};
  const ResolvedCall resolved = resolve_call(kernel, {&operand, 1}, {});
  InlineHost host;
  KernelContext context(host, resolved.context.attrs, {&x, 1}, {&y, 1});
  compute_call(kernel, resolved, context);
  EXPECT_EQ(y.tensor().dtype(), DType::kFloat16);
  EXPECT_EQ(host.pieces_run, 0);
}

TEST(DescriptorTest, TheTypeRuleSeesLiteralsAndKnownConstants) {
  const Kernel kernel{
      .args = {{"sizes", Role::kInteger, Count::kMany}},
      .infer =
          [](const InferContext& call) {
            Shape shape;
            for (const Tensor& size : call.constants) {
              shape.push_back(size.has_value() ? size.item<int64_t>() : -1);
            }
            return Types{Type(DType::kBool, shape)};
          },
  };
  const std::vector<TypedOperand> operands{
      {"2"}, {"known", DType::kInt64, int64_t{3}}, {"unknown", DType::kInt64}};
  EXPECT_EQ(resolve_call(kernel, operands, {}).results, Types{Type(DType::kBool, {2, 3, -1})});
}

TEST(DescriptorTest, AResultThatIsNotOfTheInferredTypeFailsTheRun) {
  const Type pair(DType::kFloat32, {2});
  const auto failure = [](const Type& inferred, const Value& given) {
    Kernel kernel = scale_kernel();
    kernel.infer = [&](const InferContext&) { return Types{inferred}; };
    kernel.compute = [&](KernelContext& call) { call.set(0, given); };
    return outcome_of<RunError>([&] { result_of(kernel, one_two()); });
  };
  EXPECT_TRUE(says(failure(pair, floats_as(DType::kFloat32, {1, 2, 3})),
                   "result 0 is FLOAT32[3], but its type rule gave FLOAT32[2]"));
  EXPECT_TRUE(says(failure(pair, floats_as(DType::kInt32, {1, 2})), "result 0 is INT32[2]"));
  EXPECT_TRUE(says(failure(pair, 1.0F), "result 0 is FLOAT32,"));
  EXPECT_TRUE(says(failure(DType::kFloat32, one_two()), "result 0 is FLOAT32[2]"));
  EXPECT_TRUE(says(failure(pair, Value()), "result 0 is without a value"));
  EXPECT_TRUE(says(failure(pair, Value::list({})), "result 0 is a list"));
  EXPECT_TRUE(says(failure(Type::list(pair), one_two()), "result 0 is FLOAT32[2]"));
  EXPECT_TRUE(says(failure(Type::list(pair), Value::list({one_two(), "a"})),
                   "a list with an item that is STRING"));
}

TEST(DescriptorTest, WhateverTheComputationThrowsOrMisusesFailsTheRun) {
  const std::vector<std::pair<std::function<void(KernelContext&)>, std::string>> cases{
      {[](KernelContext&) { throw std::logic_error("no luck"); }, "no luck"},
      {[](KernelContext&) { throw 7; }, "exception of type int"},
      {[](KernelContext& c) { c.arg(1); }, "argument 1, but the call has 1 argument"},
      {[](KernelContext& c) { c.set(-1, 1.0F); }, "result -1, but the call has 1 result"},
      {[](KernelContext& c) { c.integer(0); }, "FLOAT32"},
      {[](KernelContext& c) { c.text(0); }, "FLOAT32"},
      {[](KernelContext& c) { c.resource<std::string>(0); }, "is not a resource"},
      {[](KernelContext& c) { c.attrs().text("factor"); }, "\"factor\" is not a string"},
      {[](KernelContext& c) { c.attrs().real("other"); }, "\"other\" is missing"},
      {[](KernelContext& c) { c.allocate(DType::kBool, {-2}); }, "-2"},
  };
  for (const auto& [compute, cause] : cases) {
    Kernel kernel = scale_kernel();
    kernel.compute = compute;
    EXPECT_TRUE(says(outcome_of<RunError>([&] { result_of(kernel, one_two()); }), cause));
  }
}

TEST(DescriptorTest, ATypeRuleThatThrowsOrGivesWhatNoKernelMayIsRefused) {
  const auto giving = [](const Type& type) {
    return [type](const InferContext&) { return Types{type}; };
  };
  const std::vector<std::pair<std::function<Types(const InferContext&)>, std::string>> cases{
      {[](const InferContext&) -> Types { throw std::logic_error("too odd"); }, "too odd"},
      {giving(Type(DType::kBool, {-2})), "a size below -1"},
      {giving(Type::channel({})), "a result must be a tensor"},
      {giving(Type::list(Type::list(DType::kBool))), "a result must be a tensor"},
      {giving(Type::resource("csv_reader")), "which was not added before it"},
  };
  for (const auto& [infer, cause] : cases) {
    Kernel kernel = scale_kernel();
    kernel.infer = infer;
    EXPECT_TRUE(says(outcome_of<InvalidProgram>([&] { result_of(kernel, one_two()); }), cause));
  }
}

struct Tally {
  int64_t sum = 0;
};

// Makes a tally, and passes it to "use", which computes as given.
int64_t use_tally(const Type& gives, const std::function<void(KernelContext&)>& use) {
  Kernels kernels;
  kernels.add_resource<Tally>("tally").add_resource<std::vector<int>>("other");
  kernels.add({
      .name = "open",
      .attrs = {{.name = "from", .kind = AttributeKind::kInt, .required = true}},
      .infer = [](const InferContext&) { return Types{Type::resource("tally")}; },
      .compute =
          [](KernelContext& call) {
            call.set_resource(0, std::make_unique<Tally>(Tally{call.attrs().integer("from")}));
          },
  });
  kernels.add({
      .name = "use",
      .args = {{.name = "tally", .role = Role::kResource, .resource = "tally"}},
      .infer = [&](const InferContext&) { return Types{gives}; },
      .compute = use,
  });
  kernels.add("read", [](const Tally& tally) { return tally.sum; });
  Builder b(kernels);
  const Var tally = b.apply("open", {}, {{"from", 40}});
  apply("use", {tally});
  b.result("sum", apply("read", {tally}));
  return run(b.build())["sum"].item<int64_t>();
}

TEST(DescriptorTest, BothFormsShareResources) {
  EXPECT_EQ(
      use_tally(DType::kInt64, [](KernelContext& c) { c.set(0, c.resource<Tally>(0).sum += 2); }),
      42);
}

TEST(DescriptorTest, AResourceIsNeverCopiedNorTakenForAnotherKind) {
  const std::vector<std::pair<std::function<void(KernelContext&)>, std::string>> cases{
      {[](KernelContext& c) { c.set(0, c.value(0)); }, "set_resource() did not make"},
      {[](KernelContext& c) { c.resource<std::vector<int>>(0); }, "not a resource of the type"},
      {[](KernelContext& c) { c.set_resource(0, std::unique_ptr<Tally>()); }, "cannot be null"},
      {[](KernelContext& c) { c.set_resource(0, std::make_unique<int>()); }, "int is not a type"},
      {[](KernelContext& c) { c.set_resource(0, std::make_unique<std::vector<int>>()); },
       "result 0 is resource<other>"},
  };
  for (const auto& entry : cases) {
    EXPECT_TRUE(says(outcome_of<RunError>([&] { use_tally(Type::resource("tally"), entry.first); }),
                     entry.second));
  }
}

TEST(DescriptorTest, ABadDescriptorIsRefusedByNameAndAddsNothing) {
  const Arg optional{"o", Role::kAny, Count::kOptional}, many{"m", Role::kAny, Count::kMany};
  const Arg reader{.name = "r", .role = Role::kResource, .resource = "csv_reader"};
  const std::vector<std::pair<std::function<void(Kernel&)>, std::string>> cases{
      {[](Kernel& k) { k.infer = nullptr; }, "it needs `infer`"},
      {[](Kernel& k) { k.compute = nullptr; }, "it needs `compute`"},
      {[](Kernel& k) { k.blocking = true; }, "it is blocking, so its effects must be kAny"},
      {[](Kernel& k) { k.args[0].name.clear(); }, "argument 0 needs a name"},
      {[&](Kernel& k) { k.args = {optional, optional}; }, "argument \"o\": it is declared twice"},
      {[&](Kernel& k) { k.args = {optional, k.args[0]}; },
       "argument \"x\": it follows an optional"},
      {[&](Kernel& k) { k.args = {many, optional}; }, "argument \"o\": nothing may follow"},
      {[&](Kernel& k) { k.args.push_back(reader); }, "argument \"r\": it is a resource"},
      {[](Kernel& k) { k.args[0].role = Role::kResource; }, "argument \"x\": unknown kind"},
      {[](Kernel& k) { k.args[0].resource = "a"; }, "argument \"x\": only the role kResource"},
      {[](Kernel& k) { k.args[0].dtype = DType::kBool; }, "argument \"x\": only the role kTensor"},
      {[](Kernel& k) { k.args[0].role = Role::kTensor; }, "it lists dtypes, but no argument"},
      {[](Kernel& k) { k.attrs[0].required = true; }, "attribute \"factor\": it is required"},
      {[](Kernel& k) { k.attrs[0].fallback = "two"; }, "attribute \"factor\": the attribute"},
      {[](Kernel& k) { k.attrs.resize(2, AttributeSpec(k.attrs[0])); },
       "attribute \"factor\": it is"},
  };
  Kernels kernels;
  for (const auto& [spoil, cause] : cases) {
    Kernel kernel = scale_kernel();
    spoil(kernel);
    EXPECT_TRUE(says(outcome_of<InvalidInput>([&] { kernels.add(kernel); }),
                     "cannot add the kernel \"f\": " + cause));
  }
  EXPECT_NO_THROW(kernels.add(scale_kernel()));
}

TEST(DescriptorTest, EveryBuiltInKernelPassesTheChecksThatUsersKernelsDo) {
  for (const auto& [name, kernel] : Registry::builtin()->kernels()) {
    // A user's kernel takes one kind of resource, not a family of them.
    if (std::ranges::count(kernel->args, kAnyMap, &Arg::resource) > 0) continue;
    EXPECT_NO_THROW(check_descriptor(*kernel, *Registry::builtin())) << name;
  }
}

TEST(DescriptorTest, BothFormsAreListedWithTheirEffects) {
  Kernels kernels;
  kernels.add(scale_kernel()).add("g", [] {}).add("h", [] {}, {.effects = Effects::kNone});
  const std::vector<KernelSummary> all = list_kernels(kernels);
  const auto listed = [&](const char* name) {
    return *std::ranges::find(all, name, &KernelSummary::name);
  };
  EXPECT_EQ(listed("f").signature, "f(x: float; factor: float = 2)");
  EXPECT_EQ(listed("f").doc, "x times `factor`.");
  EXPECT_EQ(listed("f").effects, Effects::kNone);
  EXPECT_EQ(listed("g").effects, Effects::kAny);
  EXPECT_EQ(listed("h").effects, Effects::kNone);
}

}  // namespace
}  // namespace sluice::streams
