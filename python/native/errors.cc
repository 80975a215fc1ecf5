#include "errors.h"

#include "values.h"

namespace sluice::python {
namespace {

nb::object call_errors(const char* function, const nb::tuple& args) {
  return call(nb::getattr(package_module("_errors"), function), args);
}

void set_error(const char* name, std::string_view message) {
  PyErr_SetObject(nb::getattr(package_module("_errors"), name).ptr(), from_text(message).ptr());
}

void set_run_error(const RunError& error) {
  try {
    std::rethrow_if_nested(error);
  } catch (const PythonError& cause) {
    const nb::object noted =
        call_errors("noted", nb::make_tuple(cause.exception(), from_text(error.what())));
    return PyErr_SetObject(noted.type().ptr(), noted.ptr());
  }
  set_error("RunError", error.what());
}

}  // namespace

PythonError::PythonError(const nb::python_error& error)
    : HostError(nb::str(call_errors("summary", nb::make_tuple(error.value()))).c_str()),
      exception_(hold(error.value())) {}

nb::object as_exception(const std::exception_ptr& failure) {
  if (!failure) return nb::none();
  translate_exception(failure);
  return nb::borrow(nb::python_error().value());
}

void raise_error(const char* name, std::string_view message) {
  set_error(name, message);
  throw nb::python_error();
}

void refuse_here(const std::string& cause) {
  const Origin origin = here();
  throw InvalidProgram(origin.file + (':' + std::to_string(origin.line)) + ": error: " + cause);
}

void translate_exception(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const RunError& error) {
    set_run_error(error);
  } catch (const PythonError& error) {
    PyErr_SetObject(error.exception().type().ptr(), error.exception().ptr());
  } catch (const InvalidProgram& error) {
    set_error("InvalidProgram", error.what());
  } catch (const InvalidInput& error) {
    set_error("InvalidInput", error.what());
  } catch (const Deadlock& error) {
    set_error("Deadlock", error.what());
  } catch (const TimedOut& error) {
    set_error("TimedOut", error.what());
  } catch (const Cancelled& error) {
    set_error("Cancelled", error.what());
  } catch (const Error& error) {
    set_error("Error", error.what());
  }
}

}  // namespace sluice::python
