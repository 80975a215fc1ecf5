// Tensors to and from other libraries without a copy. Include <dlpack/dlpack.h> to look inside.
#pragma once

#include "sluice/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

#pragma GCC visibility push(default)
namespace sluice {

/// Whether the side that receives a buffer may write to it.
enum class Sharing { kReadOnly, kWritable };

/// Takes over `managed`: its deleter is called once, on whichever thread drops the last reference.
/// The buffer is used in place if it is row-major and aligned, and is copied otherwise. Throws
/// InvalidInput, leaving `managed` with the caller, unless it is in CPU memory and of a dtype that
/// a Tensor has.
Tensor from_dlpack(DLManagedTensor* managed, Sharing sharing = Sharing::kReadOnly);

/// The receiver calls the deleter once, on any thread. A writable export is first copied if its
/// buffer is shared or borrowed, so no other tensor sees the writes; pass the tensor with std::move
/// to avoid the copy. Throws InvalidInput for STRING.
DLManagedTensor* to_dlpack(Tensor tensor, Sharing sharing = Sharing::kWritable);

/// The same for DLPack 1. An import that is flagged read-only is never written to, whatever
/// `sharing` says, and one of another major version is refused. A read-only export has that flag.
Tensor from_dlpack_versioned(DLManagedTensorVersioned* managed,
                             Sharing sharing = Sharing::kReadOnly);
DLManagedTensorVersioned* to_dlpack_versioned(Tensor tensor, Sharing sharing = Sharing::kWritable);

}  // namespace sluice
#pragma GCC visibility pop
