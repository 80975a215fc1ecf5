#include "passes/channels_last.h"

#include <algorithm>
#include <numeric>

#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

using Form = ChannelsLastForm;

// How an op says where its axes are.
enum class Naming { kNone, kLayout, kAxis, kAxes, kBoundedAxes };

struct LayoutRule {
  std::string_view kernel;
  Naming naming;
  size_t images = 1;  // How many leading operands are images. Rank-4 results are too.
  size_t operands_for_each_axis = 2;
};

constexpr size_t kAllOperands = SIZE_MAX;

constexpr auto kLayoutRules = std::to_array<LayoutRule>({
    {"sum_like", Naming::kNone, 2},
    {"expand_like", Naming::kNone, 2},
    {"max_pool", Naming::kLayout},
    {"max_pool_grad", Naming::kLayout, 3},
    {"max_pool_grad_grad", Naming::kLayout, 3},
    {"average_pool", Naming::kLayout},
    {"average_pool_grad", Naming::kLayout, 2},
    {"batch_normalization", Naming::kLayout},
    {"batch_normalization_grad", Naming::kLayout, 2},
    {"concat", Naming::kAxis, kAllOperands},
    {"split", Naming::kAxis},
    {"gather", Naming::kAxis},
    {"size", Naming::kAxis},
    {"softmax", Naming::kAxis},
    {"log_softmax", Naming::kAxis},
    {"reduce_sum", Naming::kAxes},
    {"reduce_mean", Naming::kAxes},
    {"reduce_max", Naming::kAxes},
    {"reduce_min", Naming::kAxes},
    {"slice", Naming::kBoundedAxes},
    {"slice_grad", Naming::kBoundedAxes, 2},
    {"pad", Naming::kBoundedAxes, 2},
    {"resize", Naming::kBoundedAxes, 1, 1},
});

const LayoutRule* layout_rule(const Op& op) {
  static constexpr LayoutRule kElementwise{"", Naming::kNone, kAllOperands};
  if (op.kernel->elementwise) return &kElementwise;
  // Other indices would change the rank.
  if (op.text == "gather" && op.in[1]->type.shape().rank() != 1) return nullptr;
  const auto* rule = std::ranges::find(kLayoutRules, op.text, &LayoutRule::kernel);
  return rule == kLayoutRules.end() ? nullptr : rule;
}

int rank_of(const Value* value) { return value->type.is_tensor() ? value->type.shape().rank() : 0; }

int64_t moved_axis(int64_t axis) { return std::array{0, 3, 1, 2}[(axis + 4) % 4]; }

std::vector<int64_t> moved_axes(std::span<const int64_t> axes) {
  std::vector<int64_t> moved(axes.size());
  std::ranges::transform(axes, moved.begin(), moved_axis);
  return moved;
}

int64_t widened_axis(int64_t axis) { return std::array{0, 1, 3}[(axis + 3) % 3]; }

Attributes with_moved_axes(const Op& op, const LayoutRule& rule, int64_t (*move)(int64_t)) {
  Attributes attributes = op.attributes;
  if (rule.naming == Naming::kAxis && op.checked.has("axis")) {
    attributes["axis"] = move(op.checked.integer("axis"));
  }
  if (rule.naming != Naming::kAxes && rule.naming != Naming::kBoundedAxes) return attributes;
  const std::span<const int64_t> given = op.checked.integers("axes");
  std::vector<int64_t> axes(given.begin(), given.end());
  if (axes.empty() && rule.naming == Naming::kBoundedAxes) {
    axes.resize((op.in.size() - rule.images) / rule.operands_for_each_axis);
    std::iota(axes.begin(), axes.end(), 0);
  }
  std::ranges::transform(axes, axes.begin(), move);
  if (!axes.empty()) attributes["axes"] = axes;
  return attributes;
}

// Whether the axes that a reduction leaves are in the same order in both layouts.
bool leaves_same_order(const Op& op) {
  const std::vector<int64_t> gone = moved_axes(op.checked.integers("axes"));
  const auto is_gone = [&](int64_t axis) { return std::ranges::count(gone, axis) > 0; };
  return op.checked.flag("keepdims") || rank_of(op.out[0]) == 0 || is_gone(3) ||
         (is_gone(1) && is_gone(2));
}

