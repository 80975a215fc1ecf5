#include "building.h"

#include <set>

#include "builder/for_bindings.h"
#include "values.h"

namespace sluice::python {
namespace {

// An Origin holds a pointer, which must stay valid for as long as any builder lives.
const char* interned(std::string_view file) {
  static auto* files = new std::set<std::string, std::less<>>;
  const auto found = files->find(file);
  return (found != files->end() ? found : files->emplace(file).first)->c_str();
}

std::string_view file_of(PyFrameObject* frame) {
  const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
  const char* name = PyUnicode_AsUTF8(reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename);
  if (name == nullptr) PyErr_Clear();
  return name != nullptr ? name : "<python>";
}

}  // namespace

Origin here() {
  for (nb::object frame = nb::borrow(reinterpret_cast<PyObject*>(PyEval_GetFrame())); frame;) {
    auto* raw = reinterpret_cast<PyFrameObject*>(frame.ptr());
    const std::string_view file = file_of(raw);
    if (!file.starts_with(imported.package_folder))
      return {interned(file), std::max(PyFrame_GetLineNumber(raw), 1)};
    frame = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetBack(raw)));
  }
  return {"<python>", 1};
}

int64_t tick() {
  static int64_t clock = 0;
  return ++clock;
}

PyVar::PyVar(const Var& var) : held(var) {
  try {
    builder = nb::find(var.builder());
  } catch (const InvalidProgram&) {
    builder.reset();  // The builder is gone; using the Var will report that.
  }
}

std::optional<Operand> as_operand(nb::handle object) noexcept {
  try {
    if (nb::isinstance<PyVar>(object)) return Operand(nb::inst_ptr<PyVar>(object)->use(), here());
    const nb::object number =
        nb::isinstance(object, imported.numpy_scalar) ? object.attr("item")() : nb::borrow(object);
    if (PyBool_Check(number.ptr())) return Operand(number.ptr() == Py_True, here());
    if (PyLong_Check(number.ptr())) return Operand(nb::cast<int64_t>(number), here());
    if (PyFloat_Check(number.ptr())) return Operand(nb::cast<double>(number), here());
    return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }
}

Tensor constant_of(nb::handle object) {
  Tensor value = to_tensor(object, Taking::kCopy);
  const bool has_no_dtype = PyFloat_CheckExact(object.ptr()) || nb::isinstance<nb::list>(object) ||
                            nb::isinstance<nb::tuple>(object);
  return has_no_dtype && value.dtype() == DType::kFloat64
             ? detail::converted(value, DType::kFloat32)
             : value;
}

Operand operand(Builder& builder, nb::handle object) {
  if (const std::optional<Operand> given = as_operand(object)) return *given;
  return {variable(builder, object), here()};
}

std::vector<Operand> operands(Builder& builder, nb::handle objects) {
  std::vector<Operand> all;
  for (const nb::handle object : objects) all.push_back(operand(builder, object));
  return all;
}

Var variable(Builder& builder, nb::handle object) {
  return nb::isinstance<PyVar>(object) ? nb::cast<Var>(object)
                                       : builder.constant(constant_of(object), here());
}

Builder* builder_among(nb::handle objects) {
  for (const nb::handle object : objects) {
    if (nb::isinstance<PyVar>(object)) return &nb::inst_ptr<PyVar>(object)->use().builder();
  }
  return nullptr;
}

Function function_of(nb::handle callable) {
  const auto emit = [callable](const std::vector<Var>& args) {
    std::vector<Var> results;
    on_python_stack([&] {
      const nb::object returned = callable(*nb::cast(args));
      if (returned.is_none()) return;
      const nb::object all = as_several(returned);
      if (args.empty()) {
        results = arguments_as<Var>(all, "a Var");
        return;
      }
      for (const nb::handle value : all) results.push_back(variable(args[0].builder(), value));
    });
    return results;
  };
  return {emit, here()};
}

}  // namespace sluice::python
