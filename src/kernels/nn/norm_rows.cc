#include "kernels/nn/norm_rows.h"

#include "kernels/nn/fused_norms.h"
#include "kernels/nn/wide_rows.h"

namespace sluice::dense {
namespace {

// The result is (x - mean) * gain + bias, where the gain is the scale times the factor.
struct NormCoefficients {
  explicit NormCoefficients(const Tensor& all)
      : channels(all.shape()[1]),
        mean(elements<float>(all)),
        factor(mean + channels),
        gain(factor + channels),
        bias(gain + channels) {}

  int64_t channels;
  const float *mean, *factor, *gain, *bias;
};

// Each loop over a row reads at most one tensor from memory. Prefetching a later row of every
// tensor overlaps those reads with the arithmetic.
void fetch_later_row(const Tensor& tensor, int64_t first, int64_t count) {
  constexpr int64_t kLine = 16;
  if (tensor.dtype() != DType::kFloat32 || first + 3 * count > tensor.count()) return;
  const float* next = elements<float>(tensor) + first + 2 * count;
  for (int64_t i = 0; i < count; i += kLine) __builtin_prefetch(next + i, 0, 2);
}

class RowNormalizer {
 public:
  RowNormalizer(const Tensor& x, const Tensor& coefficients)
      : each(coefficients),
        rows(x.count() / each.channels, each.channels),
        means(rows.repeated(each.mean)),
        gains(rows.repeated(each.gain)),
        x_(elements<float>(x)),
        biases_(rows.repeated(each.bias)) {}

  // The forward and backward passes share this code, so an activation's gradient sees exactly the
  // values that the activation saw.
  [[gnu::noinline]] void write(int64_t first, int64_t count, float* to) const {
    with_vectors<float>(
        [=, x = x_ + first, mean = means.data(), gain = gains.data(), bias = biases_.data()] {
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) to[i] = (x[i] - mean[i]) * gain[i] + bias[i];
        });
  }

  const NormCoefficients each;
  const WideRows rows;
  const std::vector<float> means, gains;

 private:
  const float* x_;
  std::vector<float> biases_;
};

// Runs a prologue row by row. Unlike ElementRun, it needs no tensor for the last argument.
class PrologueRun {
 public:
  PrologueRun(const ElementProgram& program, KernelContext& c, const Tensor& x,
              const RowNormalizer& normalizer)
      : program_(program), normalizer_(normalizer), last_(program.first_result() - 1) {
    for (int i = 0; i < last_; ++i) args_.push_back(&c.arg(i));
    const ElementProgram::Result& made = program.results[0];
    if (made.place < last_) result = c.arg(made.place);
    for (const int arg : made.overwrites) {
      if (!result.has_value() && arg < last_ && is_exclusive(c.arg(arg))) result = c.arg(arg);
    }
    if (!result.has_value()) result = c.allocate(DType::kFloat32, x.shape());
  }

  int64_t room() const { return (program_.slots + 1) * slot_rows(); }

  void run(const WideRows::Row& row) const {
    float* const out = const_cast<float*>(elements<float>(result)) + row.first;
    if (program_.results[0].place == last_) normalizer_.write(row.first, row.count, out);
    if (program_.steps.empty()) return;
    float* const room = row.room;
    std::array<const void*, ElementProgram::kMostPlaces> at;
    ElementProgram::Place place = 0;
    for (const Tensor* arg : args_) {
      const int64_t first = arg->shape().rank() == 0 ? 0 : row.first;
      at[place++] = elements(*arg) + first * element_bytes(arg->dtype());
    }
    if (program_.arguments[last_].is_read) {
      normalizer_.write(row.first, row.count, room);
    }
    at[place++] = room;
    at[place++] = out;
    for (const Tensor& constant : program_.constants) at[place++] = elements(constant);
    for (int slot = 1; slot <= program_.slots; ++slot)
      at[place++] = room + slot * slot_rows() * round_up(normalizer_.rows.width(), 16);
    size_t fetched = 0;
    for (const ElementProgram::Step& step : program_.steps) {
      if (fetched < args_.size()) fetch_later_row(*args_[fetched++], row.first, row.count);
      step.loop({const_cast<void*>(at[step.out]),
                 {at[step.in[0]], at[step.in[1]], at[step.in[2]]},
                 step.repeated,
                 step.is_single ? 1 : row.count,
                 step.coefficients});
    }
    while (fetched < args_.size()) fetch_later_row(*args_[fetched++], row.first, row.count);
  }

  Tensor result;

 private:
  int64_t slot_rows() const { return program_.widest > sizeof(float) ? 2 : 1; }

  const ElementProgram& program_;
  const RowNormalizer& normalizer_;
  int last_;
  std::vector<const Tensor*> args_;
};

// From the sums of g and of g times the normalized x. `dx` may be `x` or `g`.
void write_norm_dx(KernelHost& host, const RowNormalizer& normalizer, const ChannelSums& sums,
                   double pixels, const float* g, const float* x, float* dx) {
  const NormCoefficients& each = normalizer.each;
  std::vector<float> shifts(each.channels), slopes(each.channels);
  for (int64_t i = 0; i < each.channels; ++i) {
    shifts[i] = sums.a[i] / pixels;
    slopes[i] = sums.b[i] / pixels * each.factor[i];
  }
  shifts = normalizer.rows.repeated(shifts.data());
  slopes = normalizer.rows.repeated(slopes.data());
  const float *mean = normalizer.means.data(), *gain = normalizer.gains.data();
  const float *shift = shifts.data(), *slope = slopes.data();
  const auto row = [&](int64_t first, int64_t count) {
    with_vectors<float>([=] {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        dx[first + i] = gain[i] * (g[first + i] - shift[i] - slope[i] * (x[first + i] - mean[i]));
      }
    });
  };
  normalizer.rows.for_each(host, row, [](const Stretches&) {});
}

