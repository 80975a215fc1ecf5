// An op's message maps to an Op by the types and names of its fields, so a new op needs no code:
//
//   out, ok, index       The members of those names.
//   error                `out`, unless it is empty.
//   KindRow::text        `text`.
//   Any other string     `in`: the single ones in the order of their declaration, then the list.
//   A bool               `flag`.
//   A number or an enum  An attribute of its name, unless it is not set.
//   Ops                  A region.
//   Types, a tensor      `elements`, `value`.
#include "ir/protobuf.h"

#include <algorithm>
#include <unordered_map>

#include "ir/numbering.h"
#include "program/descs.h"
#include "program/literal.h"
#include "program/op_origin.h"
#include "sluice/error.h"

namespace sluice::ir {
namespace {

using google::protobuf::Message;
using FieldDesc = google::protobuf::FieldDescriptor;
using OpDescs = google::protobuf::RepeatedPtrField<proto::OpDesc>;

enum class Part {
  kOut,
  kError,
  kOk,
  kIndex,
  kText,
  kOperand,
  kFlag,
  kNumber,
  kRegion,
  kElements,
  kTensor,
  kOwnCode,  // A kernel's attributes and a select's cases.
};

Part part_of(const FieldDesc& field, Kind kind) {
  if (field.cpp_type() == FieldDesc::CPPTYPE_STRING) {
    if (field.name() == "out") return Part::kOut;
    if (field.name() == "error") return Part::kError;
    if (field.name() == "ok") return Part::kOk;
    if (field.name() == "index") return Part::kIndex;
    return field.name() == row_of(kind).text ? Part::kText : Part::kOperand;
  }
  if (field.cpp_type() == FieldDesc::CPPTYPE_BOOL) return Part::kFlag;
  if (field.message_type() == nullptr) return Part::kNumber;
  if (field.message_type() == proto::OpDesc::descriptor()) return Part::kRegion;
  if (field.message_type() == proto::Type::descriptor()) return Part::kElements;
  return field.message_type() == proto::TensorDesc::descriptor() ? Part::kTensor : Part::kOwnCode;
}

// The single fields first, and then the repeated ones.
void for_each_field(const Message& message, Kind kind,
                    FunctionRef<void(const FieldDesc*, Part)> visit) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  for (const bool repeated : {false, true}) {
    for (int i = 0; i < type.field_count(); ++i) {
      const FieldDesc* field = type.field(i);
      if (field->is_repeated() == repeated) visit(field, part_of(*field, kind));
    }
  }
}

constexpr std::array<std::pair<proto::Jump, Kind>, 3> kJumps{{{proto::BREAK, Kind::kBreak},
                                                              {proto::CONTINUE, Kind::kContinue},
                                                              {proto::RETURN, Kind::kReturn}}};

struct ActionRow {
  const FieldDesc* field() const {
    return proto::SelectCase::descriptor()->FindFieldByNumber(number);
  }

  proto::SelectCase::ActionCase number;
  Kind kind;
  bool over_list = false;
};

constexpr auto kActions = std::to_array<ActionRow>({
    {proto::SelectCase::kSend, Kind::kSend},
    {proto::SelectCase::kRecv, Kind::kRecv},
    {proto::SelectCase::kSendAny, Kind::kSend, true},
    {proto::SelectCase::kRecvAny, Kind::kRecv, true},
    {proto::SelectCase::kTimeout, Kind::kSleep},
    {proto::SelectCase::kDefault, Kind::kDefault},
});

void note_fault(std::string& fault, FunctionRef<void()> read) {
  try {
    read();
  } catch (const Error& error) {
    if (fault.empty()) fault = error.what();
  }
}

StoredTensor read_tensor(const proto::TensorDesc& desc, const Source& source) {
  if (!desc.weights().empty()) return held_tensor(desc, source.weights);
  const Shape shape = checked_type(desc).shape();
  if (shape.rank() == 0 || desc.ints_size() + desc.floats_size() + desc.strings_size() != 1) {
    return from_desc(desc);
  }
  proto::TensorDesc one = desc;
  one.clear_shape();
  return {from_desc(one), shape};
}

proto::TensorDesc write_tensor(const StoredTensor& tensor, HeldWeights* weights) {
  if (weights != nullptr && is_worth_holding(tensor.values)) return hold(tensor.values, *weights);
  proto::TensorDesc desc = to_desc(tensor.values);
  if (!tensor.fills) return desc;
  if (!desc.raw().empty()) return to_desc(tensor.whole());
  desc.mutable_shape()->Add(tensor.fills->begin(), tensor.fills->end());
  return desc;
}

class BlockReader {
 public:
  BlockReader(Sites& sites, Block& block) : sites_(sites), block_(block) {}

