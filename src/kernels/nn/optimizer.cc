// Optimizer steps with PyTorch's rules, each one pass over its tensors, and gradient clipping.
#include <cmath>
#include <limits>

#include "kernels/nn/common.h"

namespace sluice::dense {
namespace {

// Both steps take w, grad and the rate, and end with the moments from `first_moment` on.
std::vector<Type> step_types(DType dtype, Shapes args, size_t first_moment) {
  expect_shape("grad", args[1], args[0]);
  std::vector<Type> types{{dtype, args[0]}};
  for (size_t i = first_moment; i < args.size(); ++i) {
    expect_shape("a moment", args[i], args[0]);
    types.emplace_back(dtype, args[i]);
  }
  return types;
}

void check_setting(const CheckedAttributes& attrs, std::string_view name,
                   double limit = std::numeric_limits<double>::infinity()) {
  const double value = attrs.real(name);
  if (!(value >= 0 && value < limit)) fail("{} is {}, not in [0, {})", name, value, limit);
}

double checked_rate(const KernelContext& c) {
  const double rate = c.real(2);
  if (!(rate >= 0 && std::isfinite(rate))) fail("the rate is {}, not a number from 0 up", rate);
  return rate;
}

template <class T>
void compute_sgd(KernelContext& c) {
  step_types(kDTypeOf<T>, shapes_of(c), 3);
  const T rate = checked_rate(c), decay = c.attrs().real("weight_decay");
  const T* grad = elements<T>(c.arg(1));
  Tensor weights = c.take_writable(0);
  T* w = writable_elements<T>(weights);
  if (c.arg_count() == 3) {
    for_each_index<T>(c.host(), weights.count(), 2,
                      [=](int64_t i) { w[i] -= rate * (grad[i] + decay * w[i]); });
  } else {
    Tensor velocity = c.take_writable(3);
    T* v = writable_elements<T>(velocity);
    const T momentum = c.attrs().real("momentum");
    const bool nesterov = c.attrs().flag("nesterov");
    const T of_grad = nesterov ? 1 : 0, of_velocity = nesterov ? momentum : 1;
    for_each_index<T>(c.host(), weights.count(), 3, [=](int64_t i) {
      const T g = grad[i] + decay * w[i], next = momentum * v[i] + g;
      v[i] = next;
      w[i] -= rate * (of_grad * g + of_velocity * next);
    });
    c.set(1, std::move(velocity));
  }
  c.set(0, std::move(weights));
}

template <class T>
void compute_adam(KernelContext& c) {
  step_types(kDTypeOf<T>, shapes_of(c), 4);
  const int64_t step = c.integer(3);
  if (step < 1) fail("the step is {}, but steps count from 1", step);
  const CheckedAttributes& attrs = c.attrs();
  const double rate = checked_rate(c), beta1 = attrs.real("beta1"), beta2 = attrs.real("beta2");
  const double decay = attrs.real("weight_decay");
  const bool decoupled = attrs.flag("decoupled");
  const T coupled_decay = decoupled ? 0 : decay, shrink = decoupled ? 1 - rate * decay : 1;
  const T m_share = 1 - beta1, v_share = 1 - beta2, v_kept = beta2, epsilon = attrs.real("epsilon");
  const T stride = rate / (1 - std::pow(beta1, step));
  const T unbias = 1 / std::sqrt(1 - std::pow(beta2, step));

  Tensor state[] = {c.take_writable(0), c.take_writable(4), c.take_writable(5)};
  const T* grad = elements<T>(c.arg(1));
  T *w = writable_elements<T>(state[0]), *m = writable_elements<T>(state[1]);
  T* v = writable_elements<T>(state[2]);
  for_each_index<T>(c.host(), state[0].count(), 4, [=](int64_t i) {
    const T g = grad[i] + coupled_decay * w[i];
    const T mean = m[i] + m_share * (g - m[i]), square = v_kept * v[i] + v_share * g * g;
    m[i] = mean;
    v[i] = square;
    w[i] = shrink * w[i] - stride * mean / (std::sqrt(square) * unbias + epsilon);
  });
  for (int i = 0; i < 3; ++i) c.set(i, std::move(state[i]));
}

template <class T>
void compute_clip(KernelContext& c) {
  const double most = c.real(0);
  if (!(most >= 0)) fail("max_norm is {}, not a number from 0 up", most);
  double squares = 0;
  for (int arg = 1; arg < c.arg_count(); ++arg) {
    with_vectors<T>([&squares, g = elements<T>(c.arg(arg)), count = c.arg(arg).count()] {
      double sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int64_t i = 0; i < count; ++i) sum += static_cast<double>(g[i]) * g[i];
      squares += sum;
    });
  }
  const T scale = most / (std::sqrt(squares) + 1e-6);
  for (int arg = 1; arg < c.arg_count(); ++arg) {
    if (scale >= 1) {
      c.set(arg - 1, c.take(arg));
      continue;
    }
    Tensor gradient = c.take_writable(arg);
    T* g = writable_elements<T>(gradient);
    for_each_index<T>(c.host(), gradient.count(), 1, [=](int64_t i) { g[i] *= scale; });
    c.set(arg - 1, std::move(gradient));
  }
}

}  // namespace

