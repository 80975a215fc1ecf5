// What the tests of the manual's C++ fragments share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>

#include "sluice/sluice.h"
#include "support/scratch.h"

namespace sluice {

// Runs a test in an empty working directory, since examples name their files as a reader would.
class Example : public testing::Test {
 protected:
  Example() { std::filesystem::current_path(scratch.folder()); }
  ~Example() override { std::filesystem::current_path(home_); }

  const Scratch scratch;

 private:
  const std::filesystem::path home_ = std::filesystem::current_path();
};

}  // namespace sluice
