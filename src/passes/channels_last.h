// How each kernel works on images whose channels are last, if it can.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/ir.h"

namespace sluice::passes {

struct ChannelsLastForm {
  // An op's images form up to two sides, each with one layout. Only a convolution has a second
  // side: its result.
  static constexpr int kNoSide = -1;
  using Choice = std::array<bool, 2>;  // For each side, whether the channels are last.

  // The side of each operand and result. A tensor with fewer than four axes counts as broadcast.
  std::vector<int> in;
  std::vector<int> out;
  // The saving per side from having the channels last. A transposition costs kTransposeCost.
  int gain = 0;
};

inline constexpr int kTransposeCost = 3;

// Returns nullopt if the op is not pure, has no images, or depends on their memory order.
std::optional<ChannelsLastForm> channels_last_form(const ir::Op& op);
// The attributes of such an op, for these layouts.
Attributes attributes_for(const ir::Op& op, ChannelsLastForm::Choice last);

// How an op on sequences, [rows, channels, length], works on them as images of one row.
struct OneRowForm {
  std::vector<bool> in, out;  // Whether each gets an axis before its last.
  Attributes attributes;
};

// The op must be pure. Returns nullopt unless the result would have a ChannelsLastForm.
std::optional<OneRowForm> one_row_form(const ir::Op& op);

}  // namespace sluice::passes
