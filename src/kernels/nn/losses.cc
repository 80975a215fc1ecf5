// Cross-entropy and the mean squared error.
#include <algorithm>

#include "base/text.h"
#include "kernels/math/gradients.h"
#include "kernels/nn/common.h"
#include "kernels/nn/softmax.h"

namespace sluice::dense {
namespace {

// The offset of the score of class `label`, where `row` indexes the labels.
int64_t score_place(const AroundAxis& around, int64_t row, int64_t label) {
  return (row / around.inner * around.size + label) * around.inner + row % around.inner;
}

// `args` holds the shapes of the scores, the labels and optionally the weights.
Shape loss_shape(Shapes args, const CheckedAttributes& attrs) {
  const Shape& scores = args[0];
  if (scores.rank() < 2) fail("the scores must be [rows, classes, ...]");
  const Shape labels = splice(scores, 1, 2, {});
  if (scores.rank() > 2 && !std::ranges::equal(args[1], labels, sizes_match)) {
    fail(
        "labels has the shape {}, but must have {}, because the classes are axis 1 of the scores "
        "{}; if they are the last axis, reshape to [rows, classes] and [rows]",
        to_string(args[1]), to_string(labels), to_string(scores));
  }
  expect_shape("labels", args[1], labels);
  if (args.size() > 2) expect_shape("weights", args[2], {scores[1]});
  const std::string& reduction = attrs.text("reduction");
  if (reduction != "mean" && reduction != "sum" && reduction != "none") {
    fail(R"(the reduction must be "mean", "sum" or "none", not {})", quote(reduction));
  }
  return reduction == "none" ? args[1] : Shape();
}

// Each row's class and its weight in the loss.
template <class T>
class Targets {
 public:
  static constexpr int64_t kIgnored = -1;

  // The scores are the argument `first`, and the labels and weights follow them.
  Targets(const KernelContext& c, int first) : weights_(optional_elements<T>(c, first + 2)) {
    const Tensor given = as_int64(c.arg(first + 1));
    const int64_t classes = c.arg(first).shape()[1];
    std::optional<int64_t> ignored;
    if (c.attrs().has("ignore_index")) ignored = c.attrs().integer("ignore_index");
    double total = 0;
    labels_.reserve(given.count());
    for (const int64_t label : given.values<int64_t>()) {
      if (label != ignored && (label < 0 || label >= classes)) {
        fail("label {} is {}, but the scores have {} classes, numbered from 0", labels_.size(),
             label, classes);
      }
      labels_.push_back(label == ignored ? kIgnored : label);
      if (label != ignored) total += weight(label);
    }
    divisor_ = c.attrs().text("reduction") == "mean" ? total : 1;
  }

  int64_t count() const { return std::ssize(labels_); }
  int64_t label(int64_t row) const { return labels_[row]; }
  const int64_t* labels() const { return labels_.data(); }
  T weight(int64_t label) const { return weights_ == nullptr ? 1 : weights_[label]; }
  double divisor() const { return divisor_; }

