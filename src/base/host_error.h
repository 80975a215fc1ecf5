#pragma once

#include "sluice/error.h"

#pragma GCC visibility push(default)
namespace sluice::detail {

// What another language's kernel throws. The RunError that it causes is a std::nested_exception
// that holds it, so the bindings can raise the original exception again.
class HostError : public Error {
 public:
  using Error::Error;
};

}  // namespace sluice::detail
#pragma GCC visibility pop
