#include "running.h"
#include "sluice/version.h"

NB_MODULE(_native, module) {
  using namespace sluice::python;
  // Python need not collect everything as it exits.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* /*payload*/) { translate_exception(thrown); });

  const nb::module_ numpy = nb::module_::import_("numpy");
  const auto file =
      nb::cast<std::filesystem::path>(nb::module_::import_("sluice").attr("__file__"));
  imported = {package_module("_arrays").release(), nb::getattr(numpy, "ndarray").release(),
              nb::getattr(numpy, "generic").release(), file.parent_path() / ""};

  module.def("version", [] { return std::string(sluice::version()); });
  bind_types(module);
  bind_var(module);
  bind_kernel(module);
  bind_program(module);
  bind_channel(module);
  bind_running(module);
  bind_builder(module);
  bind_stream(module);
  bind_loader(module);
  nb::module_ ops = module.def_submodule("ops");
  bind_ops(ops);
  bind_functional(ops);
  bind_file_ops(ops);
  nb::module_ nn = module.def_submodule("nn");
  bind_modules(nn);
  bind_layers(nn);
  nb::module_ optim = module.def_submodule("optim");
  bind_optim(optim);

  nb::module_::import_("atexit").attr("register")(nb::cpp_function([] {
    // Enough for a kernel to finish its call, and short enough for one that is stuck.
    constexpr sluice::Seconds kGrace(1);
    RunHandle::stop_all(kGrace);
    close_python(kGrace);
  }));
}