  void read(const proto::BlockDesc& desc) {
    block_.name = desc.name();
    block_.params = ports(desc.params(), "params");
    block_.results = ports(desc.results(), "results");
    add_ops(desc.ops(), block_.site, block_.ops);
    number_values(block_);
  }

 private:
  Variable* variable(const std::string& name) {
    Variable*& known = variables_[name];
    if (known == nullptr) known = block_.add_variable(name);
    return known;
  }

  Value* written(const std::string& name) { return block_.add_value(variable(name)); }

  Value* operand(const std::string& text) {
    if (text.empty() || is_literal(text)) return block_.add_literal(text);
    Value*& any = reads_[text];
    if (any == nullptr) any = written(text);
    return any;
  }

  std::vector<Port> ports(const google::protobuf::RepeatedPtrField<proto::VarDesc>& descs,
                          const char* field) {
    std::vector<Port> all;
    for (int i = 0; i < descs.size(); ++i) {
      const proto::VarDesc& desc = descs[i];
      Port& port = all.emplace_back(Port{.value = written(desc.name()),
                                         .type = DType::kBool,
                                         .site = sites_.add(block_.site, field, i, &desc),
                                         .tied_to = desc.tied_to(),
                                         .optional = desc.optional()});
      note_fault(port.fault, [&] {
        port.type = from_desc(desc.type());
        if (desc.has_initial()) port.initial = read_tensor(desc.initial(), sites_.source());
      });
    }
    return all;
  }

  void add_op(const proto::OpDesc& desc, SiteId parent, std::string_view field, int index,
              Ops& ops) {
    read_op(desc, ops.emplace_back(Op{.kind = Kind::kInvalid,
                                      .site = sites_.add_op(parent, field, index, desc),
                                      .origin = origin_in_layer(desc.origin(), desc.layer())}));
  }

  void add_ops(const OpDescs& descs, SiteId parent, Ops& ops) {
    for (int i = 0; i < descs.size(); ++i) add_op(descs[i], parent, "ops", i, ops);
  }

  void read_op(const proto::OpDesc& desc, Op& op) {
    if (desc.has_jump()) {
      const auto* jump = std::ranges::find(kJumps, desc.jump(), [](auto row) { return row.first; });
      if (jump != kJumps.end()) op.kind = jump->second;
      if (jump == kJumps.end()) op.fault = "a jump must be BREAK, CONTINUE or RETURN";
      return;
    }
    const FieldDesc* field = proto::OpDesc::descriptor()->FindFieldByNumber(desc.op_case());
    if (field == nullptr) {
      op.fault = "the op is empty";
      return;
    }
    op.kind = std::ranges::find(kKindRows, std::string_view(field->name()), &KindRow::name)->kind;
    read_fields(proto::OpDesc::GetReflection()->GetMessage(desc, field), op);
    for (const auto& attribute : desc.kernel().attrs()) {
      note_fault(op.fault,
                 [&] { op.attributes.emplace(attribute.first, from_desc(attribute.second)); });
    }
    for (int i = 0; i < desc.select().cases_size(); ++i) {
      const proto::SelectCase& one = desc.select().cases(i);
      read_case(one, sites_.add(op.site, "cases", i, &one), op.regions.emplace_back().ops);
    }
  }

  void read_case(const proto::SelectCase& desc, SiteId site, Ops& ops) {
    Op& action = ops.emplace_back(Op{.kind = Kind::kInvalid, .site = site, .flag = desc.is_copy()});
    const auto* row = std::ranges::find(kActions, desc.action_case(), &ActionRow::number);
    if (row == kActions.end()) {
      action.fault = "the case has none of send, recv, timeout and default";
    } else {
      action.kind = row->kind;
      action.over_list = row->over_list;
      read_fields(proto::SelectCase::GetReflection()->GetMessage(desc, row->field()), action);
    }
    if (!desc.when().empty()) action.when = operand(desc.when());
    add_ops(desc.ops(), site, ops);
  }

