// Images whose pixels are made only when a part of them is asked for.
//
// The pass fuse_images chains these from a file to its last crop or resize. Each kernel of the
// chain stays in its place and fails just as the plain one does. But all except the last give a
// blank, which has the right shape and undefined elements, and then a resource that holds the
// LazyImage.
#pragma once

#include <memory>

#include "kernels/context.h"
#include "kernels/files/image_sizes.h"

namespace sluice {

class LazyImage {
 public:
  LazyImage(DType dtype, const Shape& shape) : dtype(dtype), sizes(shape) {}
  virtual ~LazyImage() = default;

  // At least the pixels of `box`, which lies within the image. Neither is empty. It fails only for
  // lack of memory.
  virtual ImagePart part(KernelContext& context, const ImageBox& box) const = 0;
  // A tensor of its type, whose elements may be undefined.
  virtual Tensor blank(KernelContext& context) const {
    return context.allocate(dtype, sizes.shape);
  }
  Tensor whole(KernelContext& context) const;

  const DType dtype;
  const ImageSizes sizes;
};

using LazyImagePointer = std::shared_ptr<const LazyImage>;

LazyImagePointer as_lazy_image(Tensor pixels);
// What image_crop and image_resize make of an image, by the call's other arguments. Both throw
// Error if those do not suit it.
LazyImagePointer cropped_image(LazyImagePointer image, const KernelContext& call);
LazyImagePointer resized_image(LazyImagePointer image, const KernelContext& call);

inline constexpr const char* kLazyImageKind = "lazy_image";

// For `load` of a UINT8 image or `image_decoder` of RGB or gray: the start of a chain.
std::shared_ptr<const Kernel> lazy_source_kernel(const Kernel& plain);
// For image_crop or image_resize. It takes the resource after the plain kernel's arguments.
std::shared_ptr<const Kernel> lazy_step_kernel(const Kernel& plain, bool is_last);

}  // namespace sluice
