// The geometry of ocr.cc, as kernels: boxes from a detector's map, and the pixels in a box.
#pragma once

#include <sluice/kernels.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <vector>

namespace text_boxes {

inline constexpr int64_t kLineHeight = 48;

// x and y, as the real and the imaginary part. Whole numbers are the middles of pixels.
using Point = std::complex<double>;

// The top left corner of the text, and the two sides that leave it.
struct Box {
  Point middle() const { return corner + (along + down) / 2.0; }

  Point corner, along, down;
};

struct Blob {
  std::vector<Point> edge;
  double sum = 0;
  int64_t pixels = 0;
};

// The groups of pixels above `threshold` that touch at a side or a corner.
inline std::vector<Blob> blobs_in(std::span<const float> map, int64_t width, float threshold) {
  const int64_t height = std::ssize(map) / width;
  std::vector<uint8_t> is_left(map.size());
  std::ranges::transform(map, is_left.begin(), [&](float p) { return p > threshold; });
  std::vector<Blob> blobs;
  std::vector<int64_t> pending;
  for (int64_t start = 0; start < std::ssize(map); ++start) {
    if (!is_left[start]) continue;
    Blob& blob = blobs.emplace_back();
    for (pending = {start}; !pending.empty();) {
      const int64_t y = pending.back() / width;
      int64_t first = pending.back() % width, last = first;
      pending.pop_back();
      uint8_t* row = &is_left[y * width];
      if (!row[first]) continue;
      while (first > 0 && row[first - 1]) --first;
      while (last + 1 < width && row[last + 1]) ++last;
      std::fill(row + first, row + last + 1, 0);
      for (int64_t x = first; x <= last; ++x) blob.sum += map[y * width + x];
      blob.pixels += last - first + 1;
      blob.edge.insert(blob.edge.end(), {Point(first, y), Point(last, y)});
      for (const int64_t near : {y - 1, y + 1}) {
        if (near < 0 || near == height) continue;
        for (int64_t x = std::max<int64_t>(first - 1, 0); x < std::min(last + 2, width); ++x) {
          if (is_left[near * width + x]) pending.push_back(near * width + x);
        }
      }
    }
  }
  return blobs;
}

inline std::vector<Point> convex_hull(std::vector<Point> points) {
  std::ranges::sort(points, {}, [](Point p) { return std::pair(p.real(), p.imag()); });
  std::vector<Point> hull;
  for (int side = 0; side < 2; ++side) {
    const size_t start = hull.size();
    for (const Point next : points) {
      while (hull.size() >= start + 2 &&
             std::imag(conj(hull.back() - hull.end()[-2]) * (next - hull.back())) <= 0) {
        hull.pop_back();
      }
      hull.push_back(next);
    }
    hull.pop_back();
    std::ranges::reverse(points);
  }
  return hull;
}

// The smallest rectangle around a hull lies along one of its edges.
inline Box smallest_box(const std::vector<Point>& hull) {
  Box best;
  double least = INFINITY;
  for (size_t i = 0; i < hull.size(); ++i) {
    Point right = hull[(i + 1) % hull.size()] - hull[i];
    if (right == Point()) continue;
    right /= abs(right);
    while (right.real() < std::abs(right.imag())) right *= Point(0, 1);
    Point low(INFINITY, INFINITY), high = -low;
    for (const Point point : hull) {
      const Point turned = point * conj(right);
      low = {std::min(low.real(), turned.real()), std::min(low.imag(), turned.imag())};
      high = {std::max(high.real(), turned.real()), std::max(high.imag(), turned.imag())};
    }
    const Point size = high - low;
    if (size.real() * size.imag() >= least) continue;
    least = size.real() * size.imag();
    best = {low * right, size.real() * right, Point(0, size.imag()) * right};
  }
  return best;
}

// The detector marks only the core of a line, so a box grows by a margin on every side.
inline Box grown(const Box& box) {
  constexpr double kGrowth = 1.5;
  const double width = abs(box.along), height = abs(box.down);
  const double margin = kGrowth * width * height / (2 * (width + height));
  const Point along = box.along * (margin / width), down = box.down * (margin / height);
  return {box.corner - along - down, box.along + 2.0 * along, box.down + 2.0 * down};
}

// Rows from the top, and each row from the left.
inline void sort_for_reading(std::vector<Box>& boxes) {
  std::ranges::stable_sort(boxes, {}, [](const Box& box) { return box.middle().imag(); });
  for (auto row = boxes.begin(); row != boxes.end();) {
    const double bottom = row->middle().imag() + abs(row->down) / 2;
    const auto end = std::find_if(row + 1, boxes.end(),
                                  [&](const Box& box) { return box.middle().imag() > bottom; });
    std::ranges::stable_sort(row, end, {}, [](const Box& box) { return box.middle().real(); });
    row = end;
  }
}

// `map` has each pixel's probability of text. Returns one Box per row, scaled to height x width.
inline sluice::Tensor find_boxes(const sluice::Tensor& map, int64_t height, int64_t width) {
  constexpr double kLeastChance = 0.3, kLeastMeanChance = 0.6, kLeastSide = 3, kUpright = 1.5;
  const auto ratio = [](int64_t a, int64_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  const auto scaled = [&](Point p) {
    return Point(p.real() * ratio(width, map.shape()[1]), p.imag() * ratio(height, map.shape()[0]));
  };
  std::vector<Box> boxes;
  for (const Blob& blob : blobs_in(map.values<float>(), map.shape()[1], kLeastChance)) {
    if (blob.sum < kLeastMeanChance * static_cast<double>(blob.pixels)) continue;
    Box box = smallest_box(convex_hull(blob.edge));
    if (std::min(abs(box.along), abs(box.down)) < kLeastSide) continue;
    box = grown(box);
    box = {scaled(box.corner), scaled(box.along), scaled(box.down)};
    const bool runs_down = abs(box.down) >= kUpright * abs(box.along);
    boxes.push_back(runs_down ? Box{box.corner + box.along, box.down, -box.along} : box);
  }
  sort_for_reading(boxes);
  std::vector<double> numbers;
  for (const auto& [corner, along, down] : boxes) {
    for (const Point p : {corner, along, down}) numbers.insert(numbers.end(), {p.real(), p.imag()});
  }
  return {{std::ssize(boxes), 6}, numbers};
}

// The pixels in a box, level and at a new size. It interpolates linearly at 32nds of a pixel, as
// OpenCV did when the models were trained.
inline sluice::Tensor sampled(const sluice::Tensor& image, const Box& box, int64_t rows,
                              int64_t columns) {
  const Point across = box.along / static_cast<double>(columns);
  const Point down = box.down / static_cast<double>(rows);
  const auto in_1024ths = [](Point p) {
    return std::pair(std::lrint(1024 * p.real()), std::lrint(1024 * p.imag()));
  };
  std::vector<std::pair<int64_t, int64_t>> steps(columns);
  for (int j = 0; j < std::ssize(steps); ++j) steps[j] = in_1024ths(across * (1.0 * j));

  const int64_t height = image.shape()[0], width = image.shape()[1];
  auto result = sluice::Tensor::zeros(sluice::DType::kUint8, {rows, columns, 3});
  const uint8_t* pixels = image.values<uint8_t>().data();
  uint8_t* out = result.mutable_values<uint8_t>().data();
  for (int i = 0; i < rows; ++i) {
    const auto [start_x, start_y] = in_1024ths(box.corner + down * (1.0 * i));
    for (const auto& [step_x, step_y] : steps) {
      const int64_t x = std::clamp<int64_t>((start_x + step_x + 16) >> 5, 0, 32 * (width - 1));
      const int64_t y = std::clamp<int64_t>((start_y + step_y + 16) >> 5, 0, 32 * (height - 1));
      const int64_t right = x % 32 > 0 ? 3 : 0, below = y % 32 > 0 ? 3 * width : 0;
      const uint8_t* p = pixels + 3 * (y / 32 * width + x / 32);
      for (const uint8_t* end = p + 3; p < end; ++p) {
        const int64_t upper = p[0] * (32 - x % 32) + p[right] * (x % 32);
        const int64_t lower = p[below] * (32 - x % 32) + p[below + right] * (x % 32);
        *out++ = static_cast<uint8_t>((upper * (32 - y % 32) + lower * (y % 32) + 512) >> 10);
      }
    }
  }
  return result;
}

inline sluice::Tensor fit_image(const sluice::Tensor& image, int64_t rows, int64_t columns) {
  const Point whole(image.shape()[1], image.shape()[0]);
  const Point pixel(whole.real() / static_cast<double>(columns),
                    whole.imag() / static_cast<double>(rows));
  return sampled(image, {(pixel - Point(1, 1)) / 2.0, whole.real(), Point(0, whole.imag())}, rows,
                 columns);
}

inline sluice::Tensor crop_box(const sluice::Tensor& image, const sluice::Tensor& row) {
  const std::span<const double> n = row.values<double>();
  const Box box{{n[0], n[1]}, {n[2], n[3]}, {n[4], n[5]}};
  const double columns = std::ceil(kLineHeight * abs(box.along) / abs(box.down));
  return sampled(image, box, kLineHeight, static_cast<int64_t>(columns));
}

inline sluice::Kernels kernels() {
  using enum sluice::DType;
  const sluice::Type image(kUint8, {-1, -1, 3}), line(kUint8, {kLineHeight, -1, 3});
  sluice::Kernels all;
  all.add(
      "find_boxes", find_boxes,
      {.args = {sluice::Type(kFloat32, {-1, -1})}, .results = {sluice::Type(kFloat64, {-1, 6})}});
  all.add("fit_image", fit_image, {.args = {image}, .results = {image}});
  all.add("crop_box", crop_box, {.args = {image, sluice::Type(kFloat64, {6})}, .results = {line}});
  return all;
}

}  // namespace text_boxes
