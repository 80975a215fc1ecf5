// The members of Program that read and write it, since they need every encoding.
#include "sluice/program.h"

#include "base/fail.h"
#include "base/limits.h"
#include "compiler/views/pseudocode.h"
#include "io/file.h"
#include "language/translate.h"
#include "program/codec.h"
#include "sluice/error.h"

namespace sluice {
namespace {

void check_storable(const Source& source) {
  if (source.is_unsettled) throw InvalidProgram(source.errors);
  check_portable(source);
}

}  // namespace

Program Program::load(const std::filesystem::path& file) {
  const std::string bytes = read_file(file, limits::kProgramBytes);
  return parse(bytes, language::format_of_file(file, bytes), file.string());
}

Program Program::parse(std::string_view bytes, Format format, std::string name) {
  language::Importing importing;
  const auto kernels = format == Format::kSource ? Registry::builtin() : nullptr;
  return ProgramBody::wrap(
      {language::read_program(bytes, format, std::move(name), kernels, importing)});
}

void Program::save(const std::filesystem::path& file) const { save(file, {}); }

void Program::save(const std::filesystem::path& file, const SaveOptions& options) const {
  const Source& source = *body_->source;
  const Format format = language::format_of_file(file);
  std::error_code ignored;
  const bool has_room_beside =
      format != Format::kSource && (!exists(file, ignored) || is_regular_file(file, ignored));
  if (!options.weights_beside.value_or(has_room_beside && !source.weights.empty())) {
    return write_file(file, serialize(format));
  }
  if (!has_room_beside) {
    fail<InvalidInput>("{}: only a file in one of protobuf's encodings can have weights beside it",
                       file.string());
  }
  check_storable(source);
  save_with_weights(source.desc, source.weights, file, format);
}

std::string Program::serialize(Format format) const {
  const Source& source = *body_->source;
  check_storable(source);
  if (source.weights.empty()) {
    return format == Format::kSource ? source_text_of(*this) : encode(source.desc, format);
  }
  // Also for source, which must keep to the same limit.
  proto::ProgramDesc whole = source.desc;
  move_weights_in(whole, source.weights);
  return format == Format::kSource ? source_text_of(*this) : encode(whole, format);
}

}  // namespace sluice
