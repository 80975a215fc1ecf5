// An imported program's blocks become the importer's, so the result needs no other file.
#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/hash.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/file.h"
#include "language/op_lists.h"
#include "language/translate.h"
#include "program/spelling.h"
#include "sluice/fluid.h"
#include "sluice/onnx.h"

namespace sluice::language {
namespace {

namespace fs = std::filesystem;

bool is_fluid_model(const fs::path& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) || path.filename() == "__model__" ||
         lower_extension(path) == ".pdmodel";
}

std::shared_ptr<Source> read_imported(const fs::path& path, const Unit& unit,
                                      Importing& importing) {
  if (!importing.is_allowed) fail("imports are turned off");
  if (++importing.files > limits::kImports) {
    fail("a program has at most {} imports, with those of its imports", limits::kImports);
  }
  if (is_fluid_model(path)) {
    return std::make_shared<Source>(*ProgramBody::of(import_fluid(path)).source);
  }
  if (lower_extension(path) == ".onnx") {
    return std::make_shared<Source>(*ProgramBody::of(import_onnx(path)).source);
  }
  const auto is_same = [&](const fs::path& open) {
    std::error_code ignored;
    return fs::equivalent(open, path, ignored);
  };
  if (std::ranges::any_of(importing.open, is_same)) fail("this import makes a cycle");
  if (std::ssize(importing.open) > limits::kImportNesting) {
    fail("imports nest at most {} deep", limits::kImportNesting);
  }
  const std::string bytes = read_file(path, limits::kProgramBytes);
  return read_program(bytes, format_of_file(path, bytes), path.string(), unit.kernels, importing);
}

std::string name_of(const Import& import) {
  if (!import.name.empty()) return import.name;
  const fs::path path = import.path;
  std::string name = (path.has_filename() ? path : path.parent_path()).stem().string();
  if (spelled_callee(name) != name) {
    fail("{} cannot be a name; write import NAME {}", quote(name), quote(import.path));
  }
  return name;
}

void add_blocks(Source& imported, const std::string& as, Position position, Source& into) {
  const auto renamed = [&](const std::string& block) {
    return block == "main" ? as : fmt::format("{}.{}", as, block);
  };
  std::unordered_set<std::string> own_blocks;  // The others are C++ blocks.
  for (const proto::BlockDesc& block : imported.desc.blocks()) own_blocks.insert(block.name());
  for (proto::BlockDesc& block : *imported.desc.mutable_blocks()) {
    block.set_name(renamed(block.name()));
    for_each_op(*block.mutable_ops(), [&](proto::OpDesc& op) {
      std::string* callee = block_run_by(op);
      if (callee != nullptr && own_blocks.contains(*callee)) *callee = renamed(*callee);
      if (op.origin().empty()) op.set_origin(origin_of(op, imported));
    });
    into.positions[&(*into.desc.add_blocks() = std::move(block))] = position;
  }
  into.weights.merge(imported.weights);
  into.fingerprint = hash128(fmt::format("{} {}", imported.fingerprint[0], imported.fingerprint[1]),
                             into.fingerprint[0]);
  into.errors += (into.errors.empty() || imported.errors.empty() ? "" : "\n") + imported.errors;
  into.is_unsettled |= imported.is_unsettled;
}

}  // namespace

void add_imports(const File& file, Unit& unit, Importing& importing, Errors& errors) {
  const size_t outer = importing.open.size();
  for (const Import& import : file.imports) {
    importing.open.resize(outer);
    const fs::path& importer = importing.open.emplace_back(unit.source->name);
    const Position position = file.tokens.position_of(import.span);
    try {
      const std::string name = name_of(import);
      add_blocks(*read_imported(importer.parent_path() / import.path, unit, importing), name,
                 position, *unit.source);
    } catch (const InvalidProgram& error) {
      throw InvalidProgram(fmt::format("{}\n{}:{}: note: imported here", error.what(),
                                       unit.source->name, position.line));
    } catch (const Error& error) {
      errors.add(position, error.what());
    }
    if (unit.source->desc.ByteSizeLong() > limits::kProgramBytes) {
      errors.give_up(position, fmt::format("the program grows past the limit of {} MiB",
                                           limits::kProgramBytes >> 20));
    }
  }
  importing.open.resize(outer);
}

}  // namespace sluice::language