  void read_fields(const Message& message, Op& op) {
    for_each_field(message, op.kind, [&](const FieldDesc* field, Part part) {
      const google::protobuf::Reflection& fields = *message.GetReflection();
      if (field->cpp_type() != FieldDesc::CPPTYPE_STRING) {
        return note_fault(op.fault, [&] { read_other(message, field, part, op); });
      }
      if (!field->is_repeated()) return read_string(fields.GetString(message, field), part, op);
      for (int i = 0; i < fields.FieldSize(message, field); ++i) {
        read_string(fields.GetRepeatedString(message, field, i), part, op);
      }
    });
  }

  void read_string(const std::string& text, Part part, Op& op) {
    if (part == Part::kText) op.text = text;
    if (part == Part::kOperand) op.in.push_back(operand(text));
    if (part == Part::kOut || (part == Part::kError && !text.empty())) {
      op.out.push_back(written(text));
    }
    if (part == Part::kOk && !text.empty()) op.ok = written(text);
    if (part == Part::kIndex && !text.empty()) op.index = written(text);
  }

  void read_other(const Message& message, const FieldDesc* field, Part part, Op& op) {
    const google::protobuf::Reflection& fields = *message.GetReflection();
    if (part == Part::kFlag) op.flag = fields.GetBool(message, field);
    if (part == Part::kNumber && fields.HasField(message, field)) {
      op.attributes.emplace(field->name(), field->enum_type() != nullptr
                                               ? int64_t{fields.GetEnumValue(message, field)}
                                               : int64_t{fields.GetUInt32(message, field)});
    }
    if (part == Part::kTensor) {
      op.value =
          read_tensor(static_cast<const proto::TensorDesc&>(fields.GetMessage(message, field)),
                      sites_.source());
    }
    if (part == Part::kElements) {
      // As one type, so that the limits on a channel's type hold for it.
      proto::Type channel;
      auto& elements = *channel.mutable_channel()->mutable_elements();
      for (int i = 0; i < fields.FieldSize(message, field); ++i) {
        elements.Add()->CopyFrom(fields.GetRepeatedMessage(message, field, i));
      }
      op.elements = from_desc(channel).elements();
    }
    if (part != Part::kRegion) return;
    Ops& ops = op.regions.emplace_back().ops;
    for (int i = 0; i < fields.FieldSize(message, field); ++i) {
      const auto& desc =
          static_cast<const proto::OpDesc&>(fields.GetRepeatedMessage(message, field, i));
      add_op(desc, op.site, field->name(), i, ops);
    }
  }

  Sites& sites_;
  Block& block_;
  std::unordered_map<std::string, Variable*> variables_;
  std::unordered_map<std::string, Value*> reads_;  // Stand-ins, until the values are numbered.
};

void write_op(const Op& op, proto::OpDesc& desc, HeldWeights* weights);

class FieldWriter {
 public:
  FieldWriter(const Op& op, Message& message, HeldWeights* weights)
      : op_(op), message_(message), fields_(*message.GetReflection()), weights_(weights) {}

  void run() {
    for_each_field(message_, op_.kind, [&](const FieldDesc* field, Part part) {
      field->cpp_type() == FieldDesc::CPPTYPE_STRING ? write_strings(field, part)
                                                     : write_other(field, part);
    });
  }

 private:
  // Skips empty text, since setting the field would select its oneof case.
  void put(const FieldDesc* field, const std::string& text) {
    if (field->is_repeated()) return fields_.AddString(&message_, field, text);
    if (!text.empty()) fields_.SetString(&message_, field, text);
  }

  void write_strings(const FieldDesc* field, Part part) {
    if (part == Part::kText) put(field, op_.text);
    if (part == Part::kOk && op_.ok != nullptr) put(field, op_.ok->text());
    if (part == Part::kIndex && op_.index != nullptr) put(field, op_.index->text());
    if (part == Part::kOut || part == Part::kError) {
      for (const Value* out : op_.out) put(field, out->text());
    }
    if (part != Part::kOperand) return;
    const size_t end = field->is_repeated() ? op_.in.size() : operands_ + 1;
    while (operands_ < end) put(field, op_.in.at(operands_++)->text());
  }

