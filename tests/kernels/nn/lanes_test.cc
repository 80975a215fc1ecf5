// CTest runs every kernel's tests at each width, which is worth something only if the width is
// obeyed.
#include "kernels/nn/lanes.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace sluice::dense {
namespace {

struct LaneCounter {
  template <int kLanes>
  void run() const {
    *lanes = kLanes;
  }

  int* lanes;
};

TEST(LanesTest, LoopsRunAtTheWidthThatIsAskedForWhateverTheCpuHas) {
  const char* asked = std::getenv("SLUICE_VECTOR_BITS");
  const int bits = asked != nullptr ? std::stoi(asked) : vector_width().instruction_bits;
  int lanes = 0;
  run_in_lanes(LaneCounter{&lanes});
  EXPECT_EQ(lanes * 32, bits);
  EXPECT_LE(vector_width().instruction_bits, bits);
}

}  // namespace
}  // namespace sluice::dense
