#include "kernels/nn/tiled.h"

#include "kernels/math/element_run.h"
#include "kernels/nn/common.h"
#include "kernels/nn/fused.h"

namespace sluice::dense {
namespace {

struct WithEpilogue {
  void operator()(KernelContext& context) const {
    const int first = epilogue.first_result() - 1, count = context.arg_count() - first;
    const int further = context.result_count() - static_cast<int>(epilogue.results.size());
    std::array<Value, Tiled::kMostArguments> args;
    for (int i = 0; i < count; ++i) args[i] = context.value(first + i);
    std::vector<Value> out(further > 0 ? 1 + further : 0);
    KernelContext inner(context.host(), attrs, std::span(args).first(count), out);
    Tensor made = context.allocate(inner.arg(0).dtype(), tiled.shape(shapes_of(inner), attrs));
    ElementRun run(epilogue, context, &made);
    if (!run.applies()) return;
    run.set_results();
    tiled.compute(inner, made, [&](const Stretches& part) {
      const FlushDenormals as_elementwise_kernels_do(false);
      run.run(part);
    });
    for (int i = 0; i < further; ++i) {
      context.set(context.result_count() - further + i, std::move(out[1 + i]));
    }
  }

  Tiled tiled;
  CheckedAttributes attrs;
  ElementProgram epilogue;
};

}  // namespace

void Tiled::operator()(KernelContext& context) const {
  Tensor result =
      context.allocate(context.arg(0).dtype(), shape(shapes_of(context), context.attrs()));
  compute(context, result, [](const Stretches&) {});
  context.set(0, std::move(result));
}

bool takes_epilogue(const Kernel& kernel) { return kernel.compute.target<Tiled>() != nullptr; }

std::shared_ptr<const Kernel> with_epilogue(const Kernel& kernel, CheckedAttributes attrs,
                                            ElementProgram epilogue, std::vector<Type> further) {
  auto fused = std::make_shared<Kernel>(
      fused_signature(kernel.name + "_elementwise", epilogue, std::move(further)));
  fused->compute =
      WithEpilogue{*kernel.compute.target<Tiled>(), std::move(attrs), std::move(epilogue)};
  return fused;
}

}  // namespace sluice::dense
