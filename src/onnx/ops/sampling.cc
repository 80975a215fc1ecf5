// Ops that read images at computed places.
#include "onnx/node.h"
#include "onnx/ops/filters.h"

namespace sluice::onnx {
namespace {

// One of the elements along an axis that a sample is mixed from.
struct Tap {
  Term place;
  Term weight;
};

Term reflected(const Term& at, const Term& low, const Term& high) {
  const Term range = high - low;
  const Term folded = call("abs", {at - low}) % (range * 2);
  return where(range > 0, high - call("abs", {folded - range}), low);
}

std::vector<Tap> grid_taps(const Node& n, const Term& coordinate, const Term& size) {
  const std::string mode = n.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"});
  const std::string padding = n.choice("padding_mode", {"zeros", "border", "reflection"});
  const bool aligned = n.flag("align_corners"), is_cubic = mode.ends_with("cubic");
  const Term length = cast(size, coordinate.dtype()), last = length - 1;
  const auto brought_inside = [&](const Term& at) {
    const Term low = number_like(at, aligned ? 0 : -0.5);
    return call("clip", {padding == "reflection" ? reflected(at, low, last - low) : at, 0, last});
  };
  Term at = aligned ? (coordinate + 1) * 0.5 * last : ((coordinate + 1) * length - 1) * 0.5;
  if (padding != "zeros" && !is_cubic) at = brought_inside(at);
  std::vector<Tap> taps;
  if (mode == "nearest") {
    taps = {{call("round", {at}), number_like(at, 1)}};
  } else {
    const Term below = call("floor", {at});
    for (int offset = is_cubic ? -1 : 0; offset <= (is_cubic ? 2 : 1); ++offset) {
      const Term place = below + offset;
      taps.push_back(
          {place, is_cubic ? cubic_filter(place - at, -0.75) : linear_filter(place - at)});
    }
  }
  for (Tap& tap : taps) {
    if (padding == "zeros") tap.weight = where(tap.place >= 0 && tap.place <= last, tap.weight, 0);
    tap.place = cast(brought_inside(tap.place), DType::kInt64);
  }
  return taps;
}

Term translate_grid_sample(const Node& n) {
  const Term &given = n.in(0), grid = widened(n.in(1));
  const int rank = given.rank();
  if (rank < 3 || rank > 5 || grid.rank() != rank)
    unsupported("a grid of {} for an input of {}", to_string(grid.shape()),
                to_string(given.shape()));
  // Each pixel is a row of channels, and the batch index is the most significant part of its row
  // number.
  const Term pixels =
      reshape(move_axis(cast(given, grid.dtype()), 1, -1),
              {size(given, 0) * product(n.writer, sizes(given, 2)), size(given, 1)});
  std::vector<Tap> corners{
      {along(positions(n.writer, size(given, 0)), 0, rank - 1), number_like(grid, 1)}};
  for (int axis = 2; axis < rank; ++axis) {
    const std::vector<Tap> taps =
        grid_taps(n, gather(grid, rank - 1 - axis, -1), size(given, axis));
    std::vector<Tap> finer;
    for (const Tap& corner : corners) {
      for (const Tap& tap : taps)
        finer.push_back({corner.place * size(given, axis) + tap.place, corner.weight * tap.weight});
    }
    corners = std::move(finer);
  }
  Term sum;
  for (const Tap& corner : corners) {
    const Term share =
        gather(pixels, corner.place) * unsqueeze(corner.weight, {corner.weight.rank()});
    sum = sum.is_given() ? sum + share : share;
  }
  return cast(move_axis(sum, -1, 1), given.dtype());
}

Term translate_affine_grid(const Node& n) {
  const Term theta = widened(n.in(0));
  const int64_t rank = theta.shape()[axis_in(theta, 1)];
  const Terms wanted = scalars(n.in(1), rank > 0 ? std::optional(rank + 2) : std::nullopt);
  const int axes = static_cast<int>(wanted.size()) - 2;
  if (axes != 2 && axes != 3) fail("the size must have 4 or 5 numbers");
  const auto column = [&](int index) {
    return unsqueeze(gather(theta, index, 2), axes_between(1, 1 + axes));
  };
  Term grid = column(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const Term at = positions(n.writer, wanted[2 + axis], theta.dtype()),
               count = cast(wanted[2 + axis], theta.dtype());
    const Term spread =
        n.flag("align_corners") ? at * 2 / greatest(count - 1, 1) - 1 : (at * 2 + 1) / count - 1;
    grid = grid + along(spread, 1 + axis, axes + 2) * column(axes - 1 - axis);
  }
  return cast(grid, n.in(0).dtype());
}

// Gives each of the bins along an axis the mean of its samples.
Term binned(const Node& n, const Term& image, int axis, const Term& start, const Term& end,
            int64_t bins) {
  const bool is_centred =
      n.opset >= 16 && n.choice("coordinate_transformation_mode",
                                {"half_pixel", "output_half_pixel"}) == "half_pixel";
  const Term length = cast(size(image, axis), start.dtype());
  const Term bin = (is_centred ? end - start : greatest(end - start, 1)) / bins;
  const int64_t stated = n.integer("sampling_ratio", 0);
  const Term samples =
      stated > 0 ? number_like(bin, static_cast<double>(stated)) : greatest(call("ceil", {bin}), 0);
  const Term within =
      (positions(n.writer, cast(samples, DType::kInt64), bin.dtype()) + 0.5) * bin / samples;
  const Term at =
      unsqueeze(positions(n.writer, bins, bin.dtype()) * bin + (start - (is_centred ? 0.5 : 0.0)),
                {1}) +
      within;
  const Term share = where(at >= -1 && at <= length, 1 / samples, 0);
  const Term inside = call("clip", {at, 0, length - 1}), below = call("floor", {inside});
  const Term beyond = inside - below;
  return mixed_along(image, axis, concat({below, below + 1}, 1),
                     concat({(1 - beyond) * share, beyond * share}, 1));
}

Term translate_roi_align(const Node& n) {
  n.choice("mode", {"avg"});
  const Term x = widened(n.in(0)), boxes = widened(n.in(1)) * n.real("spatial_scale", 1);
  const int64_t height = n.integer("output_height", 1), width = n.integer("output_width", 1);
  const Terms pooled =
      loop(n.writer, size(boxes, 0), {}, {}, [&](const Term& turn, const Terms&, const Term&) {
        const Terms box = scalars(gather(boxes, turn), 4);
        if (box.size() != 4) fail("each box must have 4 numbers");
        const Term image = call("row_view", {x, gather(n.in(2), turn)});
        return Turn{
            {}, {binned(n, binned(n, image, 1, box[1], box[3], height), 2, box[0], box[2], width)}};
      });
  return cast(reshape(pooled[0], {size(boxes, 0), size(x, 1), height, width}), n.in(0).dtype());
}

}  // namespace

Rules sampling_rules() {
  return {
      {"AffineGrid", "align_corners", translate_affine_grid},
      {"GridSample", "align_corners mode padding_mode", translate_grid_sample},
      {"RoiAlign",
       "coordinate_transformation_mode mode output_height output_width sampling_ratio "
       "spatial_scale",
       translate_roi_align},
  };
}

}  // namespace sluice::onnx
