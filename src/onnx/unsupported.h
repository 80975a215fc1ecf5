#pragma once

#include "base/fail.h"

namespace sluice::onnx {

// Something that ONNX allows and sluice lacks. The message names it, as an item of a list.
class Unsupported : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  fail<Unsupported>(format, std::forward<Args>(args)...);
}

}  // namespace sluice::onnx
