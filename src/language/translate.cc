#include "language/translate.h"

#include "base/fail.h"
#include "base/hash.h"
#include "base/limits.h"
#include "io/file.h"
#include "program/codec.h"

namespace sluice::language {

std::shared_ptr<Source> translate(std::string_view text, std::string name,
                                  const std::shared_ptr<const Registry>& kernels,
                                  Importing& importing) {
  Unit unit{std::make_shared<Source>(), kernels};
  Source& source = *unit.source;
  source.name = std::move(name);
  source.text = text;
  source.fingerprint = fingerprint_of(text, Program::Format::kSource, source.name);
  {
    const File file = parse(source);
    Errors errors(source);
    add_imports(file, unit, importing, errors);
    errors.throw_any();
    add_funcs(file, unit, errors);
    errors.throw_any();
  }
  try {
    if (source.errors.empty()) settle_overloads(unit);
  } catch (const InvalidProgram& error) {
    source.errors = error.what();
  }
  if (source.errors.empty()) return unit.source;
  source.is_unsettled |= !unit.pending.empty();
  source.translate_again = [may_import = importing.is_allowed](
                               const Source& same, const std::shared_ptr<const Registry>& others) {
    Importing afresh{may_import};
    return translate(same.text, same.name, others, afresh);
  };
  return unit.source;
}

std::shared_ptr<Source> read_program(std::string_view bytes, Program::Format format,
                                     std::string name,
                                     const std::shared_ptr<const Registry>& kernels,
                                     Importing& importing) {
  if (std::ssize(bytes) > limits::kProgramBytes) {
    fail<InvalidProgram>("{}: error: larger than the limit of {} MiB", name,
                         limits::kProgramBytes >> 20);
  }
  if (format == Program::Format::kSource) {
    return translate(bytes, std::move(name), kernels, importing);
  }
  auto source = std::make_shared<Source>();
  source->name = std::move(name);
  decode(bytes, format, *source);
  if (!source->desc.weights_file().empty() && importing.is_allowed) {
    source->weights = map_weights(source->desc, source->name);
  }
  source->desc.clear_weights_file();
  source->fingerprint = fingerprint_of(bytes, format, source->name);
  return source;
}

Program::Format format_of_file(const std::filesystem::path& file, std::string_view bytes) {
  using enum Program::Format;
  const std::string extension = lower_extension(file);
  if (extension == ".pbtxt" || extension == ".txtpb" || extension == ".textproto") return kText;
  if (extension == ".json") return kJson;
  // Release 1.0 saved binary under a .sl name. Binary begins with one of these tags; text never
  // does.
  if (bytes.starts_with('\x08') || bytes.starts_with('\x12')) return kBinary;
  return extension == ".sl" || without_bom(bytes).starts_with("#!") ? kSource : kBinary;
}

}  // namespace sluice::language
