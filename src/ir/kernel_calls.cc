#include "ir/kernel_calls.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/memory.h"
#include "base/text.h"
#include "kernels/signature.h"
#include "kernels/widened.h"

namespace sluice::ir {
namespace {

std::vector<Type> types_of(std::span<Value* const> values) {
  std::vector<Type> types;
  types.reserve(values.size());
  for (const Value* value : values) types.push_back(value->type);
  return types;
}

// Whether running the unfused ops instead would not help.
bool is_beyond_the_kernel(const Error& error) {
  return is_out_of_memory(error) || dynamic_cast<const Cancelled*>(&error) != nullptr;
}

}  // namespace

std::vector<Type> resolve(Op& op, std::vector<std::optional<Type>> assigned) {
  const auto is_text = [](const Value* value) { return !value->literal.empty(); };
  std::vector<TypedOperand> operands;
  operands.reserve(op.in.size());
  for (const Value* value : op.in) {
    operands.push_back(is_text(value) ? TypedOperand{value->literal}
                                      : TypedOperand{value->text(), value->type, value->constant});
  }
  ResolvedCall call = resolve_call(*op.kernel, operands, op.attributes, std::move(assigned));
  for (size_t i = 0; i < op.in.size(); ++i) {
    if (!is_text(op.in[i])) continue;
    op.in[i]->type = call.context.args[i];
    op.in[i]->constant = std::move(call.context.literals[i]);
  }
  op.checked = std::move(call.context.attrs);
  return std::move(call.results);
}

std::vector<Type> infer_again(const Op& op) {
  InferContext context{.args = types_of(op.in), .attrs = op.checked};
  for (const Value* value : op.in) {
    context.literals.push_back(value->type.is_scalar() ? value->constant : Tensor());
    context.constants.push_back(value->constant);
  }
  for (const Value* value : op.out) context.assigned.emplace_back(value->type);
  return op.kernel->infer(context);
}

std::shared_ptr<const Kernel> runnable_kernel(const Op& op) {
  const auto widened = widened_kernel(*op.kernel, {{.args = types_of(op.in)}, types_of(op.out)});
  if (widened == nullptr) return op.kernel;
  // The wrapper does not own the kernel, so keep both alive.
  return {std::make_shared<std::array<std::shared_ptr<const Kernel>, 2>>(
              std::array{widened, op.kernel}),
          widened.get()};
}

Shortcut shortcut_of(const Op& op) {
  Shortcut shortcut;
  if (op.kernel->shortcut && op.in.size() <= ShortCall::kMostArguments) {
    op.kernel->shortcut({*op.kernel, types_of(op.in), types_of(op.out), op.checked}, shortcut);
  }
  return shortcut;
}

std::string call_label(const Op& op, const Sites& sites) {
  if (op.parts.empty()) return op.text;
  std::vector<std::string> names;
  names.reserve(op.parts.size());
  for (const SiteId part : op.parts) names.push_back(sites[part].op->kernel().type());
  return join(names, "+");
}

std::string call_places(SiteId site, std::span<const SiteId> parts, const Sites& sites) {
  if (parts.empty()) return sites.where(site);
  std::vector<std::string> places;
  std::set<std::string> seen;
  for (const SiteId part : parts) {
    if (seen.insert(sites.where(part)).second) places.push_back(sites.where(part));
  }
  return join(places);
}

// The values are numbered: first the call's arguments, then literals and results as they are met.
struct BoundKernel::Sequence {
  struct Step {
    BoundKernel call;
    SiteId site;
    std::vector<size_t> in;
    size_t first_out;
    size_t result_count;
  };

  explicit Sequence(const Unfused& unfused) : initial(unfused.arguments.size()) {
    std::unordered_map<const Value*, size_t> numbers;
    for (size_t i = 0; i < initial.size(); ++i) numbers.emplace(unfused.arguments[i], i);
    const auto number_of = [&](const Value* value) {
      const auto [entry, added] = numbers.try_emplace(value, initial.size());
      if (added) initial.emplace_back(value->constant);
      return entry->second;
    };
    for (const Op& op : unfused.ops) {
      Step& step = steps.emplace_back(Step{BoundKernel(op), op.site});
      for (const Value* value : op.in) step.in.push_back(number_of(value));
      step.first_out = initial.size();
      step.result_count = op.out.size();
      for (const Value* value : op.out) number_of(value);
    }
    for (const Value* value : unfused.results) results.push_back(number_of(value));
  }

  void run(KernelHost& host, std::span<sluice::Value> args, std::span<sluice::Value> out) const {
    std::vector<sluice::Value> values = initial;
    std::ranges::copy(args, values.begin());
    for (const Step& step : steps) {
      std::vector<sluice::Value> in;
      in.reserve(step.in.size());
      for (const size_t number : step.in) in.push_back(values[number]);
      try {
        step.call.run(host, in, std::span(values).subspan(step.first_out, step.result_count));
      } catch (const PartFailed&) {
        throw;
      } catch (const Error& error) {
        if (is_beyond_the_kernel(error)) throw;
        throw PartFailed(step.site, error.what());
      }
    }
    for (size_t i = 0; i < results.size(); ++i) out[i] = values[results[i]];
  }

  std::vector<sluice::Value> initial;
  std::vector<Step> steps;
  std::vector<size_t> results;
};

BoundKernel::BoundKernel(const Op& op)
    : kernel_(runnable_kernel(op)),
      attrs_(op.checked),
      unfused_(op.unfused ? std::make_shared<const Sequence>(*op.unfused) : nullptr) {}

void BoundKernel::run_or_unfuse(KernelContext& context, std::span<sluice::Value> args,
                                std::span<sluice::Value> out) const {
  std::exception_ptr failure;
  try {
    kernel_->compute(context);
    if (out[0].has_value()) return;
  } catch (const Error& error) {
    if (is_beyond_the_kernel(error) || !std::ranges::all_of(args, &sluice::Value::has_value)) throw;
    failure = std::current_exception();
  }
  // Outside the handler, since a kernel may wait.
  unfused_->run(context.host(), args, out);
  if (failure && unfused_->results.size() < out.size()) std::rethrow_exception(failure);
}

}  // namespace sluice::ir
