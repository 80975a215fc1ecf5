// A program after some passes, as text, and its runs with and without them.
#pragma once

#include <gtest/gtest.h>

#include <regex>
#include <sstream>
#include <string>

#include "compiler/plan.h"
#include "compiler/views/pseudocode.h"
#include "passes/optimize.h"
#include "sluice/builder.h"
#include "sluice/executor.h"
#include "support/near.h"
#include "tensor/type_rules.h"

namespace sluice::passes {

// A program whose result "y" is what `body` returns.
template <class Body>
Program computing(const Body& body) {
  Builder b;
  b.result("y", body(b));
  return b.build();
}

inline Var floats(Builder& b, std::string_view name, const Shape& shape) {
  return b.param(name, Type(DType::kFloat32, shape));
}

// The ops of "main" on one line, without comments.
inline std::string main_ops(const Compiled& compiled) {
  const ir::Block& main = compiled.module.blocks[compiled.plan->block_index.at("main")];
  std::string text = pseudocode_of(main, compiled.plan->sites);
  text = text.substr(text.find(" {\n") + 3);
  text.resize(text.size() - 2);
  text = std::regex_replace(text, std::regex("  //.*"), "");
  text = std::regex_replace(text, std::regex(R"(^ +|\n$)"), "");
  text = std::regex_replace(text, std::regex(R"(\{\n *)"), "{ ");
  text = std::regex_replace(text, std::regex(R"(\n *\})"), " }");
  return std::regex_replace(text, std::regex(R"(\n *)"), "; ");
}

inline std::string after(const std::vector<Pass>& chosen, const Program& program) {
  Compiled compiled = compile(program, /*optimize=*/false);
  for (ir::Block& block : compiled.module.blocks)
    run_passes(block, *compiled.plan->kernels, chosen);
  return main_ops(compiled);
}

inline std::string optimized(const Program& program) { return main_ops(compile(program, true)); }

// The kernel calls of the optimized plan, as "conv+relu linear".
inline std::string optimized_calls(const Program& program) {
  const Compiled compiled = compile(program, true);
  std::string labels;
  for (const KernelCall& call : compiled.plan->kernel_calls) {
    labels += (labels.empty() ? "" : " ") + call.label;
  }
  return labels;
}

// Random values for the float params that have no default; each size of -1 is `open_size`.
inline Feeds random_feeds(const Program& program, uint64_t seed = 0, int64_t open_size = 3) {
  std::mt19937 random(seed);
  Feeds feeds;
  const Compiled compiled = compile(program, false);
  for (const Declared& param :
       compiled.plan->blocks[compiled.plan->block_index.at("main")].params) {
    if (param.initial.has_value() || !is_float(param.type.dtype())) continue;
    Shape shape;
    for (const int64_t size : param.type.shape()) shape.push_back(size < 0 ? open_size : size);
    feeds[param.name] = convert_exactly(random_eighths(random, shape), param.type.dtype());
  }
  return feeds;
}

struct Ending {
  Results results;
  std::string printed;
  std::string failure;
};

inline Ending ending_of(const Program& program, const Feeds& feeds, bool optimize) {
  Executor executor({.workers = 2, .log_level = LogLevel::kOff, .optimize = optimize});
  Ending ending;
  const auto print = [&](std::string_view line) { ending.printed += std::string(line) + "\n"; };
  try {
    ending.results = executor.run(program, feeds, {.on_print = print});
  } catch (const RunError& error) {
    ending.failure = error.what();
  }
  return ending;
}

// Integers must be equal.
inline testing::AssertionResult are_near(const Results& actual, const Results& expected,
                                         double tolerance) {
  for (const auto& [name, value] : expected) {
    const Tensor &got = actual[name].tensor(), &wanted = value.tensor();
    if (got == wanted) continue;
    if (got.dtype() != wanted.dtype() || !is_float(wanted.dtype())) {
      return testing::AssertionFailure()
             << name << " is " << to_string(got) << ", not " << to_string(wanted);
    }
    if (testing::AssertionResult near = is_near(got, wanted, tolerance); !near) {
      return near << " in " << name;
    }
  }
  return testing::AssertionSuccess();
}

// Whether it ends alike with the passes and without. The results must be tensors.
inline testing::AssertionResult runs_alike(const Program& program, const Feeds& feeds,
                                           double tolerance = 1e-4) {
  const Ending plain = ending_of(program, feeds, false), fast = ending_of(program, feeds, true);
  if (plain.failure != fast.failure || plain.printed != fast.printed) {
    return testing::AssertionFailure() << "optimized:\n"
                                       << fast.printed << fast.failure << "\nas written:\n"
                                       << plain.printed << plain.failure;
  }
  return are_near(fast.results, plain.results, tolerance);
}

inline testing::AssertionResult runs_alike(const Program& program) {
  return runs_alike(program, random_feeds(program));
}

}  // namespace sluice::passes
