#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "sluice/detail/object.h"
#include "sluice/type.h"

#pragma GCC visibility push(default)
namespace sluice {

class Kernels;

namespace detail {
struct ProgramBody;
}

/// An immutable program. Copies are cheap, and any number of threads may use one at once.
class Program {
 public:
  /// Protobuf's three encodings, and the language of docs/language.md.
  enum class Format { kText, kJson, kBinary, kSource };

  struct SaveOptions {
    /// Whether large tensors go in a second file, "FILE.weights", which load() maps instead of
    /// reading. By default they do if the program was loaded that way, or is a large model.
    std::optional<bool> weights_beside;
  };

  /// A param or result of a block.
  struct Variable {
    std::string name;
    Type type;
    bool has_initial = false;
    /// An earlier param of its group. A file that feeds the group needs only one of their names.
    std::string tied_to = {};
    /// Whether a file that feeds its group may lack it.
    bool optional = false;

    /// For `auto [name, type, has_initial]`, which binds just these three.
    template <size_t kIndex>
    auto& get() {
      return std::get<kIndex>(std::tie(name, type, has_initial));
    }
    template <size_t kIndex>
    const auto& get() const {
      return std::get<kIndex>(std::tie(name, type, has_initial));
    }
  };

  /// Files ending in .sl are source; .pbtxt, .txtpb or .textproto, text; and .json, JSON. Any other
  /// is binary, unless it begins with "#!", which makes it source.
  /// Throws InvalidInput if the file cannot be read, or InvalidProgram if it does not parse.
  static Program load(const std::filesystem::path& file);
  /// `name` identifies the program in messages. Its weights file, and the files that source
  /// imports, are relative to its folder. Throws InvalidProgram, or InvalidInput for such a file.
  static Program parse(std::string_view bytes, Format format = Format::kText,
                       std::string name = "<program>");

  /// Replaces `file` atomically, in the format that its extension names. Throws Error.
  void save(const std::filesystem::path& file) const;
  void save(const std::filesystem::path& file, const SaveOptions& options) const;
  /// Equal programs give equal bytes, with all weights inside. Source that uses a user's kernels
  /// needs with_kernels() first.
  std::string serialize(Format format = Format::kText) const;

  /// The same program, able to call the user's `kernels` too.
  Program with_kernels(const Kernels& kernels) const;

  /// Throws InvalidProgram with every error that the verifier finds. Running a program checks it.
  void check() const;

  /// Both throw InvalidInput if there is no such block, and InvalidProgram for a malformed type.
  std::vector<Variable> params(std::string_view block = "main") const;
  std::vector<Variable> results(std::string_view block = "main") const;

 private:
  friend struct detail::ProgramBody;
  explicit Program(std::shared_ptr<const detail::ProgramBody> body) : body_(std::move(body)) {}

  std::shared_ptr<const detail::ProgramBody> body_;
};

/// Source in the standard layout, with its comments. Throws InvalidProgram for syntax errors.
std::string format_source(std::string_view text, std::string name = "<program>");
/// Formats a file in place, atomically, if that changes it. Also throws InvalidInput and Error.
void format_source_file(const std::filesystem::path& file);

}  // namespace sluice
#pragma GCC visibility pop

template <>
struct std::tuple_size<sluice::Program::Variable> : std::integral_constant<size_t, 3> {};
template <size_t kIndex>
struct std::tuple_element<kIndex, sluice::Program::Variable>
    : std::tuple_element<kIndex, std::tuple<std::string, sluice::Type, bool>> {};
