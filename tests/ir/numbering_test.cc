#include "ir/numbering.h"

#include "ir/protobuf.h"
#include "support/numbered.h"
#include "support/programs.h"

namespace sluice::ir {
namespace {

using text::let;
using text::op;
using text::print;
using text::set;

Module module_of(const std::string& main) {
  Sites sites(ProgramBody::of(text::program(main)).source);
  return from_protobuf(sites);
}

std::string numbered_main(const std::string& main) {
  return numbered(module_of(main).blocks[0].ops);
}

TEST(Numbering, EachReadNamesTheLatestWrite) {
  EXPECT_EQ(numbered_main(set("x", "1") + let("x", "add", {"x", "x"}) + print({"x"})),
            "x0 = assign 1; x1 = add x0 x0; print x1");
}

TEST(Numbering, ALoopTakesAndGivesOnlyWhatItWrites) {
  EXPECT_EQ(numbered_main(set("x", "1") + set("n", "2") +
                          text::repeat("x", let("x", "add", {"x", "n"})) + print({"x", "n"})),
            "x0 = assign 1; n0 = assign 2; "
            "i0 = for_loop x0 (x1 i1) { x2 = add x1 n0 } -> x3 i2; print x3 n0");
}

TEST(Numbering, AWhileLoopTestsItsArgument) {
  EXPECT_EQ(numbered_main(set("go", "true") + op("while_loop", "cond: 'go' " + set("go", "false"))),
            "go0 = assign true; while_loop go1 (go1) { go2 = assign false } -> go3");
}

TEST(Numbering, AnOuterLoopCarriesWhatAnInnerOneWrites) {
  EXPECT_EQ(numbered_main(set("x", "1") +
                          text::forever(print({"x"}) + text::forever(let("x", "neg", {"x"})))),
            "x0 = assign 1; while_loop (x1) { print x1; while_loop (x2) { x3 = neg x2 } -> x4 } "
            "-> x5");
}

TEST(Numbering, ABranchDoesNotSeeWhatTheOtherWrites) {
  EXPECT_EQ(numbered_main(set("x", "1") + text::if_else("true", set("x", "2"), print({"x"})) +
                          print({"x"})),
            "x0 = assign 1; if_else true { x1 = assign 2 } { print x0 } -> x2; print x2");
}

TEST(Numbering, ASelectCaseAloneSeesWhatItReceives) {
  const std::string cases = "cases { recv { channel: 'c' out: 'x' } " + print({"x"}) +
                            "} cases { send { channel: 'c' values: 'x' } }";
  EXPECT_EQ(numbered_main(text::create("c") + set("x", "1") + op("select", cases) + print({"x"})),
            "c0 = channel_create; x0 = assign 1; "
            "select { x1 = channel_recv c0; print x1 } { channel_send c0 x0 } -> x2; print x2");
}

TEST(Numbering, AScopeMergesNothing) {
  EXPECT_EQ(numbered_main(set("x", "1") + text::scope(set("x", "2")) + print({"x"})),
            "x0 = assign 1; scope { x1 = assign 2 }; print x1");
}

TEST(Numbering, PortsAreTheFirstAndTheLastValues) {
  const Module module =
      module_of(text::param("x") + text::result("x") + let("x", "add", {"x", "unset"}));
  const Block& block = module.blocks[0];
  const Op& add = block.ops.front();
  EXPECT_EQ(add.in[0], block.params[0].value);
  EXPECT_EQ(add.in[1]->maker, nullptr);
  EXPECT_EQ(block.results[0].value, add.out[0]);
  EXPECT_EQ(add.out[0]->maker, &add);
}

TEST(Numbering, ASecondTimeKeepsTheMerges) {
  Module module = module_of(set("x", "1") + text::forever(let("x", "neg", {"x"})));
  Block& block = module.blocks[0];
  const std::vector<Value*> merged = block.ops.back().merged;
  number_values(block);
  EXPECT_EQ(block.ops.back().merged, merged);
  EXPECT_TRUE(merged.at(0)->is_merge);
}

}  // namespace
}  // namespace sluice::ir
