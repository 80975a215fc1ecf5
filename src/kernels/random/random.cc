#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/hash.h"
#include "kernels/math/gradients.h"
#include "kernels/math/vectorize.h"
#include "kernels/random/batch.h"
#include "kernels/random/generator.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "kernels/shape/walk.h"
#include "kernels/shortcut.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// The cost of one draw, in element operations.
constexpr int64_t kDrawCost = 16;

// The attribute `shape`, with `size(i)` in the place of its i-th -1.
Shape drawn_shape(const CheckedAttributes& attrs, int operands, FunctionRef<int64_t(int)> size) {
  Shape shape(attrs.integers("shape"));
  int used = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] < -1) fail("the shape {} has a size below -1", to_string(shape));
    if (shape[axis] != -1) continue;
    if (used == operands) fail("each -1 in the shape needs an argument that gives its size");
    shape[axis] = size(used++);
  }
  return shape;
}

Type infer_drawn(const InferContext& context) {
  const int operands = static_cast<int>(context.args.size());
  return {context.attrs.dtype("dtype"),
          drawn_shape(context.attrs, operands, [](int) { return -1; })};
}

Shape shape_to_draw(const KernelContext& context) {
  return drawn_shape(context.attrs(), context.arg_count(),
                     [&](int arg) { return context.integer(arg); });
}

// The key arguments come after the size arguments.
RandomKey key_to_draw(const KernelContext& context) {
  const auto sizes = std::ranges::count(context.attrs().integers("shape"), -1);
  return random_key(context, static_cast<int>(sizes));
}

// Each element has `draws` draws of its own, so any piece can be made without those before it.
template <class T>
void draw_elements(KernelContext& context, int draws, const auto& draw) {
  const Shape shape = shape_to_draw(context);
  const RandomKey key = key_to_draw(context);
  Tensor result = context.allocate(kDTypeOf<T>, shape);
  T* out = writable_elements<T>(result);
  for_ranges(context.host(), result.count(), kDrawCost * draws, [&](int64_t first, int64_t last) {
    Random random(key, first * draws);
    for (int64_t i = first; i < last; ++i) out[i] = draw(random);
  });
  context.set(0, std::move(result));
}

std::vector<Type> infer_uniform(const InferContext& context) {
  const Type type = infer_drawn(context);
  const double low = context.attrs.real("low");
  const double high = context.attrs.real("high");
  visit_if<is_number>(type.dtype(), [&]<class T>() {
    using Limits = std::numeric_limits<T>;
    constexpr double kExact = 0x1p53;
    bool fits = low >= static_cast<double>(Limits::lowest()) && std::isfinite(high - low);
    if constexpr (std::integral<T>) {
      fits = fits && low < high && high - 1 <= static_cast<double>(Limits::max()) &&
             low >= -kExact && high <= kExact && low == std::floor(low) && high == std::floor(high);
    } else {
      fits = fits && low <= high && high <= Limits::max();
    }
    if (!fits) fail("[{}, {}) is not a range of {}", low, high, to_string(type.dtype()));
  });
  return {type};
}

// The next float below `high`, unless that is below `low`.
template <class T>
T step_down(T high, T low) {
  if constexpr (NarrowFloat<T>) {
    if (high == low) return low;
    if (high == 0) return T(-std::numeric_limits<T>::denorm_min());
    return T::from_bits(high.bits() + (high > 0 ? -1 : 1));
  } else {
    return std::nextafter(high, low);
  }
}

// A distribution calls `use.operator()<T>(draws, draw)`, where draw(random) gives one element.
struct Uniform {
  static void visit(const CheckedAttributes& attrs, const auto& use) {
    const double low = attrs.real("low");
    const double high = attrs.real("high");
    visit_if<is_number>(attrs.dtype("dtype"), [&]<class T>() {
      if constexpr (std::integral<T>) {
        const auto least = static_cast<int64_t>(low);
        const uint64_t values = static_cast<int64_t>(high) - least;
        use.template operator()<T>(
            1, [=](Random& random) { return static_cast<T>(least + random.below(values)); });
      } else {
        // Rounding could otherwise reach `high` itself.
        const T most = step_down(static_cast<T>(high), static_cast<T>(low));
        use.template operator()<T>(1, [=](Random& random) {
          return std::min(static_cast<T>(low + (high - low) * random.uniform()), most);
        });
      }
    });
  }
};

std::vector<Type> infer_normal(const InferContext& context) {
  if (!is_float(context.attrs.dtype("dtype"))) fail("the dtype must be a float");
  if (!(context.attrs.real("scale") >= 0)) fail("the scale must not be negative");
  return {infer_drawn(context)};
}

