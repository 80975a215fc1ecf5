// A user's C++ object as a resource.
#pragma once

#include <memory>
#include <typeinfo>

#include "base/owner.h"
#include "kernels/user/body.h"
#include "tensor/resource.h"

namespace sluice {

class UserResource final : public Resource {
 public:
  UserResource(const std::type_info& type, std::shared_ptr<void> state, UserKind kind = nullptr)
      : type_(type), state_(std::move(state)), kind_(std::move(kind)) {}
  ~UserResource() override {
    const Lending lending;  // The user's destructor may wait for a thread that is using a channel.
    state_.reset();
  }

  // Null unless the value is a UserResource.
  static UserResource* in(const Value& value);

  const std::type_info& type() const { return type_; }
  void* state() const { return state_.get(); }
  // Null until the kernel that made it has returned.
  const UserKind& kind() const { return kind_; }
  // Throws Error if the resource's type is not among `kinds`, or its state is null.
  void find_kind(const UserKinds& kinds);

  std::vector<Tensor> save() const override;

 private:
  const std::type_info& type_;
  std::shared_ptr<void> state_;
  UserKind kind_;
};

// Empty if the kind cannot be saved.
Registry::Restore restorer_of(const UserKind& kind);

}  // namespace sluice
