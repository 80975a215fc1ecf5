// Images whose pixels are computed only for the region that is requested.
//
// The pass fuse_images chains these from a file to its last crop or resize. Each kernel of the
// chain stays in its place and fails just as the plain kernel does. But all except the last have
// two results: a "blank" (a tensor of the right shape with undefined elements) and a resource that
// holds the LazyImage.
#pragma once

#include <memory>

#include "kernels/context.h"
#include "kernels/files/image_sizes.h"

namespace sluice {

class LazyImage {
 public:
  LazyImage(DType dtype, const Shape& shape) : dtype(dtype), sizes(shape) {}
  virtual ~LazyImage() = default;

  // Computes a region that contains `box`, which must be non-empty and within the image. Fails only
  // for lack of memory.
  virtual ImagePart part(KernelContext& context, const ImageBox& box) const = 0;
  // A tensor of the image's type, whose elements may be undefined.
  virtual Tensor blank(KernelContext& context) const {
    return context.allocate(dtype, sizes.shape);
  }
  Tensor whole(KernelContext& context) const;

  const DType dtype;
  const ImageSizes sizes;
};

using LazyImagePointer = std::shared_ptr<const LazyImage>;

LazyImagePointer as_lazy_image(Tensor pixels);
// Lazy forms of image_crop and image_resize, which take their other arguments from `call`. Both
// throw Error if those arguments do not suit the image.
LazyImagePointer cropped_image(LazyImagePointer image, const KernelContext& call);
LazyImagePointer resized_image(LazyImagePointer image, const KernelContext& call);

inline constexpr const char* kLazyImageKind = "lazy_image";

// For `load` of a UINT8 image or `image_decoder` of RGB or gray: the start of a chain.
std::shared_ptr<const Kernel> lazy_source_kernel(const Kernel& plain);
// For image_crop or image_resize. It takes the resource after the plain kernel's arguments.
std::shared_ptr<const Kernel> lazy_step_kernel(const Kernel& plain, bool is_last);

}  // namespace sluice
