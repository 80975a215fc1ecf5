// Running one program as native code and interpreted, and comparing what comes out.
#pragma once

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <string>

#include "native/code.h"
#include "sluice/executor.h"
#include "tensor/word_elements.h"

namespace sluice::native {

// All NaNs count as one: which of two a kernel's loop passes on is the C++ compiler's choice.
inline std::string bits_of(const Value& value) {
  if (value.kind() != Type::Kind::kTensor || !is_plain(value.tensor().dtype())) {
    return to_string(value);
  }
  const Tensor& tensor = value.tensor();
  const DType dtype = tensor.dtype();
  std::string text = to_string(Type(dtype, tensor.shape()));
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const Word word = load_word(dtype, elements(tensor) + i * element_bytes(dtype));
    text += is_float(dtype) && std::isnan(word.real)
                ? " nan"
                : " " + std::to_string(std::bit_cast<int64_t>(word));
  }
  return text;
}

// What it printed, and then a line for each result or the failure.
inline std::string transcript(Executor& executor, const Program& program, const Feeds& feeds,
                              RunOptions options = {}) {
  std::string text;
  options.on_print = [&](std::string_view line) {
    text += std::string(line == "-nan" ? "nan" : line) + "\n";
  };
  try {
    for (const auto& [name, value] : executor.run(program, feeds, options)) {
      text += name + " = " + bits_of(value) + "\n";
    }
  } catch (const RunError& error) {
    text += std::string("failed: ") + error.what();
  }
  return text;
}

inline ExecutorOptions engine(bool native_code, bool optimize = true) {
  return {
      .workers = 1, .log_level = LogLevel::kOff, .optimize = optimize, .native_code = native_code};
}

class NativeTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!is_supported()) GTEST_SKIP() << "there is no native code for this processor";
  }

  Executor native_{engine(true)};
  Executor interpreter_{engine(false)};
};

}  // namespace sluice::native