struct Normal {
  static void visit(const CheckedAttributes& attrs, const auto& use) {
    const double mean = attrs.real("mean");
    const double scale = attrs.real("scale");
    visit_if<is_float>(attrs.dtype("dtype"), [&]<class T>() {
      use.template operator()<T>(2, [=](Random& random) {
        // Box and Muller's transform.
        const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
        const double angle = 2 * std::numbers::pi * random.uniform();
        return static_cast<T>(mean + scale * radius * std::cos(angle));
      });
    });
  }
};

template <class Distribution>
void compute_drawn(KernelContext& context) {
  Distribution::visit(context.attrs(), [&]<class T>(int draws, const auto& draw) {
    draw_elements<T>(context, draws, draw);
  });
}

template <class T>
void draw_normal_batches(RandomKey key, double mean, double scale, T* out, int64_t first,
                         int64_t last) {
  RandomBatch batch;
  std::array<double, RandomBatch::kBlocks> normal;
  for (int64_t at = first; at < last; at += RandomBatch::kBlocks) {
    batch.fill(key, at);
    batch.to_normal(normal);
    const int64_t count = std::min(RandomBatch::kBlocks, last - at);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[at + i] = static_cast<T>(mean + scale * normal[i]);
  }
}

void compute_normal(KernelContext& context) {
  const Shape shape = shape_to_draw(context);
  const DType dtype = context.attrs().dtype("dtype");
  // RandomBatch's approximation error would show in FLOAT64, and small tensors must match the
  // shortcut bit for bit.
  if (dtype == DType::kFloat64 || small_count(shape) >= 0) return compute_drawn<Normal>(context);
  const RandomKey key = key_to_draw(context);
  const double mean = context.attrs().real("mean");
  const double scale = context.attrs().real("scale");
  Tensor result = context.allocate(dtype, shape);
  visit_if<is_float>(dtype, [&]<class T>() {
    const auto draw = vectorized_if<std::same_as<T, float>, &draw_normal_batches<T>>();
    T* out = writable_elements<T>(result);
    for_ranges(context.host(), result.count(), kDrawCost,
               [&](int64_t first, int64_t last) { draw(key, mean, scale, out, first, last); });
  });
  context.set(0, std::move(result));
}

template <class Distribution>
void offer_drawn(const ShortcutUse& use, Shortcut& out) {
  const Shape shape(use.attrs.integers("shape"));
  const int64_t count = small_count(shape);
  if (count < 0) return;
  out.is_instruction = shape.rank() == 0;
  Distribution::visit(use.attrs, [&]<class T>(int draws, const auto& draw) {
    out.run = [=](ShortCall& call) {
      Random random(random_key(call, 0));
      call.charge((count * draws + call.arg_count()) * kDrawCost);
      if (shape.rank() == 0) {
        call.give(word_of(draw(random)));
      } else {
        std::generate_n(static_cast<T*>(call.give_new(kDTypeOf<T>, shape, count).data), count,
                        [&] { return draw(random); });
      }
      return true;
    };
  });
}

Shape multinomial_shape(const Shape& logits, const CheckedAttributes& attrs) {
  if (logits.rank() == 0) fail("the logits need an axis of classes");
  if (attrs.integer("sample_size") < 0) fail("the sample size must not be negative");
  return splice(logits, logits.rank() - 1, logits.rank(), {attrs.integer("sample_size")});
}

std::vector<Type> infer_multinomial(const InferContext& context) {
  const DType dtype = context.attrs.dtype("dtype");
  if (dtype != DType::kInt32 && dtype != DType::kInt64) fail("the dtype must be INT32 or INT64");
  return {Type(dtype, multinomial_shape(context.args[0].shape(), context.attrs))};
}

// Turns logits into running sums of their weights.
void accumulate_weights(std::span<double> row) {
  const double greatest = std::ranges::max(row);
  double total = 0;
  for (double& value : row) value = total += std::exp(value - greatest);
  if (std::isnan(total)) fail("a row of logits holds NaN or infinity, or nothing above -infinity");
}

void compute_multinomial(KernelContext& context) {
  const Tensor& logits = context.arg(0);
  Tensor result =
      context.allocate(DType::kInt64, multinomial_shape(logits.shape(), context.attrs()));
  const int64_t classes = logits.shape()[logits.shape().rank() - 1];
  if (classes == 0 && result.count() > 0) fail("there are no classes to draw from");
  const int64_t samples = context.attrs().integer("sample_size");
  Random random(random_key(context, 1));
  std::vector<double> sums(result.count() > 0 ? classes : 0);
  for (int64_t i = 0; i < result.count(); ++i) {
    if (i % samples == 0) {
      visit_float(logits.dtype(), [&]<class T>() {
        std::copy_n(elements<T>(logits) + i / samples * classes, classes, sums.begin());
      });
      accumulate_weights(sums);
    }
    const auto chosen =
        std::upper_bound(sums.begin(), sums.end() - 1, random.uniform() * sums.back());
    writable_elements<int64_t>(result)[i] = chosen - sums.begin();
  }
  context.set(0, convert_exactly(result, context.attrs().dtype("dtype")));
}

