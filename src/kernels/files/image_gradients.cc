// An image's last three axes are its height, width and channels.
#include "kernels/files/image_gradients.h"

#include <numeric>

#include "kernels/math/gradients.h"

namespace sluice {

// Resizing is linear along each axis, so resizing an identity matrix gives its weights.
void differentiate_image_resize(Backward& b) {
  const Var image = b.arg(0);
  const int rank = image.type().shape().rank();
  std::vector<int64_t> exchanged(rank);
  std::iota(exchanged.begin(), exchanged.end(), 0);
  std::swap(exchanged[rank - 3], exchanged[rank - 2]);
  Var gradient = b.grad();
  for (const int arg : {2, 1}) {
    const Var size = apply("size", {image}, {{"axis", arg - 4}});
    const Var places = apply("range", {0, size});
    const Var identity = cast_as(apply("unsqueeze", {places}, {{"axes", 1}}) == places, image);
    const Var square = apply("unsqueeze", {identity}, {{"axes", 2}});
    const Var resized = sluice::apply("image_resize", {square, size, b.arg(arg)}, b.attrs().all());
    const Var weights = apply("squeeze", {resized}, {{"axes", 2}});
    gradient = apply("transpose", {apply("matmul", {weights, gradient})}, {{"perm", exchanged}});
  }
  b.set(0, gradient);
}

void differentiate_image_crop(Backward& b) {
  const auto bound = [&](int arg) { return apply("cast", {b.arg(arg)}, {{"to", DType::kInt64}}); };
  const Var top = bound(1), left = bound(2), bottom = top + bound(3), right = left + bound(4);
  b.set(0, apply("slice_grad", {b.grad(), b.arg(0), top, left, bottom, right},
                 {{"axes", std::vector<int64_t>{-3, -2}}}));
}

void differentiate_image_flip(Backward& b) {
  b.set(0, sluice::apply("image_flip", with_args({b.grad()}, b, 1), b.attrs().all()));
}

}  // namespace sluice
