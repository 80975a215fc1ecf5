// Results and errors as text, so that one table can hold both.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <type_traits>

#include "sluice/error.h"
#include "sluice/tensor.h"

namespace sluice {

// As "INT64[2] [1, 2]".
inline std::string typed_text(const Tensor& tensor) {
  return to_string(Type(tensor.dtype(), tensor.shape())) + " " + to_string(tensor);
}

// The message of the E that `action` throws; or else the tensor that it returns, or "ok".
template <class E = Error, class Action>
std::string outcome_of(Action action) {
  try {
    if constexpr (std::same_as<decltype(action()), Tensor>) {
      return typed_text(action());
    } else {
      action();
      return "ok";
    }
  } catch (const E& error) {
    return error.what();
  }
}

inline testing::AssertionResult says(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "<" << text << "> lacks <" << part << ">";
}

}  // namespace sluice
