#pragma once

#include <gmock/gmock.h>

#include "sluice/executor.h"
#include "sluice/onnx.h"
#include "support/near.h"
#include "support/onnx_writer.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice::onnx_file {

inline Type floats(const Shape& shape) { return {DType::kFloat32, shape}; }

class OnnxTest : public testing::Test {
 protected:
  std::string file(const std::string& bytes) const { return folder_.write("m/model.onnx", bytes); }

  Program imported(const std::string& bytes, const OnnxOptions& options = {}) const {
    return import_onnx(file(bytes), options);
  }

  // The message, after the file's name.
  std::string refusal(const std::string& bytes, const OnnxOptions& options = {}) const {
    const std::string message = outcome_of<InvalidInput>([&] { imported(bytes, options); });
    const std::string start = folder_ / "m/model.onnx: ";
    return message.starts_with(start) ? message.substr(start.size())
                                      : "without the file: " + message;
  }

  Tensor y(const Program& program, const Feeds& feeds) {
    return executor_.run(program, feeds)["y"].tensor();
  }
  std::string y_text(const Program& program, const Feeds& feeds) {
    return outcome_of([&] { return y(program, feeds); });
  }

  Scratch folder_;
  Executor executor_{{.workers = 2, .log_level = LogLevel::kOff}};
};

}  // namespace sluice::onnx_file
