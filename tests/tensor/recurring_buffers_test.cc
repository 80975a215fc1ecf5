#include "tensor/recurring_buffers.h"

#include <gtest/gtest.h>

#include <cstdlib>

namespace sluice {
namespace {

// Takes a buffer and gives it back, as a pool does. Returns whether it was a kept one.
bool reuses(RecurringBuffers& buffers, size_t size_class, size_t bytes) {
  void* kept = buffers.take(size_class, bytes);
  if (kept == nullptr) buffers.make_room(bytes);
  buffers.count_taken(bytes);
  buffers.count_returned(bytes);
  buffers.give_back(kept != nullptr ? kept : std::malloc(bytes), size_class);
  return kept != nullptr;
}

TEST(RecurringBuffersTest, ASizeIsKeptOnceItHasRecurred) {
  RecurringBuffers buffers;
  EXPECT_FALSE(reuses(buffers, 0, 1000));
  EXPECT_FALSE(reuses(buffers, 0, 1000));
  EXPECT_TRUE(reuses(buffers, 0, 1000));
  buffers.close();
  EXPECT_FALSE(reuses(buffers, 0, 1000));
  EXPECT_FALSE(reuses(buffers, 0, 1000));
}

TEST(RecurringBuffersTest, TheSizeUnusedForLongestMakesRoomForAnother) {
  RecurringBuffers buffers;
  for (const size_t size_class : {0, 0, 1, 1})
    reuses(buffers, size_class, size_class == 0 ? 1000 : 200);
  EXPECT_TRUE(reuses(buffers, 0, 1000));
  EXPECT_TRUE(reuses(buffers, 1, 200));
  reuses(buffers, 2, 900);
  EXPECT_TRUE(reuses(buffers, 1, 200));
  EXPECT_FALSE(reuses(buffers, 0, 1000));
  buffers.close();
}

}  // namespace
}  // namespace sluice
