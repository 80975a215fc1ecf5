// Choosing among a detector's boxes.
#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

struct DetectedBox {
  DetectedBox(const float* numbers, bool by_centre) {
    for (const int axis : {0, 1}) {
      const float first = numbers[axis], second = numbers[axis + 2];
      low[axis] = by_centre ? first - second / 2 : std::min(first, second);
      high[axis] = by_centre ? first + second / 2 : std::max(first, second);
    }
  }

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }
  // The intersection over the union.
  float overlap(const DetectedBox& other) const {
    float shared = 1;
    for (const int axis : {0, 1}) {
      shared *= std::max(
          std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    }
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }

  std::array<float, 2> low;
  std::array<float, 2> high;
};

void check_box_shapes(const Shape& boxes, const Shape& scores) {
  if (!sizes_agree(boxes, {-1, -1, 4}) || !sizes_agree(scores, {boxes[0], -1, boxes[1]})) {
    fail("it takes boxes [images, boxes, 4] and scores [images, classes, boxes], not {} and {}",
         to_string(boxes), to_string(scores));
  }
}

void suppress_boxes(KernelContext& context) {
  const Tensor &boxes = context.arg(0), &scores = context.arg(1);
  check_box_shapes(boxes.shape(), scores.shape());
  const int64_t classes = scores.shape()[1], count = scores.shape()[2], most = context.integer(2);
  const auto most_overlap = static_cast<float>(context.real(3));
  const bool has_threshold = context.arg_count() > 4;
  const auto threshold = static_cast<float>(has_threshold ? context.real(4) : 0);
  const bool by_centre = context.attrs().flag("center_point_box");
  std::vector<int64_t> chosen, order;
  std::vector<DetectedBox> kept;
  for (int64_t row = 0; row * count < scores.count(); ++row) {
    const float* score = elements<float>(scores) + row * count;
    order.clear();
    for (int64_t i = 0; i < count; ++i) {
      if (has_threshold ? score[i] > threshold : !std::isnan(score[i])) order.push_back(i);
    }
    std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return score[i]; });
    kept.clear();
    for (auto next = order.begin(); next != order.end() && std::ssize(kept) < most; ++next) {
      if (context.stopping()) fail<Cancelled>("it was stopped");
      context.host().charge(std::ssize(kept));
      const DetectedBox box(elements<float>(boxes) + (row / classes * count + *next) * 4,
                            by_centre);
      if (std::ranges::any_of(kept,
                              [&](const auto& other) { return box.overlap(other) > most_overlap; }))
        continue;
      kept.push_back(box);
      chosen.insert(chosen.end(), {row / classes, row % classes, *next});
    }
  }
  context.set(0, Tensor({std::ssize(chosen) / 3, 3}, chosen));
}

}  // namespace

void add_detection_kernels(Registry& registry) {
  registry.add({
      .name = "non_max_suppression",
      .doc = "For each image and class, the best boxes that overlap no better one by more than "
             "`iou_threshold`, as INT64 rows of image, class and box. A box is two corners, or "
             "with `center_point_box` its centre and size.",
      .args = {{.name = "boxes", .role = Role::kTensor, .dtype = DType::kFloat32},
               {.name = "scores", .role = Role::kTensor, .dtype = DType::kFloat32},
               {"most_per_class", Role::kInteger},
               {"iou_threshold", Role::kReal},
               {"score_threshold", Role::kReal, Count::kOptional}},
      .attrs = {{"center_point_box", AttributeKind::kInt, 0}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        check_box_shapes(context.args[0].shape(), context.args[1].shape());
        return {Type(DType::kInt64, {-1, 3})};
      },
      .compute = suppress_boxes,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace sluice
