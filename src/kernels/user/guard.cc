#include "kernels/user/guard.h"

#include <boost/core/demangle.hpp>
#include <cxxabi.h>

#include <algorithm>

#include "base/fail.h"
#include "base/memory.h"
#include "base/text.h"
#include "kernels/user/resource.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

class CheckedGradient final : public Gradient {
 public:
  explicit CheckedGradient(Gradient& backward) : backward_(backward) {}

  int arg_count() const override { return backward_.arg_count(); }
  Var arg(int index) override { return backward_.arg(arg_index(index)); }
  Var result(int index) override { return backward_.result(index); }
  const CheckedAttributes& attrs() const override { return backward_.attrs(); }
  Var grad(int result) override { return backward_.grad(result); }
  bool has_grad(int result) const override { return backward_.has_grad(result); }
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
  int arg_index(int index) const {
    if (index >= 0 && index < arg_count()) return index;
    fail("the gradient asks for argument {}, but the kernel has {}", index,
         counted(arg_count(), "argument"));
  }

  Gradient& backward_;
};

void check_inferred(const Type& type, const UserKinds& kinds, Effects effects) {
  if (type.kind() == Type::Kind::kResource) {
    const auto name_of = [](const auto& entry) { return entry.second->name; };
    if (std::ranges::count(kinds, type.resource_kind(), name_of) == 0) {
      fail("its type rule gives {}, which was not added before it", to_string(type));
    }
    if (effects != Effects::kAny) fail("it makes a resource, so its effects must be kAny");
    return;
  }
  const Type& tensor = type.kind() == Type::Kind::kList ? type.elements()[0] : type;
  if (!tensor.is_tensor()) {
    fail("its type rule gives {}, but a result must be a tensor, a list of tensors or a resource",
         to_string(type));
  }
  row_of(tensor.dtype());
  if (std::ranges::any_of(tensor.shape(), [](int64_t size) { return size < -1; })) {
    fail("its type rule gives {}, which has a size below -1", to_string(type));
  }
}

// A resource that already has a kind came from an argument, and would now have two owners.
void adopt_new_resources(std::span<Value> results, const UserKinds& kinds) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].kind() != Type::Kind::kResource) continue;
    UserResource* resource = UserResource::in(results[i]);
    if (resource == nullptr || resource->kind() != nullptr) {
      fail("result {} is a resource that set_resource() did not make", i);
    }
    resource->find_kind(kinds);
  }
}

// Describes the value if it does not have the type, and otherwise returns nothing.
std::optional<std::string> misfit(const Value& value, const Type& type) {
  if (!value.has_value()) return "without a value";
  switch (value.kind()) {
    case Type::Kind::kTensor: {
      const Tensor& tensor = value.tensor();
      if (type.is_tensor() && tensor.dtype() == type.dtype() &&
          sizes_agree(tensor.shape(), type.shape())) {
        return std::nullopt;
      }
      return to_string(Type(tensor.dtype(), tensor.shape()));
    }
    case Type::Kind::kList:
      if (type.kind() != Type::Kind::kList) return "a list";
      for (const Value& item : value.items()) {
        if (const auto what = misfit(item, type.elements()[0])) {
          return "a list with an item that is " + *what;
        }
      }
      return std::nullopt;
    case Type::Kind::kResource: {
      if (type.kind() != Type::Kind::kResource) return "a resource";
      const std::string& kind = UserResource::in(value)->kind()->name;
      if (kind == type.resource_kind()) return std::nullopt;
      return to_string(Type::resource(kind));
    }
    case Type::Kind::kChannel:
      break;
  }
  return "a channel";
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

Kernel guarded(const KernelsBody& set, Kernel kernel) {
  check_descriptor(kernel, *set.registry);
  const auto kinds = std::make_shared<const UserKinds>(set.kinds);
  // Plans copy the descriptor, and must not copy what the user's functions have captured.
  const auto own = std::make_shared<const Kernel>(std::move(kernel));
  Kernel checked{
      .name = own->name,
      .doc = own->doc,
      .args = own->args,
      .attrs = own->attrs,
      .dtypes = own->dtypes,
      .infer =
          [own, kinds](const InferContext& context) {
            std::vector<Type> types;
            call_users_code([&] { types = own->infer(context); });
            for (const Type& type : types) check_inferred(type, *kinds, own->effects);
            return types;
          },
      .compute =
          [own, kinds](KernelContext& context) {
            call_users_code([&] { own->compute(context); });
            adopt_new_resources(context.results(), *kinds);
          },
      .effects = own->effects,
      .fails_only_on_sizes = own->fails_only_on_sizes,
      .blocking = own->blocking,
      .unpredictable = true,
      .is_users = true,
  };
  if (own->gradient) {
    checked.gradient = [own](Gradient& backward) {
      CheckedGradient gradient(backward);
      call_users_code([&] { own->gradient(gradient); });
    };
  }
  return checked;
}

void check_results(std::span<const Value> results, std::span<const Type> inferred) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (const std::optional<std::string> what = misfit(results[i], inferred[i])) {
      fail("result {} is {}, but its type rule gave {}", i, *what, to_string(inferred[i]));
    }
  }
}

}  // namespace sluice