// Two passes over memory: the prologue with the sums, and then the gradient of x.
void compute_fused_norm_grad(KernelContext& c, const NormPrologue& prologue) {
  const int others = prologue.program.first_result() - 1;
  const Tensor& x = c.arg(others);
  for (int i = 0; i < others; ++i) {
    if (c.arg(i).shape().rank() > 0 && c.arg(i).shape() != x.shape()) return;
  }
  const Wanted wanted(c.attrs(), 3);
  const RowNormalizer normalizer(x, c.arg(others + 4));
  const int64_t channels = normalizer.each.channels;
  const PrologueRun run(prologue.program, c, x, normalizer);
  Tensor dx = wanted[0] ? c.reuse_or_allocate(DType::kFloat32, x.shape()) : Tensor();
  const float *g = elements<float>(run.result), *from = elements<float>(x);
  ChannelSums sums = normalizer.rows.sum(
      c.host(),
      [&](const WideRows::Row& row) {
        run.run(row);
        fetch_later_row(x, row.first, row.count);
        with_vectors<float>([g = g + row.first, x = from + row.first,
                             mean = normalizer.means.data(), count = row.count, a = row.a,
                             b = row.b] {
#pragma omp simd
          for (int64_t i = 0; i < count; ++i) {
            const float value = g[i];
            a[i] += value;
            b[i] += value * (x[i] - mean[i]);
          }
        });
      },
      run.room());
  for (int64_t i = 0; i < channels; ++i) sums.b[i] *= normalizer.each.factor[i];
  int out = 0;
  if (prologue.gives_result) c.set(out++, run.result);
  if (wanted[0]) {
    const int64_t pixels = x.count() / channels;
    write_norm_dx(c.host(), normalizer, sums, static_cast<double>(pixels), g, from,
                  writable_elements<float>(dx));
    c.set(out++, std::move(dx));
  }
  for (const int arg : {1, 2}) {
    const std::vector<double>& own = arg == 1 ? sums.b : sums.a;
    if (wanted[arg])
      c.set(out++, tabulate<float>(c, {channels}, [&](int64_t i) { return own[i]; }));
  }
}

}  // namespace

Statistics<float> row_statistics(KernelHost& host, const Channels& view, const float* x,
                                 double epsilon) {
  const auto measure = [&](const float* guess) {
    const WideRows rows(view.outer, view.count);
    const std::vector<float> guesses = rows.repeated(guess);
    return rows.sum(host, [&](const WideRows::Row& row) {
      with_vectors<float>(
          [x = x + row.first, from = guesses.data(), count = row.count, a = row.a, b = row.b] {
#pragma omp simd
            for (int64_t i = 0; i < count; ++i) {
              const float distance = x[i] - from[i];
              a[i] += distance;
              b[i] += distance * distance;
            }
          });
    });
  };
  return {view, x, epsilon, measure};
}

Tensor norm_coefficients(KernelContext& c, const Statistics<float>& stats, const float* scale,
                         const float* bias) {
  const int64_t channels = std::ssize(stats.mean);
  Tensor all = c.allocate(DType::kFloat32, {4, channels});
  float* to = std::ranges::copy(stats.mean, writable_elements<float>(all)).out;
  to = std::ranges::copy(stats.factor, to).out;
  to = std::transform(scale, scale + channels, stats.factor.begin(), to, std::multiplies());
  std::copy_n(bias, channels, to);
  return all;
}

void normalize_rows(KernelHost& host, const Tensor& x, const Tensor& coefficients, float* y,
                    Finish finish) {
  const RowNormalizer normalizer(x, coefficients);
  normalizer.rows.for_each(
      host, [&](int64_t first, int64_t count) { normalizer.write(first, count, y + first); },
      finish);
}

std::shared_ptr<const Kernel> norm_with_coefficients(const Kernel& batch_norm) {
  auto kernel = std::make_shared<Kernel>(batch_norm);
  kernel->name = "batch_norm_with_coefficients";
  kernel->infer = [plain = batch_norm.infer](const InferContext& c) {
    std::vector<Type> types = plain(c);
    types.emplace_back(DType::kFloat32, Shape{4, c.args[1].shape()[0]});
    return types;
  };
  return kernel;
}

std::shared_ptr<const Kernel> renormalize_kernel() {
  static const auto kKernel = std::make_shared<const Kernel>(Kernel{
      .name = "renormalize",
      .args = {{"x", Role::kFloat}, {"coefficients", Role::kFloat}},
      .infer = [](const InferContext& c) -> std::vector<Type> { return {c.args[0]}; },
      .compute = Tiled{[](Shapes args, const CheckedAttributes&) { return args[0]; },
                       [](KernelContext& c, Tensor& y, Finish finish) {
                         normalize_rows(c.host(), c.arg(0), c.arg(1), writable_elements<float>(y),
                                        finish);
                       }},
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  return kKernel;
}

std::shared_ptr<const Kernel> norm_grad_kernel(NormPrologue prologue, std::vector<Type> results) {
  return std::make_shared<const Kernel>(Kernel{
      .name = "batch_norm_grad_fused",
      .args = {{"operands", Role::kTensor, Count::kMany}},
      .attrs = {Wanted::attribute()},
      .infer = [results = std::move(results)](const InferContext&) { return results; },
      .compute = [prologue = std::move(prologue)](
                     KernelContext& c) { compute_fused_norm_grad(c, prologue); },
      .effects = Effects::kNone,
  });
}

}  // namespace sluice::dense
