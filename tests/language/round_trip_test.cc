#include "fuzz/round_trip.h"

#include <bit>
#include <cmath>
#include <filesystem>

#include "language/running.h"
#include "sluice/builder.h"
#include "sluice/fluid.h"
#include "support/programs.h"

namespace sluice::language {
namespace {

using fuzz::changes_through_source;

TEST(RoundTrip, EveryStoredProgramThatIsValidSurvives) {
  int valid = 0;
  for (const char* folder : {"/programs", "/tests"}) {
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(SLUICE_SOURCE_DIR + std::string(folder))) {
      if (entry.path().extension() != ".pbtxt") continue;
      if (outcome_of([&] { Program::load(entry.path()).check(); }) != "ok") continue;
      ++valid;
      EXPECT_EQ(changes_through_source(Program::load(entry.path())), "") << entry.path();
    }
  }
  EXPECT_GT(valid, 100);
  EXPECT_EQ(changes_through_source(import_fluid(SLUICE_SOURCE_DIR "/tests/released/fluid_model")),
            "");
}

TEST(RoundTrip, AnyTextMayBeAName) {
  using namespace text;
  for (const char* name :
       {"for",   "_",     "_ #1", "a b", "a`b",   R"(a\\b)", R"(a\nb)", "“q”",     "INT64",
        "range", "print", "add",  "inf", "ms",    "call",    "kernel",  "channel", "after",
        "copy",  ".x",    "x.0",  "//",  "größe", "tied",    "counting"}) {
    const Program named =
        program(create(name, 1) + send(name, {"1"}) + drain(name, {"v"}, jump("BREAK")) +
                    let("n", "add", {"1", "2"}) + call(name, {"n"}, {"n"}),
                block(name, param(name) + result(name) + sleep(name) + repeat(name, "") +
                                let(name, "neg", {name})));
    EXPECT_NO_THROW(named.check()) << name;
    EXPECT_EQ(changes_through_source(named), "") << name;
  }
}

TEST(RoundTrip, LiteralsKeepTheirSpellingAndAreNotFolded) {
  using namespace text;
  for (const char* literal : {"007", "1.", "-.5", "1E+3", "-0", "-inf", "-infinity", "-nan"}) {
    EXPECT_EQ(changes_through_source(program(let("a", "neg", {literal}) +
                                             let("b", "div", {literal, "3"}) +
                                             let("c", "sub", {"a", literal}))),
              "")
        << literal;
  }
}

TEST(RoundTrip, ConstantsKeepEveryBit) {
  Builder b;
  const auto odd_nan = std::bit_cast<float>(uint32_t{0x7FC12345});
  std::vector<double> many(100);
  for (size_t i = 0; i < many.size(); ++i) many[i] = 1.0 / static_cast<double>(i);
  int count = 0;
  for (const Tensor& tensor :
       {Tensor(-0.0F), Tensor(odd_nan), Tensor(-NAN), Tensor(NAN), Tensor(0.1), Tensor(1e-45F),
        Tensor(INT64_MIN), Tensor(uint8_t{255}), Tensor({2}, std::vector{odd_nan, 1.0F}),
        Tensor({10, 10}, many), Tensor(std::string("\0\"`é", 5)),
        Tensor::zeros(DType::kString, {0, 3}), Tensor::zeros(DType::kBFloat16, {70}),
        Tensor(Float16(0.1F)), Tensor(std::numeric_limits<float>::infinity())}) {
    b.result("r" + std::to_string(++count), b.constant(tensor));
    b.param("p" + std::to_string(count), tensor);
  }
  EXPECT_EQ(changes_through_source(b.build()), "");
}

TEST(RoundTrip, AMalformedOpIsRefusedRatherThanDropped) {
  EXPECT_TRUE(says(outcome_of([] { text::program("ops {}").serialize(Program::Format::kSource); }),
                   "the op is empty"));
}

}  // namespace
}  // namespace sluice::language
