// Snapshots whose checksum is right, and whose contents are not.
#include <cmath>
#include <functional>

#include "executor/fixture.h"
#include "support/outcome.h"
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
  EXPECT_TRUE(says(resumed_after([](Saved& saved) { frame(saved).MergeFromString("\x78\x01"); }),
                   "unknown field 15 at blocks[0]/frames[0]"));
  EXPECT_TRUE(says(resumed_after([](Saved& saved) {
                     saved.mutable_buffers(0)->set_dtype(static_cast<proto::DType>(99));
                   }),
                   "unknown DType value 99"));
}

}  // namespace
}  // namespace sluice::text