void compute_permutation(KernelContext& context) {
  Tensor result = context.allocate(DType::kInt64, {context.integer(0)});
  const std::span<int64_t> order = result.mutable_values<int64_t>();
  std::iota(order.begin(), order.end(), 0);
  // Fisher and Yates's shuffle, with the draws that Random::below() would make.
  constexpr size_t kDraws = 2 * RandomBatch::kBlocks;
  const RandomKey key = random_key(context, 1);
  RandomBatch batch;
  for (size_t draw = 0, left = order.size(); left > 1; ++draw, --left) {
    if (draw % kDraws == 0) batch.fill(key, draw / 2);
    std::swap(order[left - 1], order[Random::scaled(batch.bits(draw % kDraws), left)]);
  }
  context.set(0, std::move(result));
}

// A group of elements takes the first 32-bit word of this many blocks, then the second, and so on.
constexpr int64_t kDropoutLanes = 16;
constexpr int64_t kDropoutGroup = 4 * kDropoutLanes;
constexpr int64_t kDropoutBatch = 4 * RandomBatch::kBlocks;

// `count` is at most kDropoutBatch.
template <class T>
void drop_batch(const RandomBatch* batch, uint32_t threshold, T scale, const T* in, T* out,
                int64_t count) {
  const auto drop = [=](int64_t at, int64_t lanes) {
    const uint32_t* words =
        &batch->words[at / kDropoutLanes % 4][at / kDropoutGroup * kDropoutLanes];
#pragma omp simd
    for (int64_t i = 0; i < lanes; ++i) {
      const T kept = in[at + i] * scale;
      out[at + i] = words[i] < threshold ? 0 : kept;
    }
  };
  int64_t at = 0;
  for (; at + kDropoutLanes <= count; at += kDropoutLanes) drop(at, kDropoutLanes);
  if (at < count) drop(at, count - at);
}

void compute_dropout(KernelContext& context) {
  const double ratio = context.real(1);
  if (!(ratio >= 0 && ratio < 1)) fail("the ratio must be in [0, 1), but is {}", ratio);
  if (!context.arg(2).item<bool>() || ratio == 0) return context.set(0, context.take(0));
  const Tensor& x = context.arg(0);
  Tensor result = context.reuse_or_allocate(x.dtype(), x.shape());
  const RandomKey key = random_key(context, 3);
  const int64_t count = x.count(), batches = (count + kDropoutBatch - 1) / kDropoutBatch;
  const auto threshold = static_cast<uint32_t>(ratio * 0x1p32);
  visit_float(x.dtype(), [&]<class T>() {
    const auto drop = vectorized_if<std::same_as<T, float>, &drop_batch<T>>();
    const auto scale = static_cast<T>(1 / (1 - ratio));
    const T* in = elements<T>(x);
    T* out = writable_elements<T>(result);
    for_ranges(context.host(), batches, 2 * kDropoutBatch, [&](int64_t first, int64_t last) {
      RandomBatch batch;
      for (int64_t index = first; index < last; ++index) {
        batch.fill(key, index * RandomBatch::kBlocks);
        const int64_t at = index * kDropoutBatch;
        drop(&batch, threshold, scale, in + at, out + at, std::min(kDropoutBatch, count - at));
      }
    });
  });
  context.set(0, std::move(result));
}

uint64_t hash_of(int64_t integer) {
  return xxh64({reinterpret_cast<const char*>(&integer), sizeof(integer)});
}

void offer_hash_bucket(const ShortcutUse& use, Shortcut& out) {
  if (!use.args[0].is_scalar() || !is_plain(use.args[0].dtype())) return;
  out.is_instruction = true;
  out.run = [](ShortCall& call) {
    const int64_t buckets = call.integer(1);
    if (buckets < 1) return false;
    call.give({.integer = static_cast<int64_t>(hash_of(call.integer(0)) % buckets)});
    return true;
  };
}

