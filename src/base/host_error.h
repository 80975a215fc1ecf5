#pragma once

#include "sluice/error.h"

#pragma GCC visibility push(default)
namespace sluice::detail {

// Thrown by a kernel written in another language. The resulting RunError nests it
// (std::nested_exception), so the bindings can raise the original exception again.
class HostError : public Error {
 public:
  using Error::Error;
};

}  // namespace sluice::detail
#pragma GCC visibility pop
