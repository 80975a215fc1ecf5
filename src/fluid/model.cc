#include "fluid/model.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "sluice/own/fluid.pb.h"

namespace sluice::fluid {
namespace {

struct ElementKind {
  int number;
  std::string_view name;
  int bytes;
  std::optional<DType> dtype;
};

constexpr ElementKind kElementKinds[] = {
    {0, "BOOL", 1, DType::kBool},
    {1, "INT16", 2},
    {2, "INT32", 4, DType::kInt32},
    {3, "INT64", 8, DType::kInt64},
    {4, "FLOAT16", 2},
    {5, "FLOAT32", 4, DType::kFloat32},
    {6, "FLOAT64", 8, DType::kFloat64},
    {20, "UINT8", 1, DType::kUint8},
    {21, "INT8", 1},
    {22, "BFLOAT16", 2},
    {23, "COMPLEX64", 8},
    {24, "COMPLEX128", 16},
};

ElementKind element_kind(int64_t number) {
  const auto* found = std::ranges::find(kElementKinds, number, &ElementKind::number);
  return found == std::end(kElementKinds) ? ElementKind{} : *found;
}

bool parse_message(std::string_view bytes, google::protobuf::MessageLite& message) {
  return std::ssize(bytes) <= limits::kProgramBytes &&
         message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

TensorType read_type(const wire::Tensor& desc) {
  return {desc.element(), {desc.sizes().begin(), desc.sizes().end()}};
}

Variable read_variable(const wire::Variable& desc) {
  enum Kind { kDense = 7, kFeedHolder = 9, kFetchHolder = 10, kReader = 15, kRaw = 17 };
  const int kind = desc.type().kind();
  const bool has_data =
      kind != kFeedHolder && kind != kFetchHolder && kind != kReader && kind != kRaw;
  return {kind == kDense, desc.persistable() && has_data, read_type(desc.type().dense().tensor())};
}

Setting read_setting(const wire::Attribute& desc) {
  enum Kind { kFlag = 6, kBlock = 8, kBlocks = 10, kFloat64s = 12, kFloat64 = 15 };
  const int kind = desc.kind();
  Setting setting{.is_flag = kind == kFlag,
                  .is_plain = kind == kFloat64 || (kind >= 0 && kind <= kFloat64s &&
                                                   kind != kBlock && kind != kBlocks)};
  const auto gather = [](auto& all, const auto&... fields) {
    (all.insert(all.end(), fields.begin(), fields.end()), ...);
  };
  gather(setting.value.ints, desc.int32_value(), desc.int32_list(), desc.int64_value(),
         desc.int64_list(), desc.flag_value(), desc.flag_list());
  gather(setting.value.floats, desc.float_value(), desc.float_list(), desc.double_value(),
         desc.double_list());
  gather(setting.value.strings, desc.text_value(), desc.text_list());
  return setting;
}

ByName<std::vector<std::string>> read_slots(
    const google::protobuf::RepeatedPtrField<wire::Slot>& descs) {
  ByName<std::vector<std::string>> slots;
  for (const wire::Slot& slot : descs) {
    for (const std::string& name : slot.variables()) slots[slot.name()].push_back(name);
  }
  return slots;
}

Op read_op(const wire::Op& desc) {
  Op op{desc.type(), read_slots(desc.inputs()), read_slots(desc.outputs())};
  for (const wire::Attribute& attribute : desc.attributes()) {
    // Skips Python's traceback, which makes up most of a file.
    if (attribute.name() == "op_callstack") continue;
    op.attributes[attribute.name()] = read_setting(attribute);
  }
  return op;
}

[[noreturn]] void fail_for_kind(std::string_view name, std::string_view kind) {
  fail("the attribute {} must be {}", quote(name), kind);
}

}  // namespace

TensorType TensorType::parse(std::string_view bytes) {
  wire::Tensor desc;
  if (!parse_message(bytes, desc) || !desc.has_element()) fail("its description is malformed");
  return read_type(desc);
}

std::optional<DType> dtype_of(int64_t element) { return element_kind(element).dtype; }

int64_t element_size(int element) { return element_kind(element).bytes; }

std::string element_name(int64_t element) {
  const std::string_view name = element_kind(element).name;
  return name.empty() ? fmt::format("type {}", element) : std::string(name);
}

std::string describe(const TensorType& type) {
  return fmt::format("{}[{}]", element_name(type.element), fmt::join(type.sizes, ", "));
}

std::vector<int64_t> Op::integers(std::string_view name) const {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return {};
  const Attribute& value = found->second.value;
  if (!value.floats.empty() || !value.strings.empty()) fail_for_kind(name, "made of integers");
  return value.ints;
}

std::vector<double> Op::reals(std::string_view name) const {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return {};
  const Attribute& value = found->second.value;
  if (!value.strings.empty()) fail_for_kind(name, "made of numbers");
  if (!value.floats.empty()) return value.floats;
  return {value.ints.begin(), value.ints.end()};
}

int64_t Op::integer(std::string_view name, int64_t fallback) const {
  if (!attributes.contains(name)) return fallback;
  const std::vector<int64_t> values = integers(name);
  if (values.size() != 1) fail_for_kind(name, "one integer");
  return values[0];
}

double Op::real(std::string_view name, double fallback) const {
  if (!attributes.contains(name)) return fallback;
  const std::vector<double> values = reals(name);
  if (values.size() != 1) fail_for_kind(name, "one number");
  return values[0];
}

std::string Op::text(std::string_view name, std::string_view fallback) const {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return std::string(fallback);
  if (found->second.value.strings.size() != 1) fail_for_kind(name, "one string");
  return found->second.value.strings[0];
}

Model Model::parse(std::string_view bytes) {
  wire::Program desc;
  if (!parse_message(bytes, desc) || desc.blocks().empty()) {
    if (bytes.starts_with('{') && bytes.find(R"("base_code")") != bytes.npos) {
      fail(
          "it is a model in the JSON format of Paddle 3, which sluice does not read; export it "
          "again as a .pdmodel, with FLAGS_enable_pir_api=0 in the environment or with Paddle 2");
    }
    fail("it is not a Fluid program, or it is cut short");
  }
  Model model{.version = desc.version().number()};
  for (const wire::Variable& variable : desc.blocks(0).variables()) {
    if (!model.variables.emplace(variable.name(), read_variable(variable)).second) {
      fail("the variable {} is declared twice", quote(variable.name()));
    }
  }
  for (int block = 0; block < desc.blocks_size(); ++block) {
    for (const wire::Op& op : desc.blocks(block).ops()) {
      (block == 0 ? model.ops : model.nested_ops).push_back(read_op(op));
    }
  }
  return model;
}

}  // namespace sluice::fluid
