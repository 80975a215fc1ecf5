// Weights, Module, and the modules that hold others.
#include "building.h"
#include "errors.h"
#include "sluice/onnx.h"

namespace sluice::python {
namespace {

// Only for naming Module's protected functions.
struct OpenModule : nn::Module {
  using Module::adopt;
  using Module::buffer;
  using Module::parameter;
};

// Shares the weights of a module that Python holds, and forwards calls to that module.
class ModuleInPython : public nn::Module {
 public:
  ModuleInPython(const nn::Module& module, Function call)
      : Module(module), call_(std::move(call)) {}
  Var forward(const Var& x) const override {
    const std::vector<Var> results = call_({x});
    if (results.size() != 1) refuse_here("each layer of a Sequential must return one Var");
    return results[0];
  }

 private:
  Function call_;
};

struct PySequential : nn::Sequential {
  PySequential(std::vector<nn::Layer> layers, nb::tuple given)
      : Sequential(std::move(layers)), given(std::move(given)) {}

  nb::tuple given;
};

void make_sequential(PySequential* self, const nb::args& given) {
  std::vector<nn::Layer> layers;
  for (const nb::callable& layer : arguments_as<nb::callable>(given, "a module or a function")) {
    layers.emplace_back(ModuleInPython(
        nb::isinstance<nn::Module>(layer) ? nb::cast<const nn::Module&>(layer) : nn::Module(),
        function_of(layer)));
  }
  new (self) PySequential(std::move(layers), given);
}

nb::any call_module(nb::handle self, const nb::args& args, const nb::kwargs& options) {
  std::optional<nn::LayerScope> layer;
  if (Builder* builder = builder_among(args))
    layer.emplace(nb::cast<const nn::Module&>(self), *builder);
  return nb::borrow<nb::any>(self.attr("forward")(*args, **options));
}

// As in PyTorch, a module that is assigned to an attribute becomes a submodule.
void set_module_attribute(nb::handle self, const nb::str& name, nb::handle value) {
  const auto is_module = [](nb::handle object) { return nb::isinstance<nn::Module>(object); };
  if (is_module(value)) {
    if (!nb::inst_ready(self))
      refuse_here("call super().__init__() before adding a module's parts");
    (nb::cast<nn::Module&>(self).*&OpenModule::adopt)(name.c_str(),
                                                      nb::cast<const nn::Module&>(value), here());
  } else if (nb::isinstance<nb::list>(value) || nb::isinstance<nb::tuple>(value) ||
             nb::isinstance<nb::dict>(value)) {
    for (const nb::handle item :
         nb::isinstance<nb::dict>(value) ? value.attr("values")() : nb::borrow(value)) {
      if (is_module(item))
        refuse_here("modules in a plain container would not be trained; use nn.ModuleList");
    }
  }
  if (PyObject_GenericSetAttr(self.ptr(), name.ptr(), value.ptr()) != 0) throw nb::python_error();
}

const Var& weight_at(const nn::Weights& self, const std::variant<int64_t, std::string>& key) {
  if (const auto* name = std::get_if<std::string>(&key)) {
    const auto found = std::ranges::find(self, *name, &NamedVars::value_type::first);
    if (found == self.end()) throw nb::key_error(name->c_str());
    return found->second;
  }
  const int64_t index = std::get<int64_t>(key);
  if (index < -std::ssize(self) || index >= std::ssize(self)) throw nb::index_error();
  return self[index < 0 ? index + self.size() : index].second;
}

Var path_for(const nn::Weights& weights, nb::handle path) {
  if (weights.empty()) refuse_here("there are no weights here");
  return variable(weights[0].second.builder(), path);
}

void bind_weights(nb::module_& module) {
  using nn::Weights;
  nb::class_<Weights>(module, "Weights",
                      "A sequence of Vars with dotted names, such as \"0.weight\". Index it by "
                      "position or by name.")
      .def("__len__", [](const Weights& self) { return self.size(); })
      .def("__getitem__", weight_at, "key"_a)
      .def("__iter__",
           [](const Weights& self) {
             return nb::typed<nb::iterator, PyVar>(nb::iter(nb::cast(self.vars())));
           })
      .def(
          "items", [](const Weights& self) -> const NamedVars& { return self; },
          "Returns the (name, Var) pairs.")
      .def_prop_ro("types", &Weights::types,
                   "The type of each weight, for declaring a channel that carries them.")
      .def(
          "assign",
          [](const Weights& self, const std::vector<Var>& values) { self.assign(values, here()); },
          "values"_a, "Overwrites the weights with `values`, in order.")
      .def(
          "feed", [](const Weights& self, std::string_view group) { self.feed(group, here()); },
          "group"_a,
          "Declares a param \"group.name\" for each weight, and overwrites the weight with the fed "
          "value.")
      .def(
          "feed_if_given",
          [](const Weights& self, std::string_view group) { self.feed_if_given(group, here()); },
          "group"_a, "Like feed(), but a weight that is not fed keeps its value.")
      .def(
          "save",
          [](const Weights& self, nb::handle path) { self.save(path_for(self, path), here()); },
          "path"_a, "Writes the weights to a safetensors file as the program runs.")
      .def(
          "load",
          [](const Weights& self, nb::handle path) { self.load(path_for(self, path), here()); },
          "path"_a, "Reads the weights from a safetensors file as the program runs.")
      .def(
          "load_matching",
          [](const Weights& self, nb::handle path) {
            const nn::LoadReport report = self.load_matching(path_for(self, path), here());
            return std::tuple(report.missing, report.unexpected, report.mismatched);
          },
          "path"_a,
          "Loads the weights whose names and shapes match the file's. Returns the missing names, "
          "the\n"
          "unexpected names, and the names whose shapes differ.")
      .def(
          "with_prefix",
          [](const Weights& self, std::string_view prefix) {
            return self.with_prefix(prefix, here());
          },
          "prefix"_a,
          "Returns the weights whose names begin with `prefix`, matching whole dot-separated "
          "parts.")
      .def(
          "except_prefix",
          [](const Weights& self, std::string_view prefix) {
            return self.except_prefix(prefix, here());
          },
          "prefix"_a, "Returns the weights that with_prefix(prefix) leaves out.")
      .def("filter", &Weights::filter, "keep"_a,
           "Returns the weights for which keep(name, weight) is true.")
      .def(
          "renamed",
          [](const Weights& self, std::string_view from, std::string_view to) {
            return self.renamed(from, to, here());
          },
          "old"_a, "new"_a,
          "Returns the same variables, with the prefix `old` of their names replaced by `new`.")
      .def(
          "freeze", [](const Weights& self) { self.freeze(here()); },
          "Excludes these weights from optimizer steps that are emitted after this call.")
      .def("unfreeze", [](const Weights& self) { self.unfreeze(here()); }, "Undoes freeze().");
}

}  // namespace

void bind_modules(nb::module_& module) {
  using nn::Module;
  bind_weights(module);
  nb::class_<Module>(module, "Module",
                     "The base of layers and models. A subclass calls super().__init__(), makes "
                     "its layers\nattributes, and defines forward(). Weights have PyTorch's names, "
                     "layouts and initialisation.")
      .def(nb::init<>())
      .def("__call__", call_module)
      .def("__setattr__", set_module_attribute, "name"_a, "value"_a.none())
      .def(
          "forward", [](const Module& self, const Var& x) { return self(x, here()); }, "x"_a,
          nb::sig("def forward(self, *args: typing.Any, **kwargs: typing.Any) -> typing.Any"),
          "Emits the module's ops.")
      .def(
          "parameter",
          [](Module& self, std::string_view name, const Var& initial) {
            return (self.*&OpenModule::parameter)(name, initial, here());
          },
          "name"_a, "initial"_a, "Adds a weight that is trained, and returns it.")
      .def(
          "buffer",
          [](Module& self, std::string_view name, const Var& initial) {
            return (self.*&OpenModule::buffer)(name, initial, here());
          },
          "name"_a, "initial"_a, "Adds state that is not trained, and returns it.")
      .def("parameters", &Module::parameters,
           "Returns the trainable weights of this module and its submodules.")
      .def("state", &Module::state,
           "Returns the parameters and the buffers, as PyTorch's state_dict() does.")
      .def("train", &Module::train, "training"_a = true,
           "Sets training mode for this module and its submodules. It affects the ops that later "
           "calls\n"
           "emit.")
      .def("eval", &Module::eval, "Sets evaluation mode, as train(False) does.")
      .def_prop_ro("training", &Module::training,
                   "Whether the module is in training mode. It starts as True.");
  nb::class_<PySequential, Module>(
      module, "Sequential", collected_through<PySequential, &PySequential::given>(),
      "Applies modules or functions in order. They are named \"0\", \"1\" and so on.")
      .def("__init__", make_sequential, "layers"_a,
           nb::sig("def __init__(self, *layers: collections.abc.Callable[[sluice._native.Var], "
                   "sluice._native.Var]) -> None"))
      .def("__len__", [](const PySequential& self) { return self.given.size(); })
      .def(
          "__getitem__",
          [](const PySequential& self, const nb::int_& index) {
            return nb::borrow<nb::any>(nb::handle(self.given)[index]);
          },
          "index"_a);
  nb::class_<nn::Mlp, Module>(module, "Mlp",
                              "Linear layers of these sizes, with a Relu between each two.")
      .def(
          "__init__",
          [](nn::Mlp* self, Builder& b, const std::vector<Operand>& sizes) {
            new (self) nn::Mlp(b, sizes, here());
          },
          "builder"_a, "sizes"_a);
  nb::class_<nn::OnnxModel, Module>(
      module, "OnnxModel",
      "An ONNX model whose float weights are variables, so that it can be trained.")
      .def(
          "__init__",
          [](nn::OnnxModel* self, Builder& b, const std::filesystem::path& model) {
            new (self) nn::OnnxModel(b, model, here());
          },
          "builder"_a, "model"_a)
      .def(
          "run",
          [](const nn::OnnxModel& self, const std::vector<Var>& inputs,
             const std::vector<std::string>& names) { return self.run(inputs, names, here()); },
          "inputs"_a, "names"_a = nb::tuple(),
          "Returns the graph's outputs, or the graph's values that `names` lists.");
}

}  // namespace sluice::python
