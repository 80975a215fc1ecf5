#include "kernels/widened.h"

#include <vector>

#include "kernels/math/cast.h"
#include "tensor/constant.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

bool asks_for_numbers(Role role) {
  return role == Role::kNumber || role == Role::kFloat || role == Role::kIntegers ||
         role == Role::kInteger || role == Role::kReal;
}

// A constant is cast once, and the copy can remember packed forms as any constant does.
Tensor widened_argument(KernelHost& host, Tensor narrow) {
  const DType wide = computed_as(narrow.dtype());
  if (!is_constant(narrow)) return cast_tensor(host, std::move(narrow), wide);
  return prepared(narrow, "widened", [&] { return as_constant(cast_tensor(host, narrow, wide)); });
}

struct ThroughCasts {
  void operator()(KernelContext& context) const {
    KernelHost& host = context.host();
    std::vector<Value> args(context.arg_count());
    for (int i = 0; i < context.arg_count(); ++i) {
      args[i] = widens[i] ? widened_argument(host, context.take(i).tensor()) : context.take(i);
    }
    std::vector<Value> out(results.size());
    KernelContext wide(host, context.attrs(), args, out);
    kernel->compute(wide);
    args.clear();
    for (int i = 0; i < context.out_count(); ++i) {
      if (results[i].is_tensor() && is_narrow(results[i].dtype())) {
        out[i] = cast_tensor(host, std::move(out[i]).tensor(), results[i].dtype());
      }
      context.set(i, std::move(out[i]));
    }
  }

  const Kernel* kernel;
  std::vector<bool> widens;
  std::vector<Type> results;
};

}  // namespace

std::shared_ptr<const Kernel> widened_kernel(const Kernel& kernel, const ResolvedCall& call) {
  const std::vector<Type>& args = call.context.args;
  std::vector<bool> widens;
  for (size_t i = 0; i < args.size(); ++i) {
    if (!asks_for_numbers(arg_spec(kernel, i).role) || !is_narrow(args[i].dtype())) continue;
    widens.resize(args.size());
    widens[i] = true;
  }
  if (widens.empty()) return nullptr;
  auto wrapper = std::make_shared<Kernel>(kernel);
  wrapper->compute = ThroughCasts{&kernel, std::move(widens), call.results};
  return wrapper;
}

}  // namespace sluice
