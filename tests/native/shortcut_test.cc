// Every kernel's shortcut, against the kernel itself.
#include <gtest/gtest.h>

#include "native/engines.h"
#include "sluice/builder.h"
#include "support/random_call.h"

namespace sluice::native {
namespace {

// Makes the call in a loop, which native code is sure to be entered for.
Program calling(const Kernel& kernel, const RandomCall& call, Feeds& feeds) {
  Builder b;
  std::vector<Operand> args;
  for (const Value& arg : call.args()) {
    const std::string name = "x" + std::to_string(args.size());
    args.emplace_back(b.param(name, type_of_value(arg)));
    feeds[name] = arg;
  }
  const Var y = b.var(b.apply(kernel.name, args, call.attributes()));
  b.repeat(2, [&] { y.assign(b.apply(kernel.name, args, call.attributes())); });
  b.result("y", y);
  return b.build();
}

TEST(ShortcutTest, EachGivesItsKernelsBitsAndFailsWhereThatDoes) {
  Executor native(engine(true, false)), interpreter(engine(false, false));
  for (const auto& [name, kernel] : Registry::builtin()->kernels()) {
    if (!kernel->shortcut || has_tests_of_its_own(*kernel) || HasFailure()) continue;
    int shortened = 0;
    for (unsigned seed = 0; seed < 2000 && shortened < 12 && !HasFailure(); ++seed) {
      SCOPED_TRACE(name + ", seed " + std::to_string(seed));
      RandomCall call(*kernel, seed);
      if (!call.fits_by_sizes()) continue;
      Feeds feeds;
      const Program program = calling(*kernel, call, feeds);
      const std::shared_ptr<Plan> plan = compile(program, false).plan;
      if (plan->kernel_calls.empty() && kernel->primitive == Primitive::kNone) continue;
      if (!plan->kernel_calls.empty() && !plan->kernel_calls[0].shortcut.run) continue;
      ++shortened;
      const std::optional<std::vector<Value>> out = call.run();
      for (Executor* executor : {&native, &interpreter}) {
        const std::string given = transcript(*executor, program, feeds);
        if (out) {
          EXPECT_EQ(given, "y = " + bits_of(out->front()) + "\n");
        } else {
          EXPECT_TRUE(given.starts_with("failed: ")) << given;
        }
      }
    }
    EXPECT_GT(shortened, 0) << name;
  }
}

}  // namespace
}  // namespace sluice::native
