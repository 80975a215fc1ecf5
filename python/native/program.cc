// Program, the importers, and explore().
#include "errors.h"
#include "kernel.h"
#include "sluice/explore.h"
#include "sluice/fluid.h"
#include "sluice/inspect.h"
#include "sluice/kernels.h"
#include "sluice/onnx.h"
#include "values.h"

namespace sluice::python {
namespace {

using Path = std::filesystem::path;

template <class Work>
auto computed_without_gil(const Work& work) {
  std::optional<decltype(work())> result;
  without_gil([&] { result.emplace(work()); });
  return std::move(*result);
}

Program::Format format_named(const std::string& name) {
  if (name == "text") return Program::Format::kText;
  if (name == "json") return Program::Format::kJson;
  if (name == "binary") return Program::Format::kBinary;
  if (name == "source") return Program::Format::kSource;
  throw InvalidInput("the format is \"source\", \"text\", \"json\" or \"binary\", not \"" + name +
                     '"');
}

nb::typed<nb::dict, nb::str, Type> types_by_name(const std::vector<Program::Variable>& variables) {
  nb::dict types;
  for (const Program::Variable& variable : variables)
    types[from_text(variable.name)] = nb::cast(variable.type, nb::rv_policy::copy);
  return types;
}

ProgramObject with_python_kernels(const Program& self, const nb::args& kernels,
                                  const std::vector<Path>& plugins) {
  Kernels all;
  for (const PyKernel& one : arguments_as<PyKernel>(kernels, "a function made with sluice.kernel"))
    all.add(*one.kernel);
  for (const Path& plugin : plugins) all.load_plugin(plugin);
  return program_keeping(self.with_kernels(all), kernels);
}

nb::any search_schedules(const Program& program, nb::handle feeds, int64_t schedules,
                         const std::string& entry, std::optional<uint64_t> seed, int64_t max_steps,
                         int64_t memory_limit, bool leaks, bool early_timeouts) {
  const Feeds values = to_feeds(program, entry, feeds, Taking::kBorrow);
  const auto check_signals = [] {
    with_gil([] {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    });
  };
  const ExploreOptions options{.schedules = schedules,
                               .entry = entry,
                               .seed = seed.value_or(0),
                               .max_steps = max_steps,
                               .memory_limit = memory_limit,
                               .vary_seed = !seed,
                               .leaks = leaks,
                               .early_timeouts = early_timeouts,
                               .on_schedule = check_signals};
  Exploration found = computed_without_gil([&] { return explore(program, values, options); });
  nb::dict outcomes;
  for (auto& [token, results] : found.outcomes)
    outcomes[from_text(token)] = from_results(std::move(results));
  nb::list events;
  for (const std::string& event : found.events) events.append(from_text(event));
  return nb::borrow<nb::any>(nb::make_tuple(found.schedules, outcomes, as_exception(found.failure),
                                            found.failure_token, events));
}

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<Program>(module, "Program", nb::dynamic_attr(),
                      "An immutable program. In a notebook it draws its blocks and channels.")
      .def_static(
          "load",
          [](const Path& file) {
            return computed_without_gil([&] { return Program::load(file); });
          },
          "file"_a,
          "Reads source (.sl), protobuf text (.pbtxt), JSON (.json), or else binary protobuf.")
      .def_static(
          "parse",
          [](const std::variant<nb::bytes, std::string>& data, const std::string& format,
             const std::string& name) {
            const auto* bytes = std::get_if<nb::bytes>(&data);
            return Program::parse(bytes != nullptr ? std::string_view(bytes->c_str(), bytes->size())
                                                   : std::get<std::string>(data),
                                  format_named(format), name);
          },
          "data"_a, "format"_a = "text", "name"_a = "<program>",
          "Parses a program from a str or bytes. `format` is \"source\", \"text\", \"json\" or "
          "\"binary\".\n"
          "`name` identifies the input in error messages.")
      .def(
          "save",
          [](const Program& self, const Path& file, std::optional<bool> weights_beside) {
            without_gil([&] { self.save(file, {weights_beside}); });
          },
          "file"_a, nb::kw_only(), "weights_beside"_a = nb::none(),
          "Writes the program to a file atomically. The extension selects the format.")
      .def(
          "serialize",
          [](const Program& self, const std::string& format) {
            const std::string bytes =
                computed_without_gil([&] { return self.serialize(format_named(format)); });
            return nb::bytes(bytes.data(), bytes.size());
          },
          "format"_a = "text",
          "Returns the program as bytes that parse() reads. Equal programs give equal bytes.")
      .def("with_kernels", with_python_kernels, "kernels"_a, "plugins"_a = std::vector<Path>(),
           nb::sig("def with_kernels(self, *kernels: Kernel, plugins: collections.abc.Sequence[str "
                   "| os.PathLike[str]] = ()) -> Program"),
           "Returns a copy of the program that can call these Python kernels and the kernels of "
           "these\n"
           "C++ plugins. A saved program holds only the kernels' names.")
      .def(
          "check", [](const Program& self) { without_gil([&] { self.check(); }); },
          "Raises InvalidProgram with every error that the verifier finds.")
      .def(
          "params",
          [](const Program& self, std::string_view block) {
            return types_by_name(self.params(block));
          },
          "block"_a = "main", "Returns the types of a block's params, by name.")
      .def(
          "results",
          [](const Program& self, std::string_view block) {
            return types_by_name(self.results(block));
          },
          "block"_a = "main", "Returns the types of a block's results, by name.")
      .def(
          "to_dot",
          [](const Program& self, std::string_view entry) {
            return from_text(to_dot(self, entry));
          },
          "entry"_a = "main", "Returns a Graphviz graph of the program's blocks and channels.")
      .def("__str__", [](const Program& self) { return from_text(to_pseudocode(self)); })
      .def("_repr_mimebundle_",
           [](nb::handle self, const nb::args& /*unused*/, const nb::kwargs& /*unused*/) {
             return package_module("_drawing").attr("drawn")(self);
           });

  module.def(
      "import_onnx",
      [](const Path& model, const std::map<std::string, std::vector<int64_t>>& shapes,
         const std::optional<Path>& state) {
        OnnxOptions options{.state = state.value_or("")};
        for (const auto& [name, sizes] : shapes) options.shapes.emplace(name, Shape(sizes));
        return computed_without_gil([&] { return import_onnx(model, options); });
      },
      "model"_a, nb::kw_only(), "shapes"_a = nb::dict(), "state"_a = nb::none(),
      "Imports an ONNX model as a Program. `shapes` overrides the shapes of its inputs, and the\n"
      "tensors of the safetensors file `state` replace its weights.");
  module.def(
      "import_fluid",
      [](const Path& model) { return computed_without_gil([&] { return import_fluid(model); }); },
      "model"_a, "Imports a PaddlePaddle inference model as a Program.");
  module.def("search_schedules", search_schedules, "program"_a, "feeds"_a.none(), "schedules"_a,
             "entry"_a, "seed"_a.none(), "max_steps"_a, "memory_limit"_a, "leaks"_a,
             "early_timeouts"_a);
}

}  // namespace sluice::python
