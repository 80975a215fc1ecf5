// Snapshots whose checksum is right, and whose contents are not.
#include <cmath>
#include <functional>

#include "executor/fixture.h"
#include "support/outcome.h"
#include "support/resume.h"
#include "support/snapshot_file.h"

namespace sluice::text {
namespace {

using Saved = proto::Snapshot;

// In the fixture, "main" sleeps inside a for_each, and "source" waits inside a call.
class CraftedSnapshot : public testing::Test {
 protected:
  // The result "sum", or why the snapshot was refused.
  std::string resumed_after(const std::function<void(Saved&)>& change) {
    SnapshotFile file =
        *SnapshotFile::parse(without_checksum(file_bytes(fixture_ / kFirstSnapshot)));
    file.message.mutable_blocks(0)->set_ms_left(0);
    change(file.message);
    const Scratch folder;
    folder.write(kFirstSnapshot, with_checksum(file.bytes()));
    return outcome_of<InvalidInput>([&] {
      const RunOptions options{.on_print = [](std::string_view) {},
                               .checkpoint = {.folder = folder.folder(), .resume = true}};
      return Tensor(executor_.run(program_, {}, options)["sum"].tensor());
    });
  }

  static Saved::Frame& frame(Saved& saved, int block = 0, int depth = 0) {
    return *saved.mutable_blocks(block)->mutable_frames(depth);
  }
  static Saved::Variable& variable(Saved::Frame& frame, const std::string& name) {
    return *std::ranges::find(*frame.mutable_variables(), name, &Saved::Variable::name);
  }
  static void omit(Saved::Frame& frame, const std::string& name) {
    variable(frame, name).Swap(&*frame.mutable_variables()->rbegin());
    frame.mutable_variables()->RemoveLast();
  }

  const std::filesystem::path fixture_ = SLUICE_SOURCE_DIR "/tests/executor/format1";
  const Program program_ = Program::load(fixture_ / "program.pbtxt");
  Executor executor_{{.workers = 1}};
};

TEST_F(CraftedSnapshot, OneThatDoesNotFitItsProgramIsRefused) {
  for (const auto& [change, part] :
       std::vector<std::pair<std::function<void(Saved&)>, std::string>>{
           {[](Saved& s) { omit(frame(s), "sum"); }, "lacks \"sum\""},
           {[](Saved& s) { omit(frame(s), "notes"); }, "lacks \"notes\""},
           {[](Saved& s) { omit(frame(s, 1, 0), "c"); }, "source/ops[0] lacks \"c\""},
           {[](Saved& s) { omit(frame(s, 1, 1), "x"); }, "lacks \"x\""},
           {[](Saved& s) { frame(s).clear_loops(); }, "lacks the channel of its loop"},
           {[](Saved& s) { *frame(s).add_variables() = Saved::Variable(frame(s).variables(0)); },
            "two values for one variable"},
           {[](Saved& s) { variable(frame(s), "sum").mutable_value()->set_integer(1); },
            "is not the FLOAT32"},
           {[](Saved& s) { frame(s).set_scopes_left(1); }, "only a jump"},
           {[](Saved& s) { s.mutable_blocks(1)->set_started_by("main/ops[0]"); },
            "starts no block"},
           {[](Saved& s) { s.mutable_blocks(0)->set_ms_left(NAN); }, "time left"}}) {
    EXPECT_TRUE(says(resumed_after(change), part));
  }
}

TEST_F(CraftedSnapshot, AVariableThatWillNotBeReadIsDropped) {
  const std::string outcome = resumed_after([](Saved& saved) {
    Saved::Variable dead = variable(frame(saved), "sum");
    dead.set_name("step");
    *frame(saved).add_variables() = dead;
  });
  EXPECT_EQ(outcome, "FLOAT32[2] [15, 30]");
}

TEST_F(CraftedSnapshot, WhatThisReleaseDoesNotKnowIsRefusedAndNotPassedOver) {
  EXPECT_TRUE(says(resumed_after([](Saved& saved) { saved.set_version(2); }), "version 2"));
  EXPECT_TRUE(says(
      resumed_after([](Saved& saved) { ASSERT_TRUE(frame(saved).MergeFromString("\x78\x01")); }),
      "unknown field 15 at blocks[0]/frames[0]"));
  EXPECT_TRUE(says(resumed_after([](Saved& saved) {
                     saved.mutable_buffers(0)->set_dtype(static_cast<proto::DType>(99));
                   }),
                   "unknown DType value 99"));
}

TEST(CraftedSnapshotTables, ANumberThatLeadsNowhereOrToAnotherTypeIsRefused) {
  const std::string texts = "list { dtype: STRING }";
  const Program holding =
      program(op("constant", R"(out: "text" value { dtype: STRING strings: "hello" })") +
              let("l", "sequence_construct", {"text"}) + let("x", "fill", {"1.0", "4"}) +
              op("channel_create", R"(out: "c" capacity: 1 elements { )" + texts +
                                       " } elements { " + kFloats + " }") +
              send("c", {"l", "x"}) + sleep("1e6") + recv("c", {"l", "x"}) + print({"l", "x"}));
  Resumed original(holding);
  ASSERT_TRUE(original.stop_after(60, 0));
  const std::string bytes = without_checksum(file_bytes(original.folder / kFirstSnapshot));

  using Change = std::function<void(SnapshotFile&)>;
  const auto held = [](SnapshotFile& f) { return f.message.mutable_channels(0)->mutable_held(); };
  const auto item = [](SnapshotFile& f) { return f.message.mutable_lists(0); };
  for (const auto& [change, part] : std::vector<std::pair<Change, std::string>>{
           {[](SnapshotFile&) {}, "[hello] [1, 1, 1, 1]"},
           {[&](SnapshotFile& f) { held(f)->set_words(0, 1); }, "a list is missing"},
           {[&](SnapshotFile& f) { held(f)->set_words(1, -1); }, "a tensor is missing"},
           {[&](SnapshotFile& f) { held(f)->add_words(0); }, "a message is incomplete"},
           {[&](SnapshotFile& f) { held(f)->MergeFrom(Saved::Words(*held(f))); }, "does not fit"},
           {[&](SnapshotFile& f) { item(f)->set_words(0, held(f)->words(1)); }, "not the STRING"},
           {[](SnapshotFile& f) { f.message.mutable_tensors(0)->set_buffer(2); },
            "a buffer is missing"},
           {[](SnapshotFile& f) { f.message.mutable_buffers(0)->set_count(1'000'000'000); },
            "cut short"},
           {[](SnapshotFile& f) { f.buffers += "x"; }, "after its last buffer"}}) {
    SnapshotFile file = *SnapshotFile::parse(bytes);
    file.message.mutable_blocks(0)->set_ms_left(0);
    change(file);
    Resumed resumed(holding);
    resumed.folder.write(kFirstSnapshot, with_checksum(file.bytes()));
    Executor executor({.workers = 1});
    const std::string outcome = outcome_of<InvalidInput>([&] { resumed.finish(executor); });
    EXPECT_TRUE(says(resumed.output + outcome, part));
  }
}

}  // namespace
}  // namespace sluice::text
