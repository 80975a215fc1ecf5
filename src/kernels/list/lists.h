// What the files of the list kernels share.
#pragma once

#include "base/fail.h"
#include "base/text.h"
#include "kernels/registry.h"

namespace sluice {

// A negative position counts from the end. Only an insertion may name the end itself.
inline int64_t list_position(int64_t position, size_t items, bool inserting) {
  const auto length = static_cast<int64_t>(items);
  if (position < -length || position > (inserting ? length : length - 1)) {
    fail("the position {} is out of range for a list of {}", position, counted(length, "item"));
  }
  return position < 0 ? position + length : position;
}

void construct_gradient(Gradient& b);
void insert_gradient(Gradient& b);
void item_gradient(Gradient& b);
void erase_gradient(Gradient& b);
void replace_gradient(Gradient& b);
void join_gradient(Gradient& b);

void add_list_gradient_kernels(Registry& registry);
void add_list_split_kernel(Registry& registry);

}  // namespace sluice
