// A user's C++ block, as the compiler and the executor know it.
#pragma once

#include <string>
#include <vector>

#include "kernels/user/body.h"
#include "program/schema.h"

namespace sluice {

struct UserBlock {
  struct Port {
    std::string name;
    Type type;
  };

  // Throws Error if the options do not fit the function.
  UserBlock(const UserKinds& kinds, const std::string& name, detail::BlockFunction function,
            const BlockOptions& options, Origin origin);

  // A stub for sites to point at. It has the block's name, and one empty op with the origin.
  proto::BlockDesc desc;
  detail::BlockFunction function;
  std::vector<Port> params;
  std::vector<Port> results;
  size_t stack_bytes;
  bool restartable;
};

// Throws Error unless `tensors` has a type for each of its Tensors.
Type type_of_handle(const detail::BlockType& handle, const std::vector<Type>& tensors);

}  // namespace sluice
