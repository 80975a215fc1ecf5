#include "kernels/files/image_gradients.h"

#include <numeric>

#include "kernels/files/image_sizes.h"
#include "kernels/math/gradients.h"

namespace sluice {

// Resizing is linear along each axis, so resizing an identity matrix gives its weights.
void differentiate_image_resize(Gradient& b) {
  const Var image = b.arg(0);
  const ImageSizes sizes(image.type().shape());
  const int rank = sizes.axis + 3;
  std::vector<int64_t> exchanged(rank);
  std::iota(exchanged.begin(), exchanged.end(), 0);
  std::swap(exchanged[rank - 3], exchanged[rank - 2]);
  const bool is_gray = sizes.shape.rank() == 2;
  Var gradient = is_gray ? apply("unsqueeze", {b.grad()}, {{"axes", 2}}) : b.grad();
  for (const int arg : {2, 1}) {
    const Var size = apply("size", {image}, {{"axis", sizes.axis + arg - 1}});
    const Var places = apply("range", {0, size});
    const Var identity = cast_as(apply("unsqueeze", {places}, {{"axes", 1}}) == places, image);
    const Var weights =
        sluice::apply("image_resize", {identity, size, b.arg(arg)}, b.attrs().all());
    gradient = apply("transpose", {apply("matmul", {weights, gradient})}, {{"perm", exchanged}});
  }
  b.set(0, is_gray ? apply("squeeze", {gradient}, {{"axes", 2}}) : gradient);
}

void differentiate_image_crop(Gradient& b) {
  const int axis = ImageSizes(b.arg(0).type().shape()).axis;
  const auto bound = [&](int arg) { return apply("cast", {b.arg(arg)}, {{"to", DType::kInt64}}); };
  const Var top = bound(1), left = bound(2), bottom = top + bound(3), right = left + bound(4);
  b.set(0, apply("slice_grad", {b.grad(), b.arg(0), top, left, bottom, right},
                 {{"axes", std::vector<int64_t>{axis, axis + 1}}}));
}

void differentiate_image_flip(Gradient& b) {
  b.set(0, sluice::apply("image_flip", with_args({b.grad()}, b, 1), b.attrs().all()));
}

}  // namespace sluice