bool is_convolution_gradient(const Op& op) {
  return calls(&op, "conv_grad") || calls(&op, "conv_max_pool_grad") ||
         calls(&op, "conv_transpose_grad");
}

Form convolution_form(const Op& op, Form form) {
  // A depthwise convolution gains more, since it has a dedicated kernel for this layout.
  const Value& weights = *op.in[is_convolution_gradient(op) ? 2 : 1];
  form.gain = op.checked.integer("group") > 1 && weights.type.shape()[1] == 1 ? 4 : 2;
  if (is_convolution_gradient(op)) {
    form.in[0] = 1;
    form.in[1] = 0;
    if (op.text != "conv_max_pool_grad" && op.in.size() > 3) form.in[3] = 1;
    if (op.checked.integers("of")[0] == 0) form.out[0] = 0;
    return form;
  }
  form.in[0] = 0;
  form.out[0] = 1;
  if (op.text == "conv_add") form.in.back() = 1;
  return form;
}

}  // namespace

std::optional<Form> channels_last_form(const Op& op) {
  if (!is_pure(op) || is_copy(op) || op.kernel->is_users || op.checked.has("out_layout") ||
      (op.checked.has("layout") && op.checked.text("layout") != "NCHW")) {
    return std::nullopt;
  }
  Form form{std::vector(op.in.size(), Form::kNoSide), std::vector(op.out.size(), Form::kNoSide)};
  if (is_convolution(&op) || is_convolution_gradient(op)) return convolution_form(op, form);
  const LayoutRule* rule = layout_rule(op);
  if (rule == nullptr) return std::nullopt;
  const bool broadcasts = rule->naming == Naming::kNone;
  int most_axes = 0;
  for (size_t i = 0; i < std::min(rule->images, op.in.size()); ++i) {
    most_axes = std::max(most_axes, rank_of(op.in[i]));
    if (rank_of(op.in[i]) > 0) form.in[i] = 0;
  }
  if (most_axes != 4 || (rule->naming == Naming::kAxes && !leaves_same_order(op))) {
    return std::nullopt;
  }
  for (size_t i = 0; i < op.out.size(); ++i) {
    if (rank_of(op.out[i]) == 4 || (broadcasts && rank_of(op.out[i]) > 0)) form.out[i] = 0;
  }
  form.gain = op.text.find("pool") != std::string::npos ? 1 : 0;
  return form;
}

Attributes attributes_for(const Op& op, Form::Choice last) {
  Attributes attributes = op.attributes;
  if (is_convolution(&op) || is_convolution_gradient(op)) {
    attributes["layout"] = last[0] ? "NHWC" : "NCHW";
    if (last[1] != last[0]) attributes["out_layout"] = last[1] ? "NHWC" : "NCHW";
    return attributes;
  }
  const LayoutRule& rule = *layout_rule(op);
  attributes = with_moved_axes(op, rule, moved_axis);
  if (rule.naming == Naming::kLayout) attributes["layout"] = "NHWC";
  return attributes;
}

std::optional<OneRowForm> one_row_form(const Op& op) {
  const LayoutRule* rule = layout_rule(op);
  if (rule == nullptr || rule->naming == Naming::kAxes ||
      (op.checked.has("layout") && op.checked.text("layout") != "NCHW")) {
    return std::nullopt;
  }
  const auto images = std::span(op.in).first(std::min(rule->images, op.in.size()));
  if (rank_of(std::ranges::max(images, {}, rank_of)) != 3) return std::nullopt;
  const int least_axes = rule->naming == Naming::kNone ? 2 : 3;
  OneRowForm form{std::vector<bool>(op.in.size()), std::vector<bool>(op.out.size()),
                  with_moved_axes(op, *rule, widened_axis)};
  for (size_t i = 0; i < images.size(); ++i) form.in[i] = rank_of(op.in[i]) >= least_axes;
  for (size_t i = 0; i < op.out.size(); ++i) form.out[i] = rank_of(op.out[i]) >= least_axes;
  return form;
}

}  // namespace sluice::passes
