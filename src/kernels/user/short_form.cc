// Describes a kernel from the signature of a function.
#include <boost/core/demangle.hpp>

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "kernels/context.h"
#include "kernels/user/body.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

struct UserResult {
  std::variant<Type, Like> type;
  UserKind kind;  // Only for a resource.
};

struct UserSignature {
  std::vector<std::optional<Type>> params;  // Absent if any tensor is accepted.
  std::vector<UserResult> results;
  std::vector<const std::type_info*> classes;  // Of each parameter that is a resource.
};

bool is_tensor_type(const detail::UserType& type) { return !type.scalar && !type.resource; }

void check_stated_count(std::string_view option, size_t stated,
                        const std::vector<detail::UserType>& types, std::string_view noun) {
  const int64_t tensors = std::ranges::count_if(types, is_tensor_type);
  if (stated == 0 || std::cmp_equal(stated, tensors)) return;
  fail("{} lists {}, but the function has {}", option, counted(stated, "type"),
       counted(tensors, noun));
}

std::vector<std::optional<Type>> user_params(const KernelsBody& set,
                                             const std::vector<detail::UserType>& types,
                                             const std::vector<Type>& stated) {
  check_stated_count("args", stated.size(), types, "Tensor parameter");
  std::vector<std::optional<Type>> params;
  auto next = stated.begin();
  for (const detail::UserType& type : types) {
    std::optional<Type>& param = params.emplace_back();
    if (type.scalar) {
      param = *type.scalar;
    } else if (type.resource != nullptr) {
      param = Type::resource(user_kind(set.kinds, *type.resource)->name);
    } else if (next != stated.end()) {
      param = stated_tensor(*next++);
    }
  }
  return params;
}

std::vector<UserResult> user_results(const KernelsBody& set, const detail::UserFunction& function,
                                     const std::vector<std::variant<Type, Like>>& stated) {
  check_stated_count("results", stated.size(), function.results, "Tensor result");
  const std::vector<detail::UserType>& params = function.params;
  std::vector<UserResult> results;
  auto next = stated.begin();
  for (const detail::UserType& type : function.results) {
    if (type.scalar) {
      results.push_back({Type(*type.scalar)});
    } else if (type.resource != nullptr) {
      const UserKind& kind = user_kind(set.kinds, *type.resource);
      results.push_back({Type::resource(kind->name), kind});
    } else if (next == stated.end()) {
      const auto first = std::ranges::find_if(params, is_tensor_type);
      if (first == params.end()) fail("it takes no Tensor, so results must state what it returns");
      results.push_back({Like{static_cast<int>(first - params.begin())}});
    } else if (const Like* like = std::get_if<Like>(&*next)) {
      if (like->arg < 0 || like->arg >= std::ssize(params) || params[like->arg].resource) {
        fail("a result is like argument {}, but there is no such tensor", like->arg);
      }
      results.push_back({*next++});
    } else {
      results.push_back({stated_tensor(std::get<Type>(*next++))});
    }
  }
  return results;
}

Type type_of_tensor(const Tensor& tensor) { return {tensor.dtype(), tensor.shape()}; }

Type like_type(const Like& like, const Type& arg) {
  return {like.dtype.value_or(arg.dtype()), arg.shape()};
}

void check_user_arg(int index, const Type& given, const std::optional<Type>& declared) {
  if (!declared || compatible(given, *declared)) return;
  fail("argument {} is {}, but must be {}", index, to_string(given), to_string(*declared));
}

std::vector<Type> infer_user_results(const UserSignature& signature, const InferContext& context) {
  for (int i = 0; i < std::ssize(context.args); ++i) {
    check_user_arg(i, context.args[i], signature.params[i]);
  }
  std::vector<Type> types;
  for (const UserResult& result : signature.results) {
    const Like* like = std::get_if<Like>(&result.type);
    types.push_back(like ? like_type(*like, context.args[like->arg]) : std::get<Type>(result.type));
  }
  return types;
}

class CheckedCall final : public detail::UserCall {
 public:
  // Records the expected result types before the call, because the function consumes its arguments.
  CheckedCall(const UserSignature& signature, KernelContext& context)
      : signature_(signature), context_(context) {
    for (int i = 0; i < context.arg_count(); ++i) {
      const std::optional<Type>& param = signature.params[i];
      if (param && has_fixed_size(*param)) check_user_arg(i, type_of_tensor(context.arg(i)), param);
    }
    for (const UserResult& result : signature.results) {
      if (const Like* like = std::get_if<Like>(&result.type)) {
        likes_.push_back(like_type(*like, type_of_tensor(context.arg(like->arg))));
      }
    }
  }

  Tensor take(int arg) override { return context_.take(arg).tensor(); }
  void* resource(int arg) override { return context_.user_state(arg, *signature_.classes[arg]); }

  void set(int result, Tensor tensor) override {
    const Type* stated = std::get_if<Type>(&signature_.results[result].type);
    const Type& declared = stated != nullptr ? *stated : likes_[likes_used_++];
    if (!tensor.has_value()) fail("result {} is a tensor without a value", result);
    if (const Type given = type_of_tensor(tensor); !compatible(given, declared)) {
      fail(
          "result {} is {}, but must be {}{}", result, to_string(given), to_string(declared),
          stated != nullptr ? "" : ", like its argument; KernelOptions::results can state another");
    }
    context_.set(result, std::move(tensor));
  }

  void set_resource(int result, std::shared_ptr<void> state) override {
    context_.set_user_state(result, *signature_.results[result].kind->type, std::move(state));
  }

 private:
  const UserSignature& signature_;
  KernelContext& context_;
  std::vector<Type> likes_;  // Results are set in order.
  size_t likes_used_ = 0;
};

Arg user_arg(size_t index, const std::optional<Type>& type) {
  Arg arg{.name = fmt::format("argument {}", index), .role = Role::kTensor};
  if (!type) return arg;
  if (type->is_tensor()) {
    arg.dtype = type->dtype();
  } else {
    arg.role = Role::kResource;
    arg.resource = type->resource_kind();
  }
  return arg;
}

}  // namespace

const UserKind& user_kind(const UserKinds& kinds, const std::type_info& type) {
  const auto found = kinds.find(type);
  if (found == kinds.end()) {
    fail("{} is neither a Tensor, a scalar nor a type given to add_resource()",
         boost::core::demangle(type.name()));
  }
  return found->second;
}

Type stated_tensor(const Type& type) {
  if (!type.is_tensor()) fail("a Tensor cannot be {}", to_string(type));
  if (std::ranges::any_of(type.shape(), [](int64_t size) { return size < -1; })) {
    fail("{} has a size below -1", to_string(type));
  }
  return type;
}

Kernel describe_function(const KernelsBody& set, const std::string& name,
                         detail::UserFunction function, const KernelOptions& options) {
  const auto signature =
      std::make_shared<UserSignature>(UserSignature{user_params(set, function.params, options.args),
                                                    user_results(set, function, options.results)});
  Kernel kernel{
      .name = name,
      .doc = "A user's function.",
      .infer = [signature](const InferContext& c) { return infer_user_results(*signature, c); },
      .compute =
          [signature, invoke = std::move(function.invoke)](KernelContext& context) {
            CheckedCall call(*signature, context);
            invoke(call);
          },
      .effects = options.effects,
      .blocking = options.blocking,
  };
  for (size_t i = 0; i < signature->params.size(); ++i) {
    kernel.args.push_back(user_arg(i, signature->params[i]));
    signature->classes.push_back(function.params[i].resource);
  }
  if (options.gradient) kernel.gradient = options.gradient;
  return kernel;
}

}  // namespace sluice
