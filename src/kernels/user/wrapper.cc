// Stands between a user's function and the executor, which trusts kernels to keep their types.
#include <boost/core/demangle.hpp>
#include <cxxabi.h>

#include <algorithm>

#include "base/fail.h"
#include "base/memory.h"
#include "base/text.h"
#include "kernels/backward.h"
#include "kernels/context.h"
#include "kernels/user/body.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

using UserKind = std::shared_ptr<const detail::UserResourceKind>;

class UserResource final : public Resource {
 public:
  UserResource(UserKind kind, std::shared_ptr<void> state)
      : kind_(std::move(kind)), state_(std::move(state)) {
    if (!state_) fail("a resource of kind {} cannot be null", quote(kind_->name));
  }

  void* state() const { return state_.get(); }

  std::vector<Tensor> save() const override {
    if (!kind_->save) fail("a resource of kind {} cannot be saved", quote(kind_->name));
    std::vector<Tensor> saved;
    call_users_code([&] { saved = kind_->save(state()); });
    if (!std::ranges::all_of(saved, &Tensor::has_value)) {
      fail("a resource of kind {} saved a tensor without a value", quote(kind_->name));
    }
    return saved;
  }

 private:
  UserKind kind_;
  std::shared_ptr<void> state_;
};

struct UserResult {
  std::variant<Type, Like> type;
  UserKind kind;  // Of a resource.
};

struct UserSignature {
  std::vector<std::optional<Type>> params;  // Absent for any tensor.
  std::vector<UserResult> results;
};

bool is_tensor_type(const detail::UserType& type) { return !type.scalar && !type.resource; }

const UserKind& kind_of(const KernelsBody& set, const std::type_info& type) {
  const auto found = set.kinds.find(type);
  if (found == set.kinds.end()) {
    fail("{} is neither a Tensor, a scalar nor a type given to add_resource()",
         boost::core::demangle(type.name()));
  }
  return found->second;
}

void check_stated_count(std::string_view option, size_t stated,
                        const std::vector<detail::UserType>& types, std::string_view noun) {
  const int64_t tensors = std::ranges::count_if(types, is_tensor_type);
  if (stated == 0 || std::cmp_equal(stated, tensors)) return;
  fail("{} lists {}, but the function has {}", option, counted(stated, "type"),
       counted(tensors, noun));
}

Type stated_tensor(const Type& type) {
  if (!type.is_tensor()) fail("a Tensor cannot be {}", to_string(type));
  if (std::ranges::any_of(type.shape(), [](int64_t size) { return size < -1; })) {
    fail("{} has a size below -1", to_string(type));
  }
  return type;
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
      param = Type::resource(kind_of(set, *type.resource)->name);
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
      const UserKind& kind = kind_of(set, *type.resource);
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
  // Notes what the results must be now, because the function consumes its arguments.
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
  void* resource(int arg) override { return context_.resource<UserResource>(arg).state(); }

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
    context_.set(result,
                 make_resource<UserResource>(signature_.results[result].kind, std::move(state)));
  }

 private:
  const UserSignature& signature_;
  KernelContext& context_;
  std::vector<Type> likes_;  // Results are set in order.
  size_t likes_used_ = 0;
};

class CheckedGradient final : public Gradient {
 public:
  CheckedGradient(Backward& backward, int results) : backward_(backward), results_(results) {}

  Var arg(int index) override { return backward_.arg(arg_index(index)); }
  Var result(int index) override { return backward_.output(result_index(index)); }
  Var grad(int result) override { return backward_.grad(result_index(result)); }
  bool needs(int arg) const override { return backward_.needs(arg_index(arg)); }

  void set(int arg, Var gradient) override {
    if (!needs(arg)) return;
    const Type wanted = backward_.arg(arg).type();
    if (!gradient.has_value() || !compatible(gradient.type(), wanted)) {
      fail("the gradient of argument {} must be {}, but is {}", arg, to_string(wanted),
           gradient.has_value() ? to_string(gradient.type()) : "an empty Var");
    }
    backward_.set(arg, std::move(gradient));
  }

 private:
  static int in_range(int index, int count, std::string_view noun) {
    if (index >= 0 && index < count) return index;
    fail("the gradient asks for {} {}, but the kernel has {}", noun, index, counted(count, noun));
  }
  int arg_index(int index) const { return in_range(index, backward_.arg_count(), "argument"); }
  int result_index(int index) const { return in_range(index, results_, "result"); }

  Backward& backward_;
  int results_;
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

void call_users_code(FunctionRef<void()> code) {
  try {
    code();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw OutOfMemory("out of memory");
  } catch (const std::exception& error) {
    throw Error(error.what());
  } catch (const std::string& message) {
    throw Error(message);
  } catch (const char* message) {
    throw Error(message != nullptr ? message : "it threw a null pointer");
  } catch (...) {
    const std::type_info* type = abi::__cxa_current_exception_type();
    fail("it threw an exception of type {}",
         type != nullptr ? boost::core::demangle(type->name()) : "unknown");
  }
}

Kernel wrap_user_function(const KernelsBody& set, const std::string& name,
                          detail::UserFunction function, const KernelOptions& options) {
  const auto signature = std::make_shared<const UserSignature>(
      UserSignature{user_params(set, function.params, options.args),
                    user_results(set, function, options.results)});
  Kernel kernel{
      .name = name,
      .doc = "A user's function.",
      .infer = [signature](const InferContext& c) { return infer_user_results(*signature, c); },
      .compute =
          [signature, invoke = std::move(function.invoke)](KernelContext& context) {
            CheckedCall call(*signature, context);
            call_users_code([&] { invoke(call); });
          },
      .blocking = options.blocking,
      .unpredictable = true,
      .is_users = true,
  };
  for (size_t i = 0; i < signature->params.size(); ++i) {
    kernel.args.push_back(user_arg(i, signature->params[i]));
  }
  if (options.gradient) {
    kernel.gradient = [signature, emit = options.gradient](Backward& backward) {
      CheckedGradient gradient(backward, static_cast<int>(signature->results.size()));
      call_users_code([&] { emit(gradient); });
    };
  }
  return kernel;
}

Registry::Restore restorer_of(const UserKind& kind) {
  if (!kind->restore) return nullptr;
  return [kind](const std::vector<Tensor>& saved) {
    std::shared_ptr<void> state;
    call_users_code([&] { state = kind->restore(saved); });
    return make_resource<UserResource>(kind, std::move(state));
  };
}

}  // namespace sluice