 private:
  const T* weights_;
  std::vector<int64_t> labels_;
  double divisor_;
};

template <class T>
void compute_cross_entropy(KernelContext& c) {
  Tensor loss = c.allocate(kDTypeOf<T>, loss_shape(shapes_of(c), c.attrs()));
  const Targets<T> targets(c, 0);
  Tensor log_prob = softmax_of_arg(c, 0, 1, true);
  const AroundAxis around(log_prob.shape(), 1);
  T* out = writable_elements<T>(loss);
  const bool reduced = loss.shape().rank() == 0;
  double sum = 0;
  for (int64_t row = 0; row < targets.count(); ++row) {
    const int64_t label = targets.label(row);
    const T term =
        label == Targets<T>::kIgnored
            ? 0
            : -elements<T>(log_prob)[score_place(around, row, label)] * targets.weight(label);
    sum += term;
    if (!reduced) out[row] = term;
  }
  if (reduced) *out = sum / targets.divisor();
  c.set(0, std::move(loss));
  if (c.result_count() > 1) c.set(1, std::move(log_prob));
}

template <class T>
void compute_cross_entropy_grad(KernelContext& c) {
  const std::vector<Shape> shapes = shapes_of(c);
  expect_shape("grad", shapes[0], loss_shape(Shapes(shapes).subspan(1), c.attrs()));
  const Targets<T> targets(c, 1);
  Tensor result = softmax_of_arg(c, 1, 1, false);
  const AroundAxis around(shapes[1], 1);
  const T* grad = elements<T>(c.arg(0));
  T* out = writable_elements<T>(result);
  std::vector<T> scales(targets.count());
  for (int64_t row = 0; row < targets.count(); ++row) {
    const int64_t label = targets.label(row);
    if (label == Targets<T>::kIgnored) continue;
    out[score_place(around, row, label)] -= 1;
    scales[row] = grad[shapes[0].rank() == 0 ? 0 : row] * targets.weight(label) / targets.divisor();
  }
  // A line is a row's classes, or one class at all the places of the trailing axes.
  const bool by_rows = around.inner == 1;
  const int64_t length = by_rows ? around.size : around.inner;
  const int64_t lines = by_rows ? around.outer : around.outer * around.size;
  run_ranges(c.host(), lines, static_cast<double>(length), [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    with_vectors<T>([=, all_scales = scales.data(), labels = targets.labels()] {
      const auto scale_line = [&](int64_t line, const auto& row_of) {
        T* values = out + line * length;
#pragma omp simd
        for (int64_t i = 0; i < length; ++i) {
          values[i] = choose<T>(labels[row_of(i)] == Targets<T>::kIgnored, 0,
                                values[i] * all_scales[row_of(i)]);
        }
      };
      for (int64_t line = begin; line < end; ++line) {
        if (by_rows) {
          scale_line(line, [line](int64_t) { return line; });
        } else {
          scale_line(line, [first = line / around.size * length](int64_t i) { return first + i; });
        }
      }
    });
  });
  c.set(0, std::move(result));
}

// The kernel gives grad * weight * (softmax - one_hot) for each row.
void differentiate_cross_entropy_grad(Gradient& b) {
  if (b.arg_count() > 3 && b.needs(3)) fail("the classes' weights have no gradient");
  const Var grad = b.arg(0), scores = b.arg(1), ones = apply("expand_like", {1, grad});
  const auto for_ones = [&](const Var& x) {
    return sluice::apply("softmax_cross_entropy_loss_grad", with_args({ones, x}, b, 2),
                         b.attrs().all());
  };
  const auto over_classes = [](const char* kernel, const Var& x) {
    return apply(kernel, {x}, {{"axes", 1}, {"keepdims", 1}});
  };
  const bool is_reduced = grad.type().is_scalar();
  if (b.needs(0)) {
    const Var terms = b.grad() * for_ones(scores);
    b.set(0, is_reduced ? apply("sum_like", {terms, grad})
                        : apply("reshape_like", {over_classes("reduce_sum", terms), grad}));
  }
  if (!b.needs(1)) return;
  // With equal scores, each class but the label gets the row's weight over the number of classes.
  const Var share = over_classes("reduce_max", for_ones(zeros_shaped_as(scores)));
  const Var weight = share * cast_as(apply("size", {scores}, {{"axis", 1}}), scores);
  const Var scale = weight * (is_reduced ? grad : apply("reshape_like", {grad, weight}));
  const Var y = apply("softmax", {scores}, {{"axis", 1}});
  const Var centred = b.grad() - over_classes("reduce_sum", b.grad() * y);
  b.set(1, scale * y * centred);
}

void add_cross_entropy_kernels(Registry& registry) {
  const std::vector<AttributeSpec> attrs{{"reduction", AttributeKind::kString, "mean"},
                                         {"ignore_index", AttributeKind::kInt}};
  const Arg scores{"scores", Role::kFloat}, labels{"labels", Role::kIntegers};
  const Arg weights{"weights", Role::kFloat, Count::kOptional};
  registry.add({
      .name = "softmax_cross_entropy_loss",
      .doc = "The negative log-softmax of scores [rows, classes, ...] at the labels. An optional "
             "second result is the whole log-softmax.",
      .args = {scores, labels, weights},
      .attrs = attrs,
      .infer =
          [](const InferContext& c) {
            std::vector<Type> types{{c.args[0].dtype(), loss_shape(shapes_of(c), c.attrs)}};
            if (c.assigned.size() > 1) types.push_back(c.args[0]);
            return types;
          },
      .compute = on_floats(compute_cross_entropy<float>, compute_cross_entropy<double>),
      .gradient =
          [](Gradient& b) {
            if (b.arg_count() > 2 && b.needs(2)) fail("the classes' weights have no gradient");
            if (b.has_grad(1)) fail("its second result has no gradient; use log_softmax");
            std::vector<Operand> args{b.grad()};
            for (int i = 0; i < b.arg_count(); ++i) args.emplace_back(b.arg(i));
            b.set(0, sluice::apply("softmax_cross_entropy_loss_grad", args, b.attrs().all()));
          },
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "softmax_cross_entropy_loss_grad",
      .doc = "The gradient of softmax_cross_entropy_loss's scores.",
      .args = {{"grad", Role::kFloat}, scores, labels, weights},
      .attrs = attrs,
      .infer = [](const InferContext& c) -> std::vector<Type> {
        const std::vector<Shape> shapes = shapes_of(c);
        expect_shape("grad", shapes[0], loss_shape(Shapes(shapes).subspan(1), c.attrs));
        return {c.args[1]};
      },
      .compute = on_floats(compute_cross_entropy_grad<float>, compute_cross_entropy_grad<double>),
      .gradient = differentiate_cross_entropy_grad,
      .effects = Effects::kNone,
  });
}

void compute_mean_squared_error(KernelContext& c) {
  expect_shape("the target", c.arg(1).shape(), c.arg(0).shape());
  visit_float(c.arg(0).dtype(), [&]<class T>() {
    const T *x = elements<T>(c.arg(0)), *target = elements<T>(c.arg(1));
    const int64_t count = c.arg(0).count();
    double sum = 0;
    for (int64_t i = 0; i < count; ++i) {
      const double error = x[i] - target[i];
      sum += error * error;
    }
    c.set(0, static_cast<T>(sum / static_cast<double>(count)));
  });
}

}  // namespace

void add_loss_kernels(Registry& registry) {
  add_cross_entropy_kernels(registry);
  registry.add({
      .name = "mean_squared_error",
      .doc = "The mean of the squared differences between two tensors of one shape.",
      .args = {{"prediction", Role::kFloat}, {"target", Role::kFloat}},
      .infer = [](const InferContext& c) -> std::vector<Type> {
        expect_shape("the target", c.args[1].shape(), c.args[0].shape());
        return {c.args[0].dtype()};
      },
      .compute = compute_mean_squared_error,
      .gradient =
          [](Gradient& b) {
            const Var error = b.arg(0) - b.arg(1);
            const Var count =
                apply("cast", {apply("size", {error})}, {{"to", error.type().dtype()}});
            const Var gradient = error * (2 * b.grad() / count);
            if (b.needs(0)) b.set(0, gradient);
            if (b.needs(1)) b.set(1, -gradient);
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace sluice::dense
