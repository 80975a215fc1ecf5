// How each kernel works on images whose channels are last, if it can.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ir/ir.h"

namespace sluice::passes {

struct ChannelsLastForm {
  // The op's images fall into two sides, each of which has one layout. Only a convolution has a
  // second: its result.
  static constexpr int kNoSide = -1;
  using Choice = std::array<bool, 2>;  // For each side, whether the channels are last.

  // For each operand and result. One of fewer than four axes counts as it would broadcast.
  std::vector<int> in;
  std::vector<int> out;
  // What it saves on each side to have the channels last. A transposition costs kTransposeCost.
  int gain = 0;
};

inline constexpr int kTransposeCost = 3;

// Nothing if the op is not pure, has no images, or depends on their order in memory.
std::optional<ChannelsLastForm> channels_last_form(const ir::Op& op);
// The attributes of such an op, for these layouts.
Attributes attributes_for(const ir::Op& op, ChannelsLastForm::Choice last);

// How an op on sequences, [rows, channels, length], works on them as images of one row.
struct OneRowForm {
  std::vector<bool> in, out;  // Whether each gets an axis before its last.
  Attributes attributes;
};

// Of a pure op. Nothing unless it would then have a ChannelsLastForm.
std::optional<OneRowForm> one_row_form(const ir::Op& op);

}  // namespace sluice::passes
