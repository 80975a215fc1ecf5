// Finds a model's files, and takes it through parsing, checking and translation.
#include "fluid/import.h"

#include <algorithm>

#include "base/fail.h"
#include "base/function_ref.h"
#include "base/limits.h"
#include "base/text.h"
#include "fluid/translation.h"
#include "io/file.h"
#include "sluice/fluid.h"

namespace sluice {
namespace fluid {
namespace {

namespace fs = std::filesystem;

Program import_program(std::string_view bytes, const std::string& file,
                       FunctionRef<Parameters(const Graph&)> read_parameters) {
  const auto naming_file = [&](const auto& step) {
    try {
      return step();
    } catch (const Error& error) {
      fail<InvalidInput>("{}: {}", file, error.what());
    }
  };
  const Model model = naming_file([&] { return Model::parse(bytes); });
  const Graph graph = naming_file([&] { return Graph(model); });
  const Parameters parameters = read_parameters(graph);
  return naming_file([&] { return Translation(graph, parameters).run(); });
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

// The folder's only file with one of these names or this extension, or an empty path if there is
// none.
fs::path only_file(const fs::path& folder, std::initializer_list<std::string_view> names,
                   std::string_view extension) {
  std::vector<std::string> found;
  std::error_code error;
  for (fs::directory_iterator entry(folder.empty() ? "." : folder, error);
       !error && entry != fs::directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename();
    const bool matches = std::ranges::count(names, name) > 0 || name.ends_with(extension);
    // macOS leaves a "._NAME" beside each file of an archive.
    if (matches && !name.starts_with("._") && is_file(entry->path())) found.push_back(name);
  }
  if (error) fail<InvalidInput>("{}: cannot read: {}", folder.string(), error.message());
  if (found.size() > 1) {
    std::ranges::sort(found);
    fail<InvalidInput>("{}: cannot tell which of these to read: {}", folder.string(), join(found));
  }
  return found.empty() ? fs::path() : folder / found[0];
}

fs::path program_file(const fs::path& model) {
  std::error_code ignored;
  if (!fs::is_directory(model, ignored)) return model;
  fs::path file = only_file(model, {"__model__"}, ".pdmodel");
  if (file.empty() && is_file(model / "model")) file = model / "model";
  // Looks for Paddle 3's JSON program only to refuse it with a specific message.
  if (file.empty() && is_file(model / "inference.json")) file = model / "inference.json";
  if (file.empty()) file = only_file(model, {}, ".pdiparams").replace_extension(".json");
  if (!is_file(file)) {
    fail<InvalidInput>("{}: the folder has no __model__ or .pdmodel file", model.string());
  }
  return file;
}

// A name with slashes was saved in subfolders. Returns an empty path if the name would lead out of
// the folder.
fs::path separate_file(const fs::path& folder, const std::string& name) {
  if (name.empty() || name[0] == '/' || name.find('\0') != std::string::npos) return {};
  fs::path file = folder;
  bool in_subfolder = false;
  for (const fs::path& part : fs::path(name)) {
    std::error_code ignored;
    if (part == ".." || (in_subfolder && fs::is_symlink(file, ignored))) return {};
    file /= part;
    in_subfolder = true;
  }
  return file;
}

// Returns an empty path if each parameter has its own file.
fs::path combined_file(const fs::path& program, const std::vector<std::string>& names) {
  const fs::path folder = program.parent_path();
  const bool is_pdmodel = program.extension() == ".pdmodel";
  fs::path twin = fs::path(program).replace_extension(".pdiparams");
  if (is_pdmodel && is_file(twin)) return twin;
  const auto has_file = [&](const auto& name) { return is_file(separate_file(folder, name)); };
  if (names.empty() || std::ranges::any_of(names, has_file)) return {};
  return is_pdmodel ? twin : only_file(folder, {"__params__", "params"}, ".pdiparams");
}

Parameters load_parameters(const fs::path& program, const Graph& graph) {
  const std::vector<std::string> names = graph.parameters();
  if (const fs::path file = combined_file(program, names); !file.empty()) {
    return read_combined(read_file(file, limits::kProgramBytes), file.string(), graph.model);
  }
  Parameters parameters;
  int64_t total = 0;
  for (const std::string& name : names) {
    const fs::path file = separate_file(program.parent_path(), name);
    if (file.empty() || !is_file(file)) {
      fail<InvalidInput>("{}: the parameter {} has no file in the model's folder", program.string(),
                         quote(name));
    }
    const std::string bytes = read_file(file, limits::kProgramBytes);
    total += std::ssize(bytes);
    if (total > limits::kProgramBytes) {
      fail<InvalidInput>("{}: the parameters are larger than the limit of {} MiB", program.string(),
                         limits::kProgramBytes >> 20);
    }
    parameters[name] = read_separate(bytes, file.string(), graph.model, name);
  }
  return parameters;
}

}  // namespace

Program import_bytes(std::string_view program, std::string_view parameters) {
  return import_program(program, "<model>", [&](const Graph& graph) {
    return read_combined(parameters, "<parameters>", graph.model);
  });
}

}  // namespace fluid

Program import_fluid(const std::filesystem::path& model) {
  const std::filesystem::path file = fluid::program_file(model);
  return fluid::import_program(
      read_file(file, limits::kProgramBytes), file.string(),
      [&](const fluid::Graph& graph) { return fluid::load_parameters(file, graph); });
}

}  // namespace sluice
