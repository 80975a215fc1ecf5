#include "fuzz/round_trip.h"

#include <cmath>

#include "compiler/views/literals.h"
#include "io/number.h"
#include "language/op_lists.h"
#include "program/codec.h"
#include "program/descs.h"
#include "program/literal.h"
#include "sluice/error.h"

namespace sluice::fuzz {
namespace {

void respell(proto::TensorDesc& desc) {
  if (desc.floats_size() == 1 && std::isnan(desc.floats(0))) desc.set_floats(0, NAN);
  desc = to_desc(from_desc(desc));
}

void respell(proto::OpDesc& op) {
  if (op.has_constant()) {
    const Tensor value = from_desc(op.constant().value());
    const std::string text = tensor_literal(value, /*is_whole=*/true);
    if (!is_literal(text)) return respell(*op.mutable_constant()->mutable_value());
    language::set_kernel(op, "assign", {text}, {op.constant().out()});
  }
  uint32_t capacity = op.channel_create().capacity();
  const std::string& operand = op.channel_create().capacity_from();
  if (op.has_channel_create() &&
      (operand.empty() || operand == "-0" || parse_all(operand, capacity) == std::errc{})) {
    op.mutable_channel_create()->set_capacity(capacity);
  }
  if (op.link_open().has_capacity_from() && op.link_open().capacity_from().empty()) {
    op.mutable_link_open()->clear_size();
  }
}

std::string respelled(const Program& program) {
  proto::ProgramDesc desc = canonical(ProgramBody::of(program).source->desc);
  for (proto::BlockDesc& block : *desc.mutable_blocks()) {
    for (proto::VarDesc& param : *block.mutable_params()) {
      if (param.has_initial()) respell(*param.mutable_initial());
    }
    language::for_each_op(*block.mutable_ops(), [](proto::OpDesc& op) { respell(op); });
  }
  return encode(desc, Program::Format::kText);
}

}  // namespace

std::string changes_through_source(const Program& program) {
  const std::string source = program.serialize(Program::Format::kSource);
  const std::string before = respelled(program);
  std::string after;
  try {
    after = respelled(Program::parse(source, Program::Format::kSource));
  } catch (const InvalidProgram& error) {
    after = error.what();
  }
  return before == after ? "" : before + "\nbecame\n" + source + "\nand then\n" + after;
}

}  // namespace sluice::fuzz
