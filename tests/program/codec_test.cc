#include <google/protobuf/util/json_util.h>

#include <bit>
#include <cmath>

#include "program/body.h"
#include "program/descs.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {
namespace {

using Format = Program::Format;

const Source& source_of(const Program& program) { return *ProgramBody::of(program).source; }

std::string parse_fault(std::string_view bytes, Format format = Format::kText) {
  return outcome_of<InvalidProgram>([&] { Program::parse(bytes, format, "p"); });
}

void expect_lossless(const Program& program) {
  for (const Format format : {Format::kText, Format::kJson, Format::kBinary}) {
    const std::string bytes = program.serialize(format);
    EXPECT_EQ(Program::parse(bytes, format).serialize(Format::kBinary),
              program.serialize(Format::kBinary))
        << bytes;
  }
}

std::string repeated(const std::string& text, int times) {
  std::string result;
  while (times-- > 0) result += text;
  return result;
}

TEST(ProgramCodec, EveryConformanceCaseSurvivesEveryFormat) {
  int cases = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(SLUICE_SOURCE_DIR "/tests/conformance/cases")) {
    SCOPED_TRACE(entry.path());
    expect_lossless(Program::load(entry.path()));
    ++cases;
  }
  EXPECT_GT(cases, 70);
}

TEST(ProgramCodec, AwkwardValuesSurviveEveryFormat) {
  expect_lossless(Program::parse(R"(version: 1 blocks { name: "é \"q\" \\ \n \001 \177 😀"
    ops { constant { value { floats: [-0.0, 0, nan, inf, -inf, 5e-324, 1.7976931348623157e308, 0.1, 1e20, 1e15, -9007199254740994]
      ints: [-9223372036854775808, 9223372036854775807] raw: "\000\377\"1" strings: ["", "a"] } } }
    ops { channel_create { capacity: 0 } } ops { channel_create { capacity_from: "" } }
    ops { jump: JUMP_UNSPECIFIED } ops { } ops { select { cases { default {} } } }
    ops { kernel { attrs { key: "" value {} } attrs { key: "b" value { floats: -0.0 } } } origin: "a.cc:1" }
  } blocks {})"));
}

TEST(ProgramCodec, TheDeepestValidProgramSurvivesEveryFormat) {
  expect_lossless(Program::parse(
      "blocks {" + repeated("ops { select { cases {", 16) + "ops { channel_create { elements {" +
      repeated("channel { elements {", 16) + "dtype: BOOL" + repeated("}", 32 + 3 + 48 + 1)));
}

TEST(ProgramCodec, ReadsTheJsonThatProtobufWrites) {
  const Program program =
      Program::load(SLUICE_SOURCE_DIR "/tests/conformance/cases/fluid_fibonacci.pbtxt");
  std::string json;
  ASSERT_TRUE(google::protobuf::util::MessageToJsonString(source_of(program).desc, &json).ok());
  EXPECT_EQ(Program::parse(json, Format::kJson).serialize(), program.serialize());
}

TEST(ProgramCodec, TextHasShortOpsOnOneLineAndAttributesInOrder) {
  const std::string text = R"(blocks {
  name: "main"
  params { name: "n" type { dtype: INT64 shape: [2, -1] } }
  ops { kernel { type: "k" args: ["a", "b"] attrs { key: "a" value { ints: 1 } } attrs { key: "b" value {} } } }
  ops {
    while_loop {
      ops { jump: BREAK }
      ops { print { values: "n" } }
    }
  }
}
)";
  EXPECT_EQ(Program::parse(text).serialize(), text);
}

