#pragma once

#include "support/source.h"

namespace sluice::language {

// It must end alike without the optimizer, after `sluice fmt`, and once converted and read back.
inline std::string run_file(const std::string& text) {
  try {
    const Program program = from_source(text);
    program.check();
    std::string ending = ending_of_source(program);
    if (ending.find("error: ") != std::string::npos) return ending;
    EXPECT_EQ(ending_of_source(program, /*optimize=*/false), ending);
    EXPECT_EQ(ending_of_source(from_source(program.serialize(Program::Format::kSource))), ending);
    EXPECT_EQ(from_source(format_source(text)).serialize(), program.serialize());
    return ending;
  } catch (const InvalidProgram& error) {
    return error.what();
  }
}

// The body begins on line 2.
inline std::string run_main(const std::string& body, const std::string& others = "") {
  return run_file("func main() {\n" + body + "\n}\n" + others);
}

}  // namespace sluice::language
