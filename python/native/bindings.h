// What every file of the extension includes, so that all see the same type casters.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>
#include <nanobind/typing.h>

#include "casters.h"
#include "collected.h"
#include "interpreter.h"

namespace sluice::python {

using namespace nb::literals;

// A module of the package's Python half, such as "_arrays".
inline nb::module_ package_module(const std::string& name) {
  return nb::module_::import_(("sluice." + name).c_str());
}

// Set as the extension is imported. A function's own static would not do: an import may give up the
// GIL, and a second thread would then hold that while it waits for the static.
struct Imported {
  nb::handle arrays;
  nb::handle numpy_array;
  nb::handle numpy_scalar;
  std::string package_folder;  // With its last slash.
};
inline Imported& imported = *new Imported;

// Nothing is None, one is itself, and several are a tuple.
inline nb::any unpacked(const nb::list& items) {
  if (items.size() > 1) return nb::borrow<nb::any>(nb::tuple(items));
  return nb::borrow<nb::any>(items.empty() ? nb::none() : nb::object(items[0]));
}

// Throws TypeError, which says that each must be `what`.
template <class T>
std::vector<T> arguments_as(nb::handle arguments, const char* what) {
  std::vector<T> all;
  for (const nb::handle argument : arguments) {
    try {
      all.push_back(nb::cast<T>(argument));
    } catch (const nb::cast_error&) {
      nb::raise_type_error("expected %s, not %s", what, nb::repr(argument).c_str());
    }
  }
  return all;
}

using Sizes = nb::typed<nb::tuple, int, nb::ellipsis>;
// Both throw AttributeError unless the type is a tensor's.
DType dtype_of(const Type& type);
Sizes shape_of(const Type& type);

// Raises the Python exception for a C++ one of sluice's. Any other is thrown again.
void translate_exception(const std::exception_ptr& thrown);

void bind_types(nb::module_& module);
void bind_var(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_program(nb::module_& module);
void bind_running(nb::module_& module);
void bind_channel(nb::module_& module);
void bind_builder(nb::module_& module);
void bind_bodies(nb::module_& module, nb::class_<Builder>& builder);
void bind_stream(nb::module_& module);
void bind_loader(nb::module_& module);
void bind_ops(nb::module_& ops);
void bind_functional(nb::module_& ops);
void bind_file_ops(nb::module_& ops);
void bind_modules(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_optim(nb::module_& module);

}  // namespace sluice::python