TEST(ProgramCodec, TextErrorsGiveThePlaceAndTheNearestName) {
  EXPECT_EQ(parse_fault("blocks {\n  ops { kernl\n { } }\n}"),
            "p:2:9: error: OpDesc has no field \"kernl\"; did you mean \"kernel\"?");
  EXPECT_TRUE(says(parse_fault("blocks { params { type { dtype: FLOAT } } }"),
                   "p:1:33: error: \"FLOAT\" is not a DType; use one of BOOL, UINT8"));
  EXPECT_TRUE(says(parse_fault("blocks {\n name: 3 }"), "p:2:8: error: Expected string"));
  EXPECT_TRUE(says(parse_fault("blocks {"), "p:1:9: error: "));
  EXPECT_TRUE(
      says(parse_fault("blocks {\n ops { jump: 9 } }"), "p:2:2: error: unknown Jump value 9"));
  EXPECT_TRUE(says(parse_fault("blocks { name: \"\\377\" }"),
                   "p:1:1: error: text that is not valid UTF-8"));
  EXPECT_TRUE(says(parse_fault("\xFF\xFE"
                               "b"),
                   "UTF-16"));
}

TEST(ProgramCodec, ErrorsNameMessagesAsTheInstalledSchemaDoes) {
  EXPECT_TRUE(says(parse_fault("blocks { [a.b]: 1 }"), "sluice.proto.BlockDesc"));
}

TEST(ProgramCodec, JsonErrorsGiveThePlaceAndTheNearestName) {
  EXPECT_EQ(parse_fault("{\"blocks\": [\n  {\"ops\": [{\"ifElse\": {}}], \"nme\": \"a\"}]}",
                        Format::kJson),
            "p:2:29: error: BlockDesc has no field \"nme\"; did you mean \"name\"?");
  EXPECT_TRUE(
      says(parse_fault(R"({"blocks": [{"ops": [{"kernel": {"attrs": {"to": {"dtype": "F"}}}}]}]})",
                       Format::kJson),
           "p:1:60: error: \"F\" is not a DType"));
  EXPECT_TRUE(
      says(parse_fault("{\n\"blocks\" []}", Format::kJson), "p:2:10: error: not valid JSON"));
  EXPECT_TRUE(says(parse_fault("", Format::kJson), "p:1:1: error: not valid JSON"));
  EXPECT_TRUE(says(parse_fault(R"({"blocks": [{"name": 3}]})", Format::kJson), "name"));
}

TEST(ProgramCodec, BinaryWithUnknownPartsOrDamageIsRefused) {
  EXPECT_EQ(parse_fault("\x12\x02\x78\x01", Format::kBinary),
            "p: error: unknown field 15 at blocks[0]");
  EXPECT_TRUE(says(parse_fault("\x12\x04\x22\x02\x78\x07", Format::kBinary),
                   "unknown Jump value 7 at blocks[0]/ops[0]/jump"));
  EXPECT_TRUE(says(parse_fault("blocks { name: \"main\" }", Format::kBinary), ".pbtxt"));
}

TEST(ProgramCodec, AnUnknownOpOrEnumNumberIsRefusedInEveryFormat) {
  EXPECT_TRUE(says(parse_fault("blocks { ops { teleport {} } }"), "no field \"teleport\""));
  EXPECT_TRUE(says(parse_fault(R"({"blocks": [{"ops": [{"teleport": {}}]}]})", Format::kJson),
                   "no field \"teleport\""));
  EXPECT_TRUE(says(parse_fault("\x12\x06\x22\x04\xFA\x01\x01x", Format::kBinary),
                   "unknown field 31 at blocks[0]/ops[0]"));
  EXPECT_TRUE(says(parse_fault(R"({"blocks": [{"ops": [{"jump": 9}]}]})", Format::kJson),
                   "unknown Jump value 9"));
  EXPECT_TRUE(says(parse_fault("blocks { ops { all_reduce { reduction: MEAN } } }"),
                   "not a Reduction; use one of SUM, PROD"));
}

TEST(ProgramCodec, ANewerVersionIsReportedBeforeItsUnknownFields) {
  EXPECT_TRUE(says(parse_fault("version: 2 novel: 1"), "format version 2"));
  EXPECT_TRUE(
      says(parse_fault(R"({"novel": 1, "version": 2})", Format::kJson), "format version 2"));
  EXPECT_TRUE(says(parse_fault("\x08\x02\x78\x01", Format::kBinary), "format version 2"));
}

