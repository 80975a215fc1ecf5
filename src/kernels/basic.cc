// Kernels that compute nothing: copies, the clock, the rank and the progress line.
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "kernels/context.h"
#include "kernels/math/gradients.h"
#include "kernels/primitive.h"
#include "kernels/registry.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

constexpr std::string_view kPlaceholder = "{}";

std::vector<Type> infer_progress(const InferContext& context) {
  const std::string& label = context.attrs.text("label");
  size_t places = 0;
  for (size_t at = 0; (at = label.find(kPlaceholder, at)) != std::string::npos; ++at) ++places;
  if (places > context.args.size()) {
    fail("the label {} has {}, but there {} only {}", quote(label), counted(places, "placeholder"),
         context.args.size() == 1 ? "is" : "are", counted(context.args.size(), "value"));
  }
  for (const Type& type : context.args) {
    if (type.kind() == Type::Kind::kResource) fail("a resource cannot be shown");
  }
  return {};
}

// A line that is redrawn many times a second is easier to read with few digits.
std::string progress_text(const Value& value) {
  if (value.kind() != Type::Kind::kTensor) return to_string(value);
  const Tensor& tensor = value.tensor();
  if (tensor.shape().rank() > 0 || !is_float(tensor.dtype())) return to_string(value);
  const double number =
      visit_if<is_float>(tensor.dtype(), [&]<class T>() -> double { return tensor.item<T>(); });
  constexpr double kManyDigits = 1000;
  constexpr double kTooManyDigits = 1e15;
  const bool whole = std::abs(number) >= kManyDigits && std::abs(number) < kTooManyDigits;
  return whole ? fmt::format("{:.0f}", number) : fmt::format("{:.4g}", number);
}

void compute_progress(KernelContext& context) {
  std::string_view rest = context.attrs().text("label");
  std::string line;
  for (int arg = 0; arg < context.arg_count(); ++arg) {
    const size_t at = rest.find(kPlaceholder);
    line += rest.substr(0, at);
    if (at == std::string_view::npos && !line.empty()) line += ' ';
    rest = at == std::string_view::npos ? "" : rest.substr(at + kPlaceholder.size());
    line += progress_text(context.value(arg));
  }
  context.host().progress(line.append(rest));
}

}  // namespace

void add_basic_kernels(Registry& registry) {
  registry.add({
      .name = "assign",
      .doc = "A copy of a tensor, a list or a channel's handle. A resource is moved.",
      .args = {{"value", Role::kValue}},
      .infer = [](const InferContext& context) { return context.args; },
      .compute = [](KernelContext& context) { context.set(0, context.take(0)); },
      .gradient = [](Gradient& b) { b.set(0, b.grad()); },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
      .primitive = Primitive::kCopy,
  });
  registry.add({
      .name = "stop_gradient",
      .doc = "Returns x unchanged. Gradients treat the result as a constant.",
      .args = {{"x", Role::kAny}},
      .infer = [](const InferContext& context) { return context.args; },
      .compute = [](KernelContext& context) { context.set(0, context.take(0)); },
      .gradient = zero_gradient,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
      .primitive = Primitive::kCopy,
  });
  registry.add({
      .name = "now",
      .doc = "FLOAT64 milliseconds since the run began, by the scheduler's clock.",
      .infer = [](const InferContext&) { return std::vector<Type>{DType::kFloat64}; },
      .compute = [](KernelContext& context) { context.set(0, context.host().now_ms()); },
      .primitive = Primitive::kNow,
  });
  const auto infer_number = [](const InferContext&) { return std::vector<Type>{DType::kInt64}; };
  registry.add({
      .name = "rank",
      .doc = "The INT64 rank of this process, from 0.",
      .infer = infer_number,
      .compute = [](KernelContext& context) { context.set(0, int64_t{context.host().rank()}); },
      .effects = Effects::kReadsRun,
      .fails_only_on_sizes = true,
  });
  registry.add({
      .name = "rank_count",
      .doc = "The INT64 number of ranks that run the program: 1 without mpirun.",
      .infer = infer_number,
      .compute =
          [](KernelContext& context) { context.set(0, int64_t{context.host().rank_count()}); },
      .effects = Effects::kReadsRun,
      .fails_only_on_sizes = true,
  });
  registry.add({
      .name = "progress",
      .doc = "Shows `label` as the progress line, with a value for each {} and any others after "
             "it. Float scalars are rounded to four digits.",
      .args = {{"values", Role::kValue, Count::kMany}},
      .attrs = {{"label", AttributeKind::kString, ""}},
      .infer = infer_progress,
      .compute = compute_progress,
  });
}

}  // namespace sluice
