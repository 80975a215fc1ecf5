#include "ir/protobuf.h"

#include <google/protobuf/util/message_differencer.h>

#include <filesystem>

#include "program/descs.h"
#include "support/programs.h"

namespace sluice::ir {
namespace {

using google::protobuf::Message;
using google::protobuf::util::MessageDifferencer;

// The format can spell one tensor in several ways.
void respell_tensors(Message& message) {
  if (auto* tensor = dynamic_cast<proto::TensorDesc*>(&message)) {
    *tensor = to_desc(from_desc(*tensor));
    return;
  }
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr || field->is_map()) continue;
    if (!field->is_repeated()) {
      respell_tensors(*reflection.MutableMessage(&message, field));
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      respell_tensors(*reflection.MutableRepeatedMessage(&message, field, i));
    }
  }
}

proto::ProgramDesc written_back(const Program& program) {
  Sites sites(ProgramBody::of(program).source);
  proto::ProgramDesc desc;
  desc.set_version(sites.source().desc.version());
  for (const Block& block : from_protobuf(sites).blocks) *desc.add_blocks() = to_protobuf(block);
  return desc;
}

// Empty if there are none.
std::string changes_by_round_trip(const Program& program) {
  proto::ProgramDesc before = ProgramBody::of(program).source->desc;
  proto::ProgramDesc after = written_back(program);
  if (MessageDifferencer::Equals(before, after)) return "";
  respell_tensors(before);
  respell_tensors(after);
  std::string report;
  MessageDifferencer differencer;
  differencer.ReportDifferencesToString(&report);
  differencer.Compare(before, after);
  return report;
}

TEST(IrProtobuf, EveryExampleAndConformanceCaseComesBackTheSame) {
  for (const char* folder : {"programs", "tests/conformance/cases"}) {
    int programs = 0;
    for (const auto& file : std::filesystem::recursive_directory_iterator(
             std::filesystem::path(SLUICE_SOURCE_DIR) / folder)) {
      if (file.path().extension() != ".pbtxt") continue;
      EXPECT_EQ(changes_by_round_trip(Program::load(file.path())), "") << file.path();
      ++programs;
    }
    EXPECT_GT(programs, 10) << folder;
  }
}

TEST(IrProtobuf, OptionalFieldsStayGivenOrLeftOut) {
  using text::op;
  const std::string elements = " elements { dtype: INT64 }";
  const Program program = text::program(
      op("link_open", "out: 'a' name: 'x' to: '1'" + elements) +
      op("link_open", "out: 'b' name: 'y' from: '0' capacity: 0" + elements) +
      op("link_open", "out: 'c' name: 'z' from: '0' capacity_from: 'n'" + elements) +
      op("channel_create", "out: 'd'") + op("while_loop", "") + op("select", "") +
      op("broadcast", "name: 'b' values: 'n' out: 'm' root: '1'") +
      op("all_reduce", "name: 'r' values: 'n' out: 'm' reduction: MAX") + op("barrier", ""));
  EXPECT_EQ(changes_by_round_trip(program), "");
}

TEST(IrProtobuf, AValueThatFillsAShapeIsWrittenOnce) {
  const Program program = text::program(
      text::op("constant", "out: 'x' value { dtype: FLOAT32 shape: [1000, 1000] floats: 2 }"));
  EXPECT_TRUE(
      MessageDifferencer::Equals(written_back(program), ProgramBody::of(program).source->desc));
}

}  // namespace
}  // namespace sluice::ir