TEST(ProgramCodec, EndlessNestingIsRefused) {
  EXPECT_TRUE(
      says(parse_fault("blocks {" + repeated("ops { scope {", 100'000)), "nested too deeply"));
  EXPECT_TRUE(says(
      parse_fault("{\"blocks\": [{" + repeated("\"ops\": [{\"scope\": {", 100'000), Format::kJson),
      "nested too deeply"));
  EXPECT_TRUE(says(parse_fault("{\"blocks\": " + repeated("[", 100'000), Format::kJson), "error"));
}

TEST(ProgramCodec, AByteOrderMarkAndCrlfChangeNothing) {
  const std::string plain = Program::parse("blocks { name: \"a\" }").serialize();
  EXPECT_EQ(Program::parse("\xEF\xBB\xBF# é\r\n#\rblocks {\r\nname: \"a\"\r\n}\r\n").serialize(),
            plain);
  EXPECT_EQ(Program::parse("\xEF\xBB\xBF{\r\n\"blocks\": [{\"name\": \"a\"}]}\r\n", Format::kJson)
                .serialize(),
            plain);
}

TEST(ProgramCodec, PartsHavePositionsExceptInTheListForm) {
  const Program program = Program::parse(
      "blocks {\n  ops { select {\n    cases { ops: [{ jump: BREAK }, { scope { ops {} } }] } } "
      "}\n}");
  const Source& source = source_of(program);
  auto place = [&](const auto& part) {
    const auto found = source.positions.find(&part);
    return found == source.positions.end() ? std::pair(0, 0)
                                           : std::pair(found->second.line, found->second.column);
  };
  const proto::SelectCase& choice = source.desc.blocks(0).ops(0).select().cases(0);
  EXPECT_EQ(place(source.desc.blocks(0).ops(0)), std::pair(2, 3));
  EXPECT_EQ(place(choice), std::pair(3, 5));
  EXPECT_EQ(place(choice.ops(0)), std::pair(0, 0));
  EXPECT_EQ(place(choice.ops(1).scope().ops(0)), std::pair(3, 46));
}

TEST(ProgramCodec, TheFingerprintFollowsContentNameAndPositions) {
  auto print = [](const char* text, const char* name) {
    return source_of(Program::parse(text, Format::kText, name)).fingerprint;
  };
  EXPECT_EQ(print("blocks {}", "a"), print("blocks {}", "a"));
  EXPECT_NE(print("blocks {}", "a"), print("blocks {}", "b"));
  EXPECT_NE(print("blocks {}", "a"), print("\nblocks {}", "a"));
  proto::ProgramDesc desc;
  const auto empty = source_of(ProgramBody::make(desc)).fingerprint;
  EXPECT_EQ(source_of(ProgramBody::make(desc)).fingerprint, empty);
  desc.add_blocks();
  EXPECT_NE(source_of(ProgramBody::make(desc)).fingerprint, empty);
}

TEST(ProgramFiles, TheNameChoosesTheFormat) {
  const Scratch scratch;
  const Program program = Program::parse(
      R"(blocks { name: "main" params { name: "n" type { dtype: INT32 } initial { dtype: INT32 ints: 1 } } })");
  for (const auto& [name, format] : {std::pair{"a.PBTXT", Format::kText},
                                     {"a.txtpb", Format::kText},
                                     {"a.textproto", Format::kText},
                                     {"a.json", Format::kJson},
                                     {"a.pb", Format::kBinary}}) {
    program.save(scratch / name);
    EXPECT_EQ(file_bytes(scratch / name), program.serialize(format));
    const Program::Variable param = Program::load(scratch / name).params().at(0);
    EXPECT_TRUE(param.name == "n" && param.type == DType::kInt32 && param.has_initial);
  }
  EXPECT_TRUE(
      says(outcome_of<InvalidInput>([&] { program.results("mian"); }), "did you mean \"main\""));
  EXPECT_TRUE(says(outcome_of<InvalidInput>([&] { Program::load(scratch / "a.jsn"); }),
                   "did you mean \"a.json\""));
}

proto::VarDesc var_desc(const std::string& fields) {
  return source_of(Program::parse("blocks { params { " + fields + " } }")).desc.blocks(0).params(0);
}

TEST(Descs, TensorsAreReadOrRefusedWithTheCause) {
  for (const auto& [fields, expected] : std::vector<std::pair<std::string, std::string>>{
           {"dtype: INT32 shape: [2, 2] ints: 7", "INT32[2, 2] [[7, 7], [7, 7]]"},
           {"dtype: BOOL shape: 2 ints: [0, 1]", "BOOL[2] [false, true]"},
           {"dtype: STRING shape: 0", "STRING[0] []"},
           {"dtype: FLOAT32 floats: 3.4028235e38", "FLOAT32 3.4028235e+38"},
           {"dtype: INT32 raw: \"\\001\\001\\000\\000\"", "INT32 257"},
           {"ints: 1", "the dtype is missing"},
           {"dtype: INT64", "INT64 needs 1 value, not 0"},
           {"dtype: INT64 shape: 3 ints: [1, 2]", "INT64[3] needs 3 values, not 2"},
           {"dtype: INT64 shape: -1 ints: 1", "negative size"},
           {"dtype: INT64 shape: [4000000000, 4000000000] ints: 1", "larger than the limit"},
           {"dtype: UINT8 ints: 256", "256 is out of range for UINT8"},
           {"dtype: BOOL ints: 2", "2 is out of range for BOOL"},
           {"dtype: FLOAT32 floats: 1e39", "out of range for FLOAT32"},
           {"dtype: FLOAT32 ints: 1", "FLOAT32 values go in `floats`"},
           {"dtype: INT32 raw: \"abc\"", "needs 4 bytes in `raw`, not 3"},
           {"dtype: BOOL raw: \"\\002\"", "must be 0 or 1"},
           {"dtype: UINT8 raw: \"a\" ints: 1", "one field"}}) {
    const proto::VarDesc desc = var_desc("initial { " + fields + " }");
    EXPECT_TRUE(says(outcome_of([&] { return from_desc(desc.initial()); }), expected));
  }
}

TEST(Descs, MalformedTypesAreRefused) {
  for (const auto& [fields, expected] : std::vector<std::pair<std::string, std::string>>{
           {"", "exactly one"},
           {"dtype: BOOL resource: \"r\"", "exactly one"},
           {"channel {} shape: 1", "only a tensor"},
           {"dtype: BOOL shape: -2", "below -1"},
           {"list { resource: \"r\" }", "a list holds tensors or channels"},
           {repeated("channel { elements {", 17) + "dtype: BOOL" + repeated("}", 34),
            "at most 16"}}) {
    const proto::VarDesc desc = var_desc("type { " + fields + " }");
    EXPECT_TRUE(says(outcome_of([&] { from_desc(desc.type()); }), expected));
  }
  const Type nested = Type::channel(
      {Type::list(Type(DType::kUint8, {-1, 3})), Type::channel({}), Type::resource("r")});
  EXPECT_TRUE(from_desc(to_desc(nested)) == nested);
}

TEST(Descs, TensorsKeepEveryBit) {
  const float odd_nan = std::bit_cast<float>(0xFFC01234);
  for (const std::vector<float>& values :
       {std::vector{0.0F, -0.0F}, {odd_nan, 1}, {0.1F, 0.1F}, {1e-45F, INFINITY}}) {
    const Tensor back = from_desc(to_desc(Tensor({2}, values)));
    for (int i = 0; i < 2; ++i)
      EXPECT_EQ(std::bit_cast<uint32_t>(back.values<float>()[i]),
                std::bit_cast<uint32_t>(values[i]));
  }
  EXPECT_EQ(to_desc(Tensor::zeros(DType::kFloat32, {1000})).floats_size(), 1);
}

}  // namespace
}  // namespace sluice
