// Float tensors that are random, or nearly equal.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tensor/dtype.h"

namespace sluice {

// Multiples of 1/8 in [-2, 2], whose products add up exactly in either float dtype.
inline Tensor random_eighths(std::mt19937& random, const Shape& shape) {
  Tensor tensor = Tensor::zeros(DType::kFloat32, shape);
  for (float& value : tensor.mutable_values<float>()) {
    value = static_cast<float>(random() % 33) / 8 - 2;
  }
  return tensor;
}

inline std::vector<double> as_doubles(const Tensor& tensor) {
  return visit_plain(tensor.dtype(), [&]<class T>() {
    return std::vector<double>(tensor.values<T>().begin(), tensor.values<T>().end());
  });
}

// The tolerance is absolute below 1 and relative above. The dtypes may differ.
inline testing::AssertionResult is_near(const Tensor& actual, const Tensor& expected,
                                        double tolerance = 1e-5) {
  if (actual.shape() != expected.shape()) {
    return testing::AssertionFailure() << "the shape is " << to_string(actual.shape()) << ", not "
                                       << to_string(expected.shape());
  }
  const std::vector<double> got = as_doubles(actual), wanted = as_doubles(expected);
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::abs(got[i] - wanted[i]) <= tolerance * std::max(1.0, std::abs(wanted[i]))) continue;
    return testing::AssertionFailure()
           << "element " << i << " is " << got[i] << ", not " << wanted[i];
  }
  return testing::AssertionSuccess();
}

}  // namespace sluice