void compute_hash_bucket(KernelContext& context) {
  const int64_t buckets = context.integer(1);
  if (buckets < 1) fail("there must be at least one bucket, not {}", buckets);
  const bool is_text = context.arg(0).dtype() == DType::kString;
  const Tensor x = is_text ? context.arg(0) : as_int64(context.arg(0));
  Tensor result = context.allocate(DType::kInt64, x.shape());
  for (int64_t i = 0; i < x.count(); ++i) {
    const uint64_t hash =
        is_text ? xxh64(elements<std::string>(x)[i]) : hash_of(elements<int64_t>(x)[i]);
    writable_elements<int64_t>(result)[i] = static_cast<int64_t>(hash % buckets);
  }
  context.set(0, std::move(result));
}

RandomKey key_of_call(const auto& call, int first) {
  RandomKey key(call.seed());
  for (int arg = first; arg < call.arg_count(); ++arg) key = key.with(call.integer(arg));
  return key;
}

}  // namespace

RandomKey random_key(const KernelContext& context, int first) {
  return key_of_call(context, first);
}
RandomKey random_key(const ShortCall& call, int first) { return key_of_call(call, first); }

void add_random_kernels(Registry& registry) {
  const Arg keys{"keys", Role::kInteger, Count::kMany};
  const Arg sizes_and_keys{"sizes_then_keys", Role::kInteger, Count::kMany};
  const AttributeSpec shape{"shape", AttributeKind::kInts};
  const AttributeSpec dtype{"dtype", AttributeKind::kDType, DType::kFloat32};
  registry.add({
      .name = "random_uniform",
      .doc = "Floats or integers from `low` up to but excluding `high`. Each -1 in `shape` takes "
             "the next argument as its size; the other arguments are keys.",
      .args = {sizes_and_keys},
      .attrs =
          {shape, dtype, {"low", AttributeKind::kFloat, 0}, {"high", AttributeKind::kFloat, 1}},
      .infer = infer_uniform,
      .compute = compute_drawn<Uniform>,
      .effects = Effects::kReadsRun,
      .shortcut = offer_drawn<Uniform>,
  });
  registry.add({
      .name = "random_normal",
      .doc = "Normally distributed floats with this `mean` and the standard deviation `scale`. "
             "Sizes and keys are as for random_uniform.",
      .args = {sizes_and_keys},
      .attrs =
          {shape, dtype, {"mean", AttributeKind::kFloat, 0}, {"scale", AttributeKind::kFloat, 1}},
      .infer = infer_normal,
      .compute = compute_normal,
      .effects = Effects::kReadsRun,
      .shortcut = offer_drawn<Normal>,
  });
  registry.add({
      .name = "multinomial",
      .doc = "Categorical samples: replaces the last axis, of unnormalized log-probabilities, by "
             "`sample_size` class numbers drawn with replacement.",
      .args = {{"logits", Role::kFloat}, keys},
      .attrs = {{"sample_size", AttributeKind::kInt, 1},
                {"dtype", AttributeKind::kDType, DType::kInt32}},
      .infer = infer_multinomial,
      .compute = compute_multinomial,
      .effects = Effects::kReadsRun,
  });
  registry.add({
      .name = "random_permutation",
      .doc = "The INT64 numbers from 0 up to `count`, in a random order.",
      .args = {{"count", Role::kInteger}, keys},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(DType::kInt64, {literal_size(context, 0)})};
      },
      .compute = compute_permutation,
      .effects = Effects::kReadsRun,
  });
  registry.add({
      .name = "dropout",
      .doc = "In training mode, zeroes each element with probability `ratio` and divides the rest "
             "by 1 - ratio. Otherwise x.",
      .args = {{"x", Role::kFloat}, {"ratio", Role::kReal}, {"training_mode", Role::kBool}, keys},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        if (!context.args[2].is_scalar()) fail("training_mode must be a scalar");
        return {context.args[0]};
      },
      .compute = compute_dropout,
      // The same keys give the same mask again, so none is stored.
      .gradient =
          [](Gradient& b) { b.set(0, sluice::apply("dropout", with_args({b.grad()}, b, 1))); },
      .effects = Effects::kReadsRun,
  });
  registry.add({
      .name = "hash_bucket",
      .doc = "For each integer or string, an INT64 in [0, buckets): its unsigned XXH64, modulo "
             "`buckets`. An integer is hashed as 8 little-endian bytes. The seed plays no part.",
      .args = {{"x", Role::kTensor}, {"buckets", Role::kInteger}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        const Type& x = context.args[0];
        if (!is_integer(x.dtype()) && x.dtype() != DType::kString) {
          fail("only integers and strings can be hashed");
        }
        return {Type(DType::kInt64, x.shape())};
      },
      .compute = compute_hash_bucket,
      .effects = Effects::kNone,
      .shortcut = offer_hash_bucket,
  });
}

}  // namespace sluice
