#pragma once

#include <vector>

#include "sluice/value.h"
#include "tensor/body.h"

namespace sluice {

// State that one block owns, such as an open reader. It moves but never copies, and kernels change
// it in place. Its kind is registered with a function that undoes save().
class Resource : public Object {
 public:
  // Everything needed to rebuild it, in a form that later releases must still restore.
  virtual std::vector<Tensor> save() const = 0;
};

template <class T, class... Args>
Value make_resource(Args&&... args) {
  return Access::adopt(Type::Kind::kResource, new T(std::forward<Args>(args)...));
}

}  // namespace sluice
