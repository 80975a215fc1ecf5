// The inner loops of a FLOAT32 product, compiled for one instruction set. They work on items of 32
// bits: floats, or pairs of BFLOAT16 that are neighbours in depth.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/nn/matrix.h"

namespace sluice::dense {

// A few rows of the result, a few vectors wide, which are summed in registers.
struct Patch {
  const float* a;
  int64_t a_down;   // From row to row.
  int64_t a_along;  // From item to item.
  // The offset from these rows to later ones to prefetch, or 0 for none. Only if a_along is 1.
  int64_t a_ahead;
  const float* b;  // Read in whole vectors.
  int64_t b_stride;
  // For every 16 items of depth, `later_lines` cache lines are prefetched, starting at `later`.
  const float* later;
  int64_t later_lines;
  int64_t depth;  // In items.
  float* out;
  int64_t out_stride;
  int64_t columns;
  const float* bias;
  bool add;
  bool relu;
};

// Stored rows of floats, to be written as items. Rows of the copy are padded with zeros to whole
// vectors.
struct Packing {
  const float* from;
  int64_t from_stride;
  int64_t rows;
  int64_t columns;
  float* to;
  int64_t to_stride;
};

// A few rows of a times stored rows of b, both of which run along the depth.
struct Dots {
  const float* a;
  int64_t a_stride;
  const float* b;
  int64_t b_stride;
  ProductSize size;
  float* out;
  int64_t out_down;
  int64_t out_across;
  bool add;
};

struct ProductLoops {
  static constexpr int kMostRows = 6;
  static constexpr int kMostVectors = 4;

  int64_t lanes;
  int64_t vectors;     // The width of a full patch.
  int64_t item_depth;  // How many steps of the depth an item covers.
  std::array<std::array<void (*)(const Patch*), kMostVectors>, kMostRows> patch;
  // Packers for stored rows that run across the depth, and along it. pack_turned also transposes.
  void (*pack_across)(const Packing*);
  void (*pack_along)(const Packing*);
  void (*pack_turned)(const Packing*);
  // These two never round. `transpose` adds no padding.
  void (*transpose)(const Packing*);
  void (*dots)(const Dots*);
};

const ProductLoops& product_loops(bool bfloat16);

}  // namespace sluice::dense
