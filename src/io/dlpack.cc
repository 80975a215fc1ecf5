#include "sluice/dlpack.h"

#include <array>
#include <cstring>
#include <memory>
#include <numeric>

#include "io/dlpack_versions.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

using Strides = std::array<int64_t, Shape::kMaxRank>;

template <class Managed>
constexpr bool kIsVersioned = std::same_as<Managed, DLManagedTensorVersioned>;

uint8_t dlpack_code(Encoding encoding) {
  switch (encoding) {
    case Encoding::kBool:
      return kDlpackBool;
    case Encoding::kUnsigned:
      return kDLUInt;
    case Encoding::kSigned:
      return kDLInt;
    case Encoding::kFloat:
      return kDLFloat;
    case Encoding::kBrainFloat:
      return kDLBfloat;
    case Encoding::kText:
      break;
  }
  fail<InvalidInput>("DLPack cannot hold a STRING tensor");
}

DLDataType dlpack_type(DType dtype) {
  return {dlpack_code(row_of(dtype).encoding), static_cast<uint8_t>(8 * element_bytes(dtype)), 1};
}

DType dtype_from_dlpack(DLDataType type) {
  for (const DType dtype : kDTypes) {
    if (!is_plain(dtype)) continue;
    const DLDataType ours = dlpack_type(dtype);
    if (ours.code == type.code && ours.bits == type.bits && type.lanes == 1) return dtype;
  }
  fail("no dtype has the type code {} with {} bits and {} lanes", type.code, type.bits, type.lanes);
}

Strides row_major_strides(const Shape& shape) {
  Strides strides{};
  std::exclusive_scan(std::reverse_iterator(shape.end()), std::reverse_iterator(shape.begin()),
                      strides.rend() - shape.rank(), int64_t{1}, std::multiplies());
  return strides;
}

template <class Managed>
Type checked_dlpack_type(const Managed* managed) {
  try {
    if (managed == nullptr) fail("it is null");
    if constexpr (kIsVersioned<Managed>) {
      if (managed->version.major != kDlpackMajorVersion) {
        fail("it has version {}.{}, but this sluice reads version {}", managed->version.major,
             managed->version.minor, kDlpackMajorVersion);
      }
    }
    const DLTensor& source = managed->dl_tensor;
    if (source.device.device_type != kDLCPU) fail("it is not in CPU memory");
    if (source.ndim < 0 || (source.ndim > 0 && source.shape == nullptr)) fail("it has no shape");
    Type type(dtype_from_dlpack(source.dtype), Shape(std::span(source.shape, source.ndim)));
    if (checked_bytes(type.dtype(), type.shape()) > 0 && source.data == nullptr)
      fail("it has no data");
    return type;
  } catch (const Error& error) {
    fail<InvalidInput>("cannot use the DLPack tensor: {}", error.what());
  }
}

Tensor copy_strided(const Type& type, const std::byte* data, const Strides& strides) {
  const Shape& shape = type.shape();
  Tensor copy = uninitialized(type.dtype(), shape);
  const auto size = static_cast<int64_t>(element_bytes(type.dtype()));
  for (int64_t i = 0; i < copy.count(); ++i) {
    int64_t from = 0;
    int64_t rest = i;
    for (int axis = shape.rank() - 1; axis >= 0; rest /= shape[axis--]) {
      from += rest % shape[axis] * strides[axis];
    }
    std::memcpy(writable_elements(copy) + i * size, data + from * size, size);
  }
  return copy;
}

template <class Managed>
struct DlpackExport {
  Managed managed;
  Tensor tensor;
  Shape shape;
  Strides strides;
};

template <class Managed>
Tensor import_dlpack(Managed* managed, Sharing sharing) {
  const Type type = checked_dlpack_type(managed);
  if constexpr (kIsVersioned<Managed>) {
    if ((managed->flags & kDlpackReadOnly) != 0) sharing = Sharing::kReadOnly;
  }
  const DLTensor& source = managed->dl_tensor;
  auto release = [managed] {
    if (managed->deleter != nullptr) managed->deleter(managed);
  };
  std::byte* data =
      source.data == nullptr ? nullptr : static_cast<std::byte*>(source.data) + source.byte_offset;
  Strides strides = row_major_strides(type.shape());
  bool in_place = reinterpret_cast<uintptr_t>(data) % element_bytes(type.dtype()) == 0;
  for (int axis = 0; axis < source.ndim && source.strides != nullptr; ++axis) {
    in_place &= source.shape[axis] == 1 || source.strides[axis] == strides[axis];
    strides[axis] = source.strides[axis];
  }
  if (in_place && data != nullptr) {
    return sharing == Sharing::kWritable
               ? Tensor::adopt(type.dtype(), type.shape(), data, release)
               : Tensor::borrow(type.dtype(), type.shape(), data, release);
  }
  Tensor copy = copy_strided(type, data, strides);
  release();
  return copy;
}

template <class Managed>
Managed* export_dlpack(Tensor tensor, Sharing sharing) {
  const DLDataType dtype = dlpack_type(tensor.dtype());
  auto holder = std::make_unique<DlpackExport<Managed>>();
  if constexpr (kIsVersioned<Managed>) {
    holder->managed.version = {kDlpackMajorVersion, 0};
    const uint64_t if_writable = is_exclusive(tensor) ? 0 : kDlpackIsCopied;
    holder->managed.flags = sharing == Sharing::kReadOnly ? kDlpackReadOnly : if_writable;
  }
  if (sharing == Sharing::kWritable) unshare(tensor);
  holder->shape = tensor.shape();
  holder->strides = row_major_strides(tensor.shape());
  holder->managed.dl_tensor = {.data = writable_elements(tensor),
                               .device = {kDLCPU, 0},
                               .ndim = tensor.shape().rank(),
                               .dtype = dtype,
                               .shape = &holder->shape[0],
                               .strides = holder->strides.data()};
  holder->tensor = std::move(tensor);
  holder->managed.manager_ctx = holder.get();
  holder->managed.deleter = [](Managed* self) {
    delete static_cast<DlpackExport<Managed>*>(self->manager_ctx);
  };
  return &holder.release()->managed;
}

}  // namespace

Tensor from_dlpack(DLManagedTensor* managed, Sharing sharing) {
  return import_dlpack(managed, sharing);
}

Tensor from_dlpack_versioned(DLManagedTensorVersioned* managed, Sharing sharing) {
  return import_dlpack(managed, sharing);
}

DLManagedTensor* to_dlpack(Tensor tensor, Sharing sharing) {
  return export_dlpack<DLManagedTensor>(std::move(tensor), sharing);
}

DLManagedTensorVersioned* to_dlpack_versioned(Tensor tensor, Sharing sharing) {
  return export_dlpack<DLManagedTensorVersioned>(std::move(tensor), sharing);
}

}  // namespace sluice
