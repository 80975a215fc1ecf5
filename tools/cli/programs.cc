// Reading programs, and the subcommands that only rewrite them.
#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <memory>
#include <system_error>

#include "commands.h"
#include "console.h"

namespace sluice::cli {
namespace {

constexpr std::string_view kStandardStream = "-";

std::string shown_name(const std::string& file) {
  return file == kStandardStream ? "<stdin>" : file;
}

// Stops reading just past the limit on a program's size; the library then reports the error.
std::string read_bytes(const std::string& file) {
  constexpr size_t kLargestProgram = size_t{1} << 30;
  const auto close = [](std::FILE* stream) { stream == stdin || std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(close)> stream(
      file == kStandardStream ? stdin : std::fopen(file.c_str(), "rbe"), close);
  std::string bytes;
  std::array<char, 1 << 16> piece{};
  while (stream && bytes.size() <= kLargestProgram && std::feof(stream.get()) == 0 &&
         std::ferror(stream.get()) == 0) {
    bytes.append(piece.data(), std::fread(piece.data(), 1, piece.size(), stream.get()));
  }
  if (!stream || std::ferror(stream.get()) != 0) {
    throw InvalidInput(shown_name(file) +
                       ": cannot read: " + std::generic_category().message(errno));
  }
  return bytes;
}

// Formats one file. Returns false only if --check finds that it is not formatted.
bool lay_out(const std::string& file, const FmtFlags& flags) {
  if (flags.write && file != kStandardStream) {
    format_source_file(file);
    return true;
  }
  const std::string text = read_bytes(file);
  const std::string laid_out = format_source(text, shown_name(file));
  if (!flags.check) write_output(laid_out);
  return !flags.check || laid_out == text;
}

}  // namespace

Kernels load_plugins(const std::vector<std::string>& plugins) {
  Kernels kernels;
  for (const std::string& plugin : plugins) kernels.load_plugin(plugin);
  return kernels;
}

Program load_program(const ProgramFlags& flags) {
  Program program =
      flags.format || flags.file == kStandardStream
          ? Program::parse(read_bytes(flags.file), flags.format.value_or(Program::Format::kSource),
                           shown_name(flags.file))
          : Program::load(flags.file);
  if (flags.plugins.empty()) return program;
  return program.with_kernels(load_plugins(flags.plugins));
}

bool is_script(const std::string& word) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(word, ignored)) return false;
  std::string start(2, ' ');
  std::ifstream(word).read(start.data(), std::ssize(start));
  return word.ends_with(".sl") || start == "#!";
}

int convert_command(const ConvertFlags& flags) {
  if (flags.format && flags.output != kStandardStream) {
    throw InvalidInput("--to is for standard output; a file's name gives its encoding");
  }
  if (flags.saving.weights_beside == true && flags.output == kStandardStream) {
    throw InvalidInput("standard output cannot have weights beside it");
  }
  const Program program = load_program(flags.program);
  if (flags.output == kStandardStream) {
    write_output(program.serialize(flags.format.value_or(Program::Format::kSource)));
  } else {
    program.save(flags.output, flags.saving);
  }
  return kDone;
}

int fmt_command(const FmtFlags& flags) {
  int status = kDone;
  const std::vector<std::string> standard_input{std::string(kStandardStream)};
  for (const std::string& file : flags.files.empty() ? standard_input : flags.files) {
    try {
      if (lay_out(file, flags)) continue;
      write_output(shown_name(file) + '\n');
      status = std::max<int>(status, kFailed);
    } catch (const InvalidProgram&) {
      status = report_failure(std::current_exception());
    } catch (const InvalidInput&) {
      status = report_failure(std::current_exception());
    }
  }
  return status;
}

}  // namespace sluice::cli