  void write_other(const FieldDesc* field, Part part) {
    if (part == Part::kFlag) fields_.SetBool(&message_, field, op_.flag);
    const auto number = op_.attributes.find(field->name());
    if (part == Part::kNumber && number != op_.attributes.end()) {
      const int64_t given = number->second.ints.at(0);
      field->enum_type() != nullptr
          ? fields_.SetEnumValue(&message_, field, static_cast<int>(given))
          : fields_.SetUInt32(&message_, field, given);
    }
    if (part == Part::kTensor) {
      *static_cast<proto::TensorDesc*>(fields_.MutableMessage(&message_, field)) =
          write_tensor(op_.value, weights_);
    }
    if (part == Part::kElements) {
      for (const Type& type : op_.elements) add<proto::Type>(field) = to_desc(type);
    }
    if (part != Part::kRegion) return;
    for (const Op& inner : op_.regions.at(regions_++).ops)
      write_op(inner, add<proto::OpDesc>(field), weights_);
  }

  template <class Desc>
  Desc& add(const FieldDesc* field) {
    return *static_cast<Desc*>(fields_.AddMessage(&message_, field));
  }

  const Op& op_;
  Message& message_;
  const google::protobuf::Reflection& fields_;
  HeldWeights* weights_;
  size_t operands_ = 0;
  size_t regions_ = 0;
};

void write_case(const Ops& ops, proto::SelectCase& desc, HeldWeights* weights) {
  const Op& action = ops.front();
  for (const ActionRow& row : kActions) {
    if (row.kind != action.kind || row.over_list != action.over_list) continue;
    FieldWriter(action, *proto::SelectCase::GetReflection()->MutableMessage(&desc, row.field()),
                weights)
        .run();
  }
  if (action.when != nullptr) desc.set_when(action.when->text());
  desc.set_is_copy(action.flag);
  for (auto op = std::next(ops.begin()); op != ops.end(); ++op)
    write_op(*op, *desc.add_ops(), weights);
}

void write_op(const Op& op, proto::OpDesc& desc, HeldWeights* weights) {
  desc.set_origin(std::string(place_in_origin(op.origin)));
  desc.set_layer(std::string(layer_in_origin(op.origin)));
  for (const auto& [jump, kind] : kJumps) {
    if (op.kind == kind) return desc.set_jump(jump);
  }
  const FieldDesc* field =
      proto::OpDesc::descriptor()->FindFieldByName(std::string(row_of(op.kind).name));
  if (field == nullptr) throw Error("the format has no op " + std::string(row_of(op.kind).name));
  FieldWriter(op, *proto::OpDesc::GetReflection()->MutableMessage(&desc, field), weights).run();
  if (op.kind == Kind::kKernel) {
    auto& attributes = *desc.mutable_kernel()->mutable_attrs();
    for (const auto& [name, value] : op.attributes) attributes[name] = to_desc(value);
  } else if (op.kind == Kind::kSelect) {
    for (const Region& one : op.regions)
      write_case(one.ops, *desc.mutable_select()->add_cases(), weights);
  }
}

void write_port(const Port& port, proto::VarDesc& desc, HeldWeights* weights) {
  desc.set_name(port.value->text());
  *desc.mutable_type() = to_desc(port.type);
  if (port.initial.has_value()) *desc.mutable_initial() = write_tensor(port.initial, weights);
  desc.set_tied_to(port.tied_to);
  desc.set_optional(port.optional);
}

}  // namespace

Module from_protobuf(Sites& sites) {
  Module module;
  const proto::ProgramDesc& program = sites.source().desc;
  for (int i = 0; i < program.blocks_size(); ++i) {
    Block& block = module.blocks.emplace_back();
    block.site = sites.add_block(program.blocks(i));
    BlockReader(sites, block).read(program.blocks(i));
  }
  return module;
}

proto::BlockDesc to_protobuf(const Block& block, HeldWeights* weights) {
  proto::BlockDesc desc;
  desc.set_name(block.name);
  for (const Port& param : block.params) write_port(param, *desc.add_params(), weights);
  for (const Port& result : block.results) write_port(result, *desc.add_results(), weights);
  for (const Op& op : block.ops) write_op(op, *desc.add_ops(), weights);
  return desc;
}

}  // namespace sluice::ir
