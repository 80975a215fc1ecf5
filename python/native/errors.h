#pragma once

#include "base/host_error.h"
#include "bindings.h"

namespace sluice::python {

// Carries a Python exception through a run.
class PythonError : public detail::HostError {
 public:
  // Needs the GIL.
  explicit PythonError(const nb::python_error& error);

  nb::handle exception() const { return exception_.get(); }

 private:
  Held exception_;
};

// Converts a sluice::Error to its Python exception. Returns None for null.
nb::object as_exception(const std::exception_ptr& failure);

// Throws the package's exception of that name.
[[noreturn]] void raise_error(const char* name, std::string_view message);

// Throws InvalidProgram, as the builder would at the caller's line.
[[noreturn]] void refuse_here(const std::string& cause);

}  // namespace sluice::python
