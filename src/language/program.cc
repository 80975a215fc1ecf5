// The members of Program that read and write it, since they need every encoding.
#include "sluice/program.h"

#include "base/limits.h"
#include "compiler/views/pseudocode.h"
#include "io/file.h"
#include "language/translate.h"
#include "program/codec.h"
#include "sluice/error.h"

namespace sluice {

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

void Program::save(const std::filesystem::path& file) const {
  write_file(file, serialize(language::format_of_file(file)));
}

std::string Program::serialize(Format format) const {
  const Source& source = *body_->source;
  if (source.is_unsettled) throw InvalidProgram(source.errors);
  check_portable(source);
  return format == Format::kSource ? source_text_of(*this) : encode(source.desc, format);
}

}  // namespace sluice
