// Random changes to images, for training.
#include <algorithm>
#include <cmath>
#include <limits>

#include "builder/core/draft.h"
#include "program/emitter.h"
#include "sluice/file_ops.h"
#include "sluice/ops.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

using Interval = std::pair<double, double>;

constexpr double kLargestFactor = std::numeric_limits<float>::max();

// The axis of the rows.
int checked_row_axis(const Var& image, Origin origin) {
  const int rank = image.type().is_tensor() ? image.type().shape().rank() : 0;
  if (rank < 2 || rank > 4) {
    refuse_at(origin,
              "an image is [height, width], [height, width, channels] or a batch of those, not " +
                  to_string(image.type()));
  }
  return rank == 4 ? 1 : 0;
}

void check_interval(std::string_view name, Interval given, bool is_allowed,
                    std::string_view allowed, Origin origin) {
  if (is_allowed && given.first <= given.second && given.second <= kLargestFactor) return;
  refuse_at(origin, fmt::format("{} must be a low and a high bound {}, not {} and {}", name,
                                allowed, given.first, given.second));
}

Var draw_within(Builder& b, const std::vector<Operand>& sizes, Interval interval,
                const std::vector<Operand>& keys) {
  const Var share = random_uniform(b, sizes, {.dtype = DType::kFloat64, .keys = keys});
  return share * (interval.second - interval.first) + interval.first;
}

Var for_each_channel(const Var& image, std::string_view name, const std::vector<double>& numbers,
                     Origin origin) {
  const Shape& shape = image.type().shape();
  const int64_t channels = shape.rank() == 2 ? 1 : shape[shape.rank() - 1];
  const int64_t count = std::ssize(numbers);
  if (count == 0 || (count > 1 && channels >= 0 && count != channels)) {
    refuse_at(origin, fmt::format("{} has {} numbers, but needs one, or one for each channel of {}",
                                  name, count, to_string(image.type())));
  }
  return cast(image.builder().constant(Tensor({count}, numbers)), image.type().dtype());
}

}  // namespace

Var random_resized_crop(const Var& image, const Operand& height, const Operand& width,
                        const ResizedCropOptions& options) {
  constexpr int kTries = 10;
  const Origin origin = height.origin();
  const int axis = checked_row_axis(image, origin);
  check_interval("scale", options.scale, options.scale.first >= 0, "of at least 0", origin);
  check_interval("ratio", options.ratio, options.ratio.first > 0, "above 0", origin);
  Builder& b = image.builder();
  const OriginScope at_caller(b, origin);
  const auto [narrowest, widest] = options.ratio;
  const Var rows = cast<double>(size(image, axis));
  const Var columns = cast<double>(size(image, axis + 1));
  const Var shares = draw_within(b, {kTries}, options.scale, options.keys);
  const Var areas = rows * columns * shares;
  const Var ratios =
      exp(draw_within(b, {kTries}, {std::log(narrowest), std::log(widest)}, options.keys));

  // After the tries comes the largest rectangle of an allowed ratio, which always fits.
  const auto sides = [](const Var& squares, const Var& largest, const Var& whole) {
    const Var last = unsqueeze(minimum(maximum(largest, 1), whole), 0);
    return round(concat({sqrt(squares), last}));
  };
  const Var tallest = columns / narrowest, broadest = rows * widest;
  const Var heights = sides(areas / ratios, tallest, rows);
  const Var widths = sides(areas * ratios, broadest, columns);
  Var fits = minimum(heights, widths) > 0;
  fits = fits && heights <= rows;
  fits = fits && widths <= columns;
  const Var first = arg_max(cast<int32_t>(fits));

  const auto place = [&](const Var& lengths, const Var& whole) {
    const Var length = gather(lengths, first), room = whole - length;
    const Var share = draw_within(b, {}, {0, 1}, options.keys);
    const Var anywhere = share * (room + 1), centred = room / 2;
    return std::pair{cast<int64_t>(where(first < kTries, anywhere, centred)),
                     cast<int64_t>(length)};
  };
  const auto [top, crop_height] = place(heights, rows);
  const auto [left, crop_width] = place(widths, columns);
  const Var crop = crop_image(image, top, left, crop_height, crop_width);
  return apply("image_resize", {crop, height, width}, {{"mode", options.mode}});
}

Var color_jitter(const Var& image, const ColorJitterOptions& options, Origin origin) {
  checked_row_axis(image, origin);
  Builder& b = image.builder();
  const OriginScope at_caller(b, origin);
  std::vector<int64_t> changes;
  std::vector<Operand> factors;
  const auto add = [&](std::string_view name, const ColorJitterOptions::Range& range) {
    if (range.reach < 0) {
      refuse_at(origin, fmt::format("{} must be at least 0, not {}", name, range.reach));
    }
    const bool is_hue = name == "hue";
    const double neutral = is_hue ? 0 : 1;
    const Interval bounds = range.bounds.value_or(
        Interval{is_hue ? -range.reach : std::max(1 - range.reach, 0.0), neutral + range.reach});
    check_interval(name, bounds,
                   is_hue ? bounds.first >= -0.5 && bounds.second <= 0.5 : bounds.first >= 0,
                   is_hue ? "from -0.5 to 0.5" : "of at least 0", origin);
    if (bounds == Interval{neutral, neutral}) {
      factors.emplace_back(neutral);
    } else {
      changes.push_back(std::ssize(factors));
      factors.emplace_back(draw_within(b, {}, bounds, options.keys));
    }
  };
  add("brightness", options.brightness);
  add("contrast", options.contrast);
  add("saturation", options.saturation);
  add("hue", options.hue);
  if (changes.empty()) return image;
  const Var listed = b.constant(Tensor({std::ssize(changes)}, changes));
  const Var order = gather(listed, random_permutation(b, changes.size(), options.keys));
  return apply("image_adjust", {image, order, factors[0], factors[1], factors[2], factors[3]});
}

Var normalize_image(const Var& image, const std::vector<double>& mean,
                    const std::vector<double>& deviation, Origin origin) {
  checked_row_axis(image, origin);
  const DType dtype = image.type().dtype();
  if (dtype != DType::kUint8 && !is_float(dtype)) {
    refuse_at(origin, "the image must be UINT8 or floats, not " + to_string(image.type()));
  }
  if (std::ranges::count(deviation, 0) > 0) refuse_at(origin, "a deviation must not be 0");
  const OriginScope at_caller(image.builder(), origin);
  const Var scaled = is_float(dtype) ? image : cast<float>(image) * (1.0 / 255);
  const Var centred = scaled - for_each_channel(scaled, "mean", mean, origin);
  return centred / for_each_channel(scaled, "deviation", deviation, origin);
}

}  // namespace sluice
