#include "kernels/user/resource.h"

#include <boost/core/demangle.hpp>

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "kernels/user/guard.h"

namespace sluice {
namespace {

void check_has_state(const void* state, const UserKind& kind) {
  if (state == nullptr) fail("a resource of kind {} cannot be null", quote(kind->name));
}

}  // namespace

UserResource* UserResource::in(const Value& value) {
  if (value.kind() != Type::Kind::kResource || !value.has_value()) return nullptr;
  return dynamic_cast<UserResource*>(static_cast<Resource*>(Access::object(value)));
}

void UserResource::find_kind(const UserKinds& kinds) {
  const auto found = kinds.find(type_);
  if (found == kinds.end()) {
    fail("{} is not a type given to add_resource()", boost::core::demangle(type_.name()));
  }
  kind_ = found->second;
  check_has_state(state(), kind_);
}

std::vector<Tensor> UserResource::save() const {
  if (!kind_->save) fail("a resource of kind {} cannot be saved", quote(kind_->name));
  std::vector<Tensor> saved;
  call_users_code([&] { saved = kind_->save(state()); });
  if (!std::ranges::all_of(saved, &Tensor::has_value)) {
    fail("a resource of kind {} saved a tensor without a value", quote(kind_->name));
  }
  return saved;
}

Registry::Restore restorer_of(const UserKind& kind) {
  if (!kind->restore) return nullptr;
  return [kind](const std::vector<Tensor>& saved) {
    std::shared_ptr<void> state;
    call_users_code([&] { state = kind->restore(saved); });
    check_has_state(state.get(), kind);
    return make_resource<UserResource>(*kind->type, std::move(state), kind);
  };
}

void* detail::KernelFrame::user_state(int arg, const std::type_info& type) const {
  if (argument(arg).kind() == Type::Kind::kResource) live_resource(arg);
  const UserResource* resource = UserResource::in(argument(arg));
  if (resource == nullptr || resource->type() != type) {
    fail("argument {} is not a resource of the type {}", arg, boost::core::demangle(type.name()));
  }
  return resource->state();
}

void detail::KernelFrame::set_user_state(int out, const std::type_info& type,
                                         std::shared_ptr<void> state) {
  result(out) = make_resource<UserResource>(type, std::move(state));
}

}  // namespace sluice
