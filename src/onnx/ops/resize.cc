// Resize. The kernel does the usual modes, and the others are written out axis by axis.
#include "onnx/node.h"
#include "onnx/ops/filters.h"
#include "onnx/translation.h"
#include "tensor/dtype.h"

namespace sluice::onnx {
namespace {

struct ResizeRequest {
  explicit ResizeRequest(const Node& n) : x(n.in(0)) {
    const bool is_old = n.opset < 11;
    mode = n.text("mode", "") == "bilinear" ? "linear"
                                            : n.choice("mode", {"nearest", "linear", "cubic"});
    mapping =
        is_old
            ? "asymmetric"
            : n.choice("coordinate_transformation_mode",
                       {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                        "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    rounding = is_old ? "floor"
                      : n.choice("nearest_mode",
                                 {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    axes = n.has("axes") ? n.integers("axes") : axes_between(0, x.rank());
    for (int64_t& axis : axes) axis = axis_in(x, axis);
    by_sizes = n.has(3) && n.in(3).shape().count() != 0;
    for (const double scale : n.reals("scales"))
      targets.push_back(n.writer.constant(static_cast<float>(scale)));
    if (targets.empty()) targets = scalars(n.in(by_sizes ? 3 : is_old ? 1 : 2), std::ssize(axes));
    if (targets.size() != axes.size())
      fail("it needs {} sizes or scales, not {}", axes.size(), targets.size());
    const std::string policy =
        n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    for (size_t i = 0; by_sizes && policy != "stretch" && i < axes.size(); ++i) {
      const Term own = cast(targets[i], DType::kFloat32) / length(i);
      common_scale =
          i == 0 ? own : call(policy == "not_larger" ? "min" : "max", {common_scale, own});
    }
  }

  Term length(size_t i) const { return cast(size(x, axes[i]), DType::kFloat32); }
  // The scale along an axis, and the size that it gives.
  std::pair<Term, Term> scale_and_count(size_t i) const {
    if (common_scale.is_given())
      return {common_scale, call("floor", {common_scale * length(i) + 0.5})};
    const Term target = cast(targets[i], DType::kFloat32);
    if (by_sizes) return {target / length(i), target};
    return {target, call("floor", {target * length(i)})};
  }
  bool keeps(size_t i) const {
    if (common_scale.is_given() || mapping.starts_with("tf_")) return false;
    return by_sizes ? targets[i].integer() && targets[i].integer() == size(x, axes[i]).integer()
                    : targets[i].real() == 1;
  }

  Term x;
  std::string mode, mapping, rounding;
  Integers axes;
  bool by_sizes;
  Terms targets;
  Term common_scale;  // If the aspect ratio is kept.
};

// Where the elements along an axis of the result lie in x.
Term source_positions(const Node& n, const ResizeRequest& request, size_t i) {
  const auto [scale, count] = request.scale_and_count(i);
  const Term length = request.length(i);
  const Term at = positions(n.writer, cast(count, DType::kInt64), DType::kFloat32);
  const std::string& mapping = request.mapping;
  if (mapping == "asymmetric") return at / scale;
  if (mapping == "align_corners") return at * (length - 1) / greatest(count - 1, 1);
  if (mapping == "tf_half_pixel_for_nn") return (at + 0.5) / scale;
  if (mapping == "tf_crop_and_resize") {
    const Term box = cast(n.in(1), DType::kFloat32);
    const Term start = gather(box, i), end = gather(box, i + request.axes.size());
    return where(count > 1, start * (length - 1) + at * (end - start) * (length - 1) / (count - 1),
                 (start + end) * 0.5 * (length - 1));
  }
  const Term centred = (at + 0.5) / scale - 0.5;
  if (mapping == "pytorch_half_pixel") return where(count > 1, centred, 0);
  return mapping == "half_pixel" ? centred
                                 : centred + length * 0.5 * (1 - count / (scale * length));
}

Term nearest_places(const Term& at, const std::string& rounding) {
  if (rounding == "round_prefer_floor") return call("ceil", {at - 0.5});
  if (rounding == "round_prefer_ceil") return call("floor", {at + 0.5});
  return call(rounding, {at});
}

Term filtered(const Node& n, const ResizeRequest& request, const Term& x, size_t i,
              const Term& at) {
  const bool is_cubic = request.mode == "cubic";
  const Term sharpness =
      n.flag("antialias") ? least(request.scale_and_count(i).first, 1) : n.writer.constant(1.0F);
  const Term reach = call("ceil", {(is_cubic ? 2 : 1) / sharpness});
  const Term centres = unsqueeze(at, {1});
  const Term places =
      call("floor", {centres}) +
      (positions(n.writer, cast(reach, DType::kInt64) * 2, DType::kFloat32) - (reach - 1));
  const Term distances = (places - centres) * sharpness;
  Term weights =
      is_cubic ? cubic_filter(distances, n.real("cubic_coeff_a", -0.75)) : linear_filter(distances);
  if (n.flag("exclude_outside"))
    weights = where(places >= 0 && places < request.length(i), weights, 0);
  return mixed_along(x, static_cast<int>(request.axes[i]), places,
                     weights / reduce("reduce_sum", weights, {1}));
}

Term resized_by_ops(const Node& n, const ResizeRequest& request, Term x) {
  for (size_t i = 0; i < request.axes.size(); ++i) {
    if (request.keeps(i)) continue;
    const auto axis = static_cast<int>(request.axes[i]);
    const Term at = source_positions(n, request, i), last = request.length(i) - 1;
    x = request.mode == "nearest"
            ? gather(x,
                     cast(call("clip", {nearest_places(at, request.rounding), 0, last}),
                          DType::kInt64),
                     axis)
            : filtered(n, request, x, i, at);
    if (request.mapping != "tf_crop_and_resize") continue;
    x = where(along(at >= 0 && at <= last, axis, x.rank()), x,
              number_like(x, n.real("extrapolation_value", 0)));
  }
  return x;
}

Term resized_by_kernel(const ResizeRequest& request, const Term& x) {
  Terms args{x};
  Integers axes;
  for (size_t i = 0; i < request.axes.size(); ++i) {
    if (request.keeps(i)) continue;
    args.push_back(request.targets[i]);
    axes.push_back(request.axes[i]);
  }
  if (axes.empty()) return x;
  return call("resize", args,
              {{"axes", axes},
               {"by", request.by_sizes ? "sizes" : "scales"},
               {"mode", request.mode},
               {"coordinate_transformation_mode", request.mapping},
               {"nearest_mode", request.rounding},
               {"arithmetic", "onnxruntime"}});
}

Term translate_resize(const Node& n) {
  const ResizeRequest request(n);
  // PyTorch's exporter follows ONNX Runtime: the last corner is the result's last element.
  const bool is_settled = n.translation.model().proto().producer_name() == "pytorch";
  for (size_t i = 0; i < request.axes.size(); ++i) {
    if (request.mapping != "align_corners" || request.by_sizes || is_settled) break;
    const auto [scale, count] = request.scale_and_count(i);
    if ((call("floor", {scale}) == scale).integer() == 1) continue;
    require(scale * request.length(i) - count < 1e-3,
            "with align_corners, a scale must give a whole size: ONNX and ONNX Runtime differ on "
            "where the last corner is");
  }
  const bool mixes = request.mode != "nearest";
  const Term x =
      mixes && !is_float(request.x.dtype()) ? cast(request.x, DType::kFloat32) : request.x;
  const bool kernel_does_it =
      request.mode != "cubic" && !n.flag("antialias") && !request.common_scale.is_given() &&
      !request.mapping.starts_with("tf_") && request.mapping != "half_pixel_symmetric";
  const Term y =
      kernel_does_it ? resized_by_kernel(request, x) : resized_by_ops(n, request, widened(x));
  return cast(y, request.x.dtype());
}

}  // namespace

Rules resize_rules() {
  return {
      {"Resize",
       "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
       "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
       translate_resize},
      {"Upsample", "mode scales", translate_resize, 7},
  };
}

}  // namespace sluice::onnx
