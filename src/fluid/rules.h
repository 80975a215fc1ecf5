// The Fluid ops that are understood. Each family's file has a table of them.
#pragma once

#include <span>
#include <string_view>

namespace sluice::fluid {

class Translation;

// Each list is a string of space-separated words.
struct Rule {
  std::string_view types;
  std::string_view inputs;
  // The one output that is computed. Others, such as those kept for training, must not be read.
  std::string_view output;
  // The attributes that `translate` handles. "name=a|b" allows only those values.
  std::string_view attributes;
  void (*translate)(Translation&);
};

std::span<const Rule> math_rules();
std::span<const Rule> shape_rules();
std::span<const Rule> image_rules();
std::span<const Rule> convolution_rules();

}  // namespace sluice::fluid
