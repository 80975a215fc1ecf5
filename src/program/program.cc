#include "sluice/program.h"

#include "base/fail.h"
#include "base/hash.h"
#include "base/limits.h"
#include "base/text.h"
#include "program/body.h"
#include "program/codec.h"
#include "program/descs.h"
#include "program/protobuf_versions.h"

namespace sluice {
namespace {

const proto::BlockDesc& block_named(const Source& source, std::string_view name) {
  for (const proto::BlockDesc& block : source.desc.blocks()) {
    if (block.name() == name) return block;
  }
  fail<InvalidInput>("the program has no block {}{}", quote(name),
                     suggest(name, source.desc.blocks(), &proto::BlockDesc::name));
}

std::vector<Program::Variable> declared_variables(
    const google::protobuf::RepeatedPtrField<proto::VarDesc>& descs, std::string_view block) {
  std::vector<Program::Variable> variables;
  for (const proto::VarDesc& desc : descs) {
    try {
      variables.push_back({desc.name(), from_desc(desc.type()), desc.has_initial(), desc.tied_to(),
                           desc.optional()});
    } catch (const Error& error) {
      fail<InvalidProgram>("error: in block {}: {}: {}", quote(block), quote(desc.name()),
                           error.what());
    }
  }
  return variables;
}

}  // namespace

std::array<uint64_t, 2> fingerprint_of(std::string_view bytes, Program::Format format,
                                       std::string_view name) {
  return hash128(bytes, hash128(name, static_cast<int>(format))[0]);
}

Program detail::ProgramBody::make(proto::ProgramDesc desc, std::shared_ptr<const Registry> kernels,
                                  HeldWeights weights) {
  if (desc.ByteSizeLong() > limits::kProgramBytes) {
    fail<InvalidProgram>("error: the program is larger than the limit of {} MiB",
                         limits::kProgramBytes >> 20);
  }
  auto source = std::make_shared<Source>();
  source->desc = std::move(desc);
  source->weights = std::move(weights);
  // Text that is not UTF-8 runs well enough; it is refused when the program is saved.
  const QuietProtobuf quiet;
  source->fingerprint =
      fingerprint_of(encode(source->desc, Program::Format::kBinary), Program::Format::kBinary, "");
  return wrap({std::move(source), std::move(kernels)});
}

std::vector<Program::Variable> Program::params(std::string_view block) const {
  return declared_variables(block_named(*body_->source, block).params(), block);
}

std::vector<Program::Variable> Program::results(std::string_view block) const {
  return declared_variables(block_named(*body_->source, block).results(), block);
}

}  // namespace sluice