void add_optimizer_kernels(Registry& registry) {
  const Arg w{"w", Role::kFloat}, grad{"grad", Role::kFloat}, rate{"rate", Role::kReal};
  const AttributeSpec weight_decay{"weight_decay", AttributeKind::kFloat, 0.0};
  registry.add({
      .name = "sgd_step",
      .doc = "Gives the next w, and with momentum the next velocity, which starts as zeros.",
      .args = {w, grad, rate, {"velocity", Role::kFloat, Count::kOptional}},
      .attrs = {{"momentum", AttributeKind::kFloat, 0.0},
                {"nesterov", AttributeKind::kInt, 0},
                weight_decay},
      .infer =
          [](const InferContext& c) {
            check_setting(c.attrs, "momentum");
            check_setting(c.attrs, "weight_decay");
            const bool has_momentum = c.attrs.real("momentum") != 0;
            if (has_momentum && c.args.size() == 3) fail("momentum needs a velocity");
            if (c.attrs.flag("nesterov") && !has_momentum) fail("nesterov needs momentum");
            return step_types(c.args[0].dtype(), shapes_of(c), 3);
          },
      .compute = on_floats(compute_sgd<float>, compute_sgd<double>),
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "adam_step",
      .doc = "Gives the next w, m and v. The moments start as zeros and the step at 1. With "
             "decoupled weight decay it is AdamW.",
      .args = {w, grad, rate, {"step", Role::kInteger}, {"m", Role::kFloat}, {"v", Role::kFloat}},
      .attrs = {{"beta1", AttributeKind::kFloat, 0.9},
                {"beta2", AttributeKind::kFloat, 0.999},
                {"epsilon", AttributeKind::kFloat, 1e-8},
                weight_decay,
                {"decoupled", AttributeKind::kInt, 0}},
      .infer =
          [](const InferContext& c) {
            for (const char* name : {"beta1", "beta2"}) check_setting(c.attrs, name, 1);
            for (const char* name : {"epsilon", "weight_decay"}) check_setting(c.attrs, name);
            if (c.args[0].dtype() == DType::kFloat16) {
              fail(
                  "in FLOAT16 the squares of small gradients are 0; keep the weights in FLOAT32, "
                  "and cast them where they are used");
            }
            return step_types(c.args[0].dtype(), shapes_of(c), 4);
          },
      .compute = on_floats(compute_adam<float>, compute_adam<double>),
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "clip_by_norm",
      .doc = "Gives the gradients, scaled by one factor so that their joint Euclidean norm is at "
             "most max_norm.",
      .args = {{"max_norm", Role::kReal}, grad, {"more", Role::kFloat, Count::kMany}},
      .infer = [](const InferContext& c) { return std::vector(c.args.begin() + 1, c.args.end()); },
      .compute = on_floats(compute_clip<float>, compute_clip<double>, 1),
      .effects = Effects::kNone,
  });
}

}  // namespace sluice::dense
