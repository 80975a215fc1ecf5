#include "kernels/widened.h"

#include <algorithm>
#include <vector>

#include "kernels/math/cast.h"
#include "kernels/user/guard.h"
#include "tensor/constant.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

bool asks_for_numbers(Role role) {
  return role == Role::kNumber || role == Role::kFloat || role == Role::kIntegers ||
         role == Role::kInteger || role == Role::kReal;
}

bool holds_all_of(DType wide, DType narrow) {
  const bool alike = is_float(narrow) ? is_float(wide) : is_integer(narrow) && is_integer(wide);
  return alike && element_bytes(wide) > element_bytes(narrow);
}

// A user's kernel stays on one thread, so the casts around it are not shared with other workers.
class SerialHost final : public KernelHost {
 public:
  explicit SerialHost(KernelHost& host) : host_(host) {}

  uint64_t seed() const override { return host_.seed(); }
  double now_ms() const override { return host_.now_ms(); }
  int workers() const override { return 1; }
  void progress(std::string_view line) override { host_.progress(line); }
  void warn(std::string_view message) override { host_.warn(message); }
  bool stopping() const override { return host_.stopping(); }
  BufferPool* pool() override { return host_.pool(); }
  Workspace& workspace() override { return host_.workspace(); }
  void charge(int64_t work) override { host_.charge(work); }
  void parallel_for(int64_t pieces, Piece piece) override {
    for (int64_t i = 0; i < pieces; ++i) piece(i, workspace());
  }

 private:
  KernelHost& host_;
};

// A constant is cast once, and the copy can cache packed forms as any constant does.
Tensor widened_argument(KernelHost& host, Tensor narrow, DType wide) {
  if (!is_constant(narrow)) return cast_tensor(host, std::move(narrow), wide);
  return prepared(narrow, to_string(wide),
                  [&] { return as_constant(cast_tensor(host, narrow, wide)); });
}

// Casts results of the dtype `from`. Anything else that a user's kernel gives is left for
// check_results().
Value narrowed_result(KernelHost& host, Value value, DType from, DType to) {
  const auto is_wide = [from](const Value& each) {
    return each.kind() == Type::Kind::kTensor && each.has_value() && each.tensor().dtype() == from;
  };
  if (is_wide(value)) return cast_tensor(host, std::move(value).tensor(), to);
  if (value.kind() != Type::Kind::kList || !value.has_value() || value.items().empty() ||
      !std::ranges::all_of(value.items(), is_wide)) {
    return value;
  }
  for (Value& item : writable_items(value)) item = cast_tensor(host, std::move(item).tensor(), to);
  return value;
}

struct ThroughCasts {
  struct Cast {
    int index;
    DType narrow;
    DType wide;
  };

  ThroughCasts(const Kernel& kernel, const ResolvedCall& call) : kernel(&kernel) {
    const std::vector<Type>& args = call.context.args;
    for (int i = 0; i < std::ssize(args); ++i) {
      const DType given = args[i].dtype();
      const DType wide = computing_dtype(kernel, arg_spec(kernel, i).role, given).value_or(given);
      if (wide != given) of_args.push_back({i, given, wide});
    }
    for (int i = 0; i < std::ssize(call.results) && !of_args.empty(); ++i) {
      const Type& type = call.results[i];
      const DType dtype = (type.kind() == Type::Kind::kList ? type.elements()[0] : type).dtype();
      const auto same = std::ranges::find(of_args, dtype, &Cast::narrow);
      const DType wide = same != of_args.end() ? same->wide : computed_as(dtype);
      if (wide != dtype) of_results.push_back({i, dtype, wide});
    }
  }

  void operator()(KernelContext& context) const {
    SerialHost serial(context.host());
    KernelHost& host = kernel->is_users ? serial : context.host();
    std::vector<Value> args(context.arg_count());
    for (int i = 0; i < context.arg_count(); ++i) args[i] = context.take(i);
    for (const Cast& cast : of_args) {
      args[cast.index] = widened_argument(host, std::move(args[cast.index]).tensor(), cast.wide);
    }
    const std::span<Value> out = context.results();
    KernelContext wide(context.host(), context.attrs(), args, out);
    kernel->compute(wide);
    args.clear();
    for (const Cast& cast : of_results) {
      out[cast.index] = narrowed_result(host, std::move(out[cast.index]), cast.wide, cast.narrow);
    }
  }

  const Kernel* kernel;
  std::vector<Cast> of_args;
  std::vector<Cast> of_results;
};

}  // namespace

std::optional<DType> computing_dtype(const Kernel& kernel, Role role, DType given) {
  if (kernel.dtypes.empty() || !follows_dtypes(role)) {
    return asks_for_numbers(role) ? computed_as(given) : given;
  }
  std::optional<DType> best;
  for (const DType listed : kernel.dtypes) {
    if (listed == given) return given;
    if (holds_all_of(listed, given) && (!best || holds_all_of(*best, listed))) best = listed;
  }
  return best;
}

std::shared_ptr<const Kernel> widened_kernel(const Kernel& kernel, const ResolvedCall& call) {
  ThroughCasts casts(kernel, call);
  if (casts.of_args.empty() && !kernel.is_users) return nullptr;
  auto wrapper = std::make_shared<Kernel>(kernel);
  wrapper->updates_all_or_nothing = false;
  if (!casts.of_args.empty()) wrapper->compute = std::move(casts);
  if (kernel.is_users) {
    wrapper->compute = [compute = std::move(wrapper->compute),
                        inferred = call.results](KernelContext& context) {
      compute(context);
      check_results(context.results(), inferred);
    };
  }
  return wrapper;
}

}  // namespace sluice
